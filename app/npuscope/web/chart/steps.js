/** Stepped curves, from one height for each pixel. NaN leaves a pixel empty. */

import { themed } from "../core/theme.js";

/** @import { Pen } from "./surface.js" */

/**
 * Calls `draw` for each level stretch.
 * @param {Float64Array} ys
 * @param {(left: number, width: number) => void} draw
 */
function eachStep(ys, draw) {
  for (let left = 0, right = 1; left < ys.length; left = right++) {
    while (ys[right] === ys[left]) right++;
    draw(left, right - left);
  }
}

/** @param {Pen} pen @param {Float64Array} ys @param {string} colour @param {number} floor */
export function drawArea(pen, ys, colour, floor) {
  pen.fillStyle = themed(colour);
  eachStep(ys, (left, width) => pen.fillRect(left, ys[left], width, floor - ys[left]));
}

/** @param {Pen} pen @param {Float64Array} ys @param {string} colour */
export function drawLine(pen, ys, colour) {
  pen.fillStyle = themed(colour);
  eachStep(ys, (left, width) => {
    const rise = ys[left - 1] - ys[left] || 0;
    pen.fillRect(left, ys[left] + Math.min(rise, 0), 1, Math.abs(rise) + 1);
    if (width > 1) pen.fillRect(left, ys[left], width, 1);
  });
}
