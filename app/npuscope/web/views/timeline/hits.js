/** Finds what lies under the pointer, in what has been fetched. */

import { count, duration, instant } from "../../core/format.js";
import { firstAfter } from "../../core/numbers.js";
import { counterValue } from "./counter-painter.js";
import { LANE_PADDING } from "./layout.js";

/** @import { DrawnLane } from "./slice-painter.js" */
/** @typedef {{ id: number, track: number, depth: number, start_ns: number, duration_ns: number }} SlicePlace */
/** @typedef {{ slice?: SlicePlace, lines: string[] }} Hit */

/**
 * @param {DrawnLane} drawn
 * @param {number} time
 * @param {number} y
 * @param {number} reach How far off a slice may be, so that the thinnest can be hit too.
 * @returns {Hit | null}
 */
export function hitIn({ lane, y: top, pieces }, time, y, reach) {
  const tile = pieces.find(({ from, to }) => from <= time && time <= to)?.tile;
  if (!tile) return null;
  const { columns } = tile;
  if (columns.kind === "counter") {
    const entry = firstAfter(columns.at_ns, time) - 1;
    if (entry < 0) return null;
    const [low, high, last] = [columns.min, columns.max, columns.last].map((values) =>
      counterValue(values[entry], lane.track.unit),
    );
    const merged = low !== high && time - columns.at_ns[entry] <= tile.bucket;
    return {
      lines: [merged ? `${low} to ${high}` : last, `${lane.track.name} since ${instant(columns.at_ns[entry])}`],
    };
  }

  const depth = Math.floor((y - top - LANE_PADDING) / lane.rowHeight);
  if (depth < 0 || depth >= lane.track.depths) return null;
  const [first, stop] = [tile.rows[depth], tile.rows[depth + 1]];
  const after = firstAfter(columns.start_ns, time, first, stop);
  const behind = after > first ? time - columns.start_ns[after - 1] - columns.duration_ns[after - 1] : Infinity;
  const ahead = after < stop ? columns.start_ns[after] - time : Infinity;
  if (Math.min(behind, ahead) > reach) return null;
  const entry = behind <= ahead ? after - 1 : after;
  const [start_ns, duration_ns, others] = [
    columns.start_ns[entry],
    columns.duration_ns[entry],
    columns.count[entry] - 1,
  ];
  return {
    slice: { id: columns.slice[entry], track: columns.id, depth, start_ns, duration_ns },
    lines: [
      columns.names[columns.name[entry]],
      `${duration(duration_ns)}, from ${instant(start_ns)}`,
      others && duration_ns < 4 * tile.bucket
        ? `The longest of ${count(others + 1)} here. Zoom in for the others.`
        : "",
    ],
  };
}
