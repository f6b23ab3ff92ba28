/** The change in memory, and the tensors, weights or allocations behind it. */

import { h } from "../../core/dom.js";
import { bytes, signed } from "../../core/format.js";
import { largest } from "../../core/numbers.js";
import { card, muted } from "../../ui/content.js";
import { table } from "../../ui/table.js";
import { changeColumns } from "./changes.js";

const HOLDERS = { part: "Part", tensor: "Tensor", weight: "Read by", operator: "Operator", stack: "Stack" };

/** @param {Api<"HolderChange">} item */
function details({ base_detail, candidate_detail }) {
  return [...new Set([base_detail, candidate_detail])].filter(Boolean).join(" → ");
}

/** @param {Api<"Breakdown">} breakdown */
export function breakdownCard({ title, holder, change, items }) {
  const most = largest(items.map((item) => Math.abs(item.change ?? 0)));
  const [name, ...sizes] = changeColumns(HOLDERS[holder], () => most);
  const list = table(
    [
      name,
      { title: "What", kind: "prose", cell: (item) => muted(details(item)), known: (item) => details(item) || null },
      ...sizes,
    ],
    items,
  );
  return card(title, muted(`${signed(change, bytes)} in all`), h("div", "capped breakdown", list));
}
