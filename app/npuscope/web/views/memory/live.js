/** What is live at one point: an account of it that adds up, and the buffers themselves. */

import { h } from "../../core/dom.js";
import { bytes, count, percent, plural } from "../../core/format.js";
import { sum } from "../../core/numbers.js";
import { hueOf } from "../../core/theme.js";
import { muted, pathName, section, stackedBar, swatch } from "../../ui/content.js";
import { empty } from "../../ui/states.js";
import { table } from "../../ui/table.js";

/** @import { Share } from "../../ui/content.js" */

const OPERATORS_SHOWN = 6;

/** @param {string | null} name */
export function colourOf(name) {
  return `hue-${hueOf(name ?? "")}`;
}

/** @param {string} label @param {number | null} value @param {string} colour @returns {Share} */
function share(label, value, colour) {
  return { label, value: value ?? 0, colour, text: bytes(value) };
}

/** @param {Api<"Account">} account */
export function accountOf(account) {
  const operators = account.operators.slice(0, OPERATORS_SHOWN);
  const parts = [
    ...operators.map(({ name, bytes: size, count: times }) =>
      share(`${name ?? "Unnamed"} × ${count(times)}`, size, colourOf(name)),
    ),
    share("Other operators", account.known_bytes - sum(operators.map((operator) => operator.bytes)), "activity"),
    share("From before the capture", account.before_capture_bytes, "pinned"),
    share("Unknown", account.unknown_bytes, "faint"),
    share("Released, but not recorded", account.unrecorded_release_bytes, "surface"),
    share("Allocator cache", account.cache_bytes, "line"),
    ...account.modules.map(({ name, bytes: size }) => share(`${name} module`, size, "faint")),
  ].filter((part) => part.value);
  if (!parts.length) return null;
  const rows = table(
    [
      { title: "Held by", kind: "name", cell: (part) => [swatch(part.colour), pathName(part.label)] },
      { title: "Size", kind: "number", cell: (part) => part.text },
      { title: "Share", kind: "number", cell: (part) => muted(percent(part.value / account.total_bytes)) },
    ],
    parts,
  );
  const unknown = account.unknown_reason && h("p", "muted", account.unknown_reason);
  const driver =
    account.process_bytes !== null &&
    h("p", "muted", `The driver saw ${bytes(account.process_bytes)} for the process.`);
  return section(`Account of ${bytes(account.total_bytes)}`, stackedBar(parts), rows, unknown, driver);
}

/** For a plan, its buffers side by side, to the scale of the peak. @param {Api<"Peak">} live */
export function composition(live) {
  const parts = live.items.map(({ name, size_bytes, pinned }) =>
    share(name ?? "Unnamed", size_bytes, pinned ? "pinned" : colourOf(name)),
  );
  const listed = sum(parts.map((part) => part.value));
  parts.push(
    share(plural(live.total - parts.length, "smaller buffer"), Math.max((live.bytes ?? 0) - listed, 0), "line"),
  );
  return h("div", "part composition", stackedBar(parts, Math.max(live.peak_bytes ?? 0, listed)));
}

export function noBuffers() {
  return empty("No buffers", "None is recorded that fits.");
}
