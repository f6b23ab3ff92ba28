/** Draws a counter lane as steps, scaled to what is in view. */

import { drawArea, drawLine } from "../../chart/steps.js";
import { bytes, count } from "../../core/format.js";
import { firstAfter } from "../../core/numbers.js";
import { themed } from "../../core/theme.js";
import { LANE_PADDING } from "./layout.js";

/** @import { Span } from "../../chart/span.js" */
/** @import { Pen } from "../../chart/surface.js" */
/** @import { DrawnLane } from "./slice-painter.js" */

/** @param {number} value @param {string | null} unit */
export function counterValue(value, unit) {
  return unit === "bytes" ? bytes(value) : `${count(value)} ${unit ?? ""}`.trim();
}

/**
 * The highest and lowest value in each pixel, NaN before the first sample.
 * @param {DrawnLane["pieces"]} pieces
 * @param {Span} span
 * @param {number} width
 */
function extremes(pieces, span, width) {
  const highs = new Float64Array(Math.ceil(width)).fill(NaN);
  const lows = highs.slice();
  const scale = width / span.length;
  for (const { tile, from, to } of pieces) {
    if (tile.columns.kind !== "counter") continue;
    const { at_ns: times, min, max, last } = tile.columns;
    for (let entry = Math.max(0, firstAfter(times, from) - 1); entry < times.length && times[entry] < to; entry++) {
      const left = Math.floor((Math.max(times[entry], from) - span.start) * scale);
      const right = Math.ceil((Math.min(times[entry + 1] ?? to, to) - span.start) * scale);
      const inView = times[entry] >= from - tile.bucket;
      for (let x = left; x < Math.max(right, left + 1); x++) {
        const [low, high] = x === left && inView ? [min[entry], max[entry]] : [last[entry], last[entry]];
        if (!(highs[x] >= high)) highs[x] = high;
        if (!(lows[x] <= low)) lows[x] = low;
      }
    }
  }
  return { highs, lows };
}

/** @param {Pen} pen @param {DrawnLane} drawn @param {Span} span @param {number} width */
export function drawCounter(pen, { lane, y, pieces }, span, width) {
  const { highs, lows } = extremes(pieces, span, width);
  const first = highs.findIndex((value) => !Number.isNaN(value));
  if (first < 0) return;
  let [floor, ceiling] = [0, 0];
  for (let x = first; x < highs.length; x++) {
    if (lows[x] < floor) floor = lows[x];
    if (highs[x] > ceiling) ceiling = highs[x];
  }
  const room = lane.height - 2 * LANE_PADDING - 1;
  /** @param {number} value */
  const yOf = (value) => y + LANE_PADDING + room - Math.round(((value - floor) / (ceiling - floor || 1)) * room);
  const ys = highs.map((high, x) => yOf(-lows[x] > high ? lows[x] : high));
  drawArea(pen, ys, "area", yOf(0));
  drawLine(pen, ys, "activity");

  const scale = counterValue(-floor > ceiling ? floor : ceiling, lane.track.unit);
  pen.fillStyle = themed("veil");
  pen.fillRect(0, y + LANE_PADDING + 1, pen.measureText(scale).width + 10, 14);
  pen.fillStyle = themed("muted");
  pen.fillText(scale, 5, y + LANE_PADDING + 8.5);
}
