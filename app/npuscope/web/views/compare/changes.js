/** How a change is shown: by sign, arrow and side, with blue and orange only to help. */

import { h } from "../../core/dom.js";
import { bytes, duration, percent, signed } from "../../core/format.js";
import { icon } from "../../ui/icons.js";

/** @import { Column } from "../../ui/table.js" */
/** @typedef {Api<"Change">} Change */

/** @param {Change} change @param {"base" | "candidate" | "change"} field */
export function amount(change, field) {
  const write = change.unit === "bytes" ? bytes : duration;
  return field === "change" ? signed(change.change, write) : write(change[field]);
}

/** @param {Change} change */
export function trend({ change, change_percent, base, candidate }) {
  if (!change) return h("span", "muted", change === 0 ? "Same" : "One side only");
  const text = !base ? "New" : !candidate ? "Gone" : signed((change_percent ?? 0) / 100, percent);
  return h("span", `trend ${change > 0 ? "worse" : "better"}`, icon(change > 0 ? "up" : "down"), text);
}

/**
 * A bar to the left of the middle for less, and to the right for more.
 * @param {Change} row
 * @param {number} most
 */
function divergingBar({ change }, most) {
  const width = `${Math.min(Math.abs(change ?? 0) / (most || 1), 1) * 50}%`;
  return h("span", "diverging", h("span", { class: (change ?? 0) > 0 ? "worse" : "better", style: { width } }));
}

/**
 * @param {string} title
 * @param {(() => number) | null} most The change that fills a bar.
 * @returns {Column<Change>[]}
 */
export function changeColumns(title, most) {
  return [
    { title, kind: "name", sort: "name", cell: (row) => row.name },
    { title: "Base", kind: "number", sort: "base", cell: (row) => amount(row, "base") },
    { title: "Candidate", kind: "number", sort: "candidate", cell: (row) => amount(row, "candidate") },
    { title: "Change", kind: "number", sort: "change", cell: (row) => amount(row, "change") },
    { title: "", cell: (row) => divergingBar(row, most?.() ?? 0), known: () => most },
    { title: "Relative", kind: "number", sort: "change_percent", cell: trend },
  ];
}
