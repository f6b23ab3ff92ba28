/** Ticks and rulers. */

import { count, timeTick } from "../core/format.js";
import { themed } from "../core/theme.js";

/** @import { Span } from "./span.js" */
/** @import { Pen } from "./surface.js" */
/** @typedef {{ x: number, label: string }} Tick */

const TICK_PX = { time: 110, node: 64, event: 72 };

/**
 * The multiples of `step` from `start` to `end`.
 * @param {number} start
 * @param {number} end
 * @param {number} step
 */
export function multiples(start, end, step) {
  const first = Math.ceil(start / step);
  return Array.from({ length: Math.floor(end / step) - first + 1 }, (_, position) => (first + position) * step + 0);
}

/** @param {Span} span @param {number} width @param {keyof typeof TICK_PX} axis @returns {Tick[]} */
export function ticksOf(span, width, axis) {
  const least = Math.max(1, (span.length * TICK_PX[axis]) / Math.max(width, 1));
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
  return multiples(span.start, span.end, step).map((value) => ({
    x: Math.round(span.fraction(value) * width),
    label: axis === "time" ? timeTick(value, step, span.end) : count(value),
  }));
}

/** @param {Pen} pen @param {Tick[]} ticks @param {number} top @param {number} bottom */
export function drawGrid(pen, ticks, top, bottom) {
  pen.fillStyle = themed("grid");
  for (const { x } of ticks) if (x > 0) pen.fillRect(x, top, 1, bottom - top);
}

/** @param {Pen} pen @param {Tick[]} ticks @param {number} y @param {number} width */
export function drawTickLabels(pen, ticks, y, width) {
  pen.fillStyle = themed("muted");
  for (const { x, label } of ticks) if (x + 5 + pen.measureText(label).width < width) pen.fillText(label, x + 5, y);
}
