/** FLOPs as people read them. */

import { UNKNOWN } from "../../core/format.js";

const PREFIXES = ["", "k", "M", "G", "T", "P", "E"];

/** @param {number | null | undefined} amount */
export function flops(amount, unit = "FLOP") {
  if (amount === null || amount === undefined) return UNKNOWN;
  const power = Math.min(Math.max(Math.floor(Math.log10(amount || 1) / 3), 0), PREFIXES.length - 1);
  return `${Number((amount / 1000 ** power).toPrecision(3))} ${PREFIXES[power]}${unit}`;
}

/** @param {number | null | undefined} amount */
export function flopRate(amount) {
  return flops(amount, "FLOP/s");
}
