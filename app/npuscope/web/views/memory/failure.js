/** Why the request at the cursor ran out of memory. */

import { h } from "../../core/dom.js";
import { bytes } from "../../core/format.js";
import { badge, facts, section } from "../../ui/content.js";
import { link } from "../../ui/controls.js";
import { callStack } from "./chosen.js";

const CAUSES = {
  limit: "A limit on the process refused it",
  fragmented: "The free memory is fragmented",
  "held-by-others": "Others hold the memory",
  full: "The device is full",
};

/** @param {Context} context @param {Api<"FailedRequest">} failure */
export function failedRequest({ to }, failure) {
  const { cause, size_bytes, cache_bytes, device_free_bytes, shortfall_bytes, call_stack } = failure;
  const isUnproven = cause === null || (cause === "full" && device_free_bytes === null);
  return section(
    "Failed request",
    h("p", "row", badge("error", isUnproven ? "Out of memory" : CAUSES[cause]), link("What to do", to(""))),
    facts([
      ["Asked for", bytes(size_bytes)],
      ["Unused in the cache", bytes(cache_bytes)],
      ["Left in the driver", bytes(device_free_bytes)],
      ["Short by", (shortfall_bytes ?? 0) > 0 && bytes(shortfall_bytes)],
    ]),
    call_stack.length > 0 && h("details", "", h("summary", "", "Call stack"), callStack(call_stack)),
  );
}
