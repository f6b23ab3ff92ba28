/** The changes that would make one model's arena smaller. */

import { h } from "../../core/dom.js";
import { bytes } from "../../core/format.js";
import { muted } from "../../ui/content.js";
import { link } from "../../ui/controls.js";
import { empty } from "../../ui/states.js";
import { withCode } from "../overview/advice.js";

/** @param {Context} context @param {Api<"ModelAccount">} model */
export async function savingList({ api, to }, { pool, sizes_are_estimates, unknown_reason }) {
  if (sizes_are_estimates) return empty("Not estimated", unknown_reason);
  const advice = await api.all("/advice", { topic: "model" });
  const own = advice.filter(({ evidence }) => evidence.cases[0]?.pool === pool);
  if (!own.length) return empty("Nothing found", "None of the changes that were tried saves enough to report.");
  const items = own.map(({ title, message, remedy, saving_bytes, saving_basis, evidence }) =>
    h(
      "li",
      "part",
      h(
        "div",
        "row",
        h("strong", "", title),
        muted(`saves ${saving_basis === "upper_bound" ? "at most" : "about"} ${bytes(saving_bytes)}`),
      ),
      h("p", "", withCode(message)),
      h("p", "", withCode(remedy)),
      link("Show in the plan", to("memory", { pool, buffer: evidence.cases[0].lifetime })),
    ),
  );
  return h("ul", "savings", items);
}
