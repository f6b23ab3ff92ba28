/** What is drawn over the lanes: outlines, arrows and the selected range. */

import { clamp } from "../../core/numbers.js";
import { themed } from "../../core/theme.js";

/** @import { Pen } from "../../chart/surface.js" */
/** @typedef {{ left: number, right: number, top: number, height: number }} Box */

/** An end that is out of view is drawn just outside, so that the arrow still leaves along the right lane. */
const OFFSCREEN_PX = 8;
const HEAD_PX = 7;

/** @param {Pen} pen @param {Box} box @param {number} width @param {number} thickness */
export function drawOutline(pen, { left, right, top, height }, width, thickness) {
  const [from, to] = [clamp(left, -10, width + 10), clamp(right, -10, width + 10)];
  pen.strokeStyle = themed("text");
  pen.lineWidth = thickness;
  pen.strokeRect(Math.round(from) - 0.5, top - 0.5, Math.max(Math.round(to - from), 2), height);
}

/**
 * From the start of one slice to the start of another.
 * @param {Pen} pen
 * @param {Box} source
 * @param {Box} target
 * @param {number} width
 */
export function drawArrow(pen, source, target, width) {
  const [x0, x1] = [source.left, target.left].map((x) => clamp(x, -OFFSCREEN_PX, width + OFFSCREEN_PX));
  const [y0, y1] = [source, target].map(({ top, height }) => top + height / 2);
  const bend = clamp(Math.abs(x1 - x0) / 2, 28, 160);
  pen.beginPath();
  pen.moveTo(x0, y0);
  pen.bezierCurveTo(x0 + bend / 2, y0, x1 - bend - HEAD_PX, y1, x1 - HEAD_PX, y1);
  for (const [colour, thickness] of /** @type {const} */ ([
    ["veil", 4],
    ["text", 1.5],
  ])) {
    pen.strokeStyle = themed(colour);
    pen.lineWidth = thickness;
    pen.stroke();
  }
  pen.fillStyle = themed("text");
  pen.beginPath();
  pen.arc(x0, y0, 2.5, 0, 2 * Math.PI);
  pen.moveTo(x1, y1);
  pen.lineTo(x1 - HEAD_PX, y1 - 4);
  pen.lineTo(x1 - HEAD_PX, y1 + 4);
  pen.fill();
}

/** @param {Pen} pen @param {Box} box @param {number} width */
export function drawBand(pen, { left, right, top, height }, width) {
  const [from, to] = [left, right].map((x) => Math.round(clamp(x, -2, width + 2)));
  pen.fillStyle = themed("wash");
  pen.fillRect(from, top, to - from, height);
  pen.fillStyle = themed("accent");
  pen.fillRect(from, top, 1, height);
  pen.fillRect(to, top, 1, height);
}
