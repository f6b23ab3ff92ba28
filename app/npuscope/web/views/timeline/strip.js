/** The overview strip: the whole profile's activity, with the window as a brush on it. */

import { drawGrid, drawTickLabels, ticksOf } from "../../chart/axis.js";
import { onPointer, onWheel } from "../../chart/gestures.js";
import { Span } from "../../chart/span.js";
import { Surface } from "../../chart/surface.js";
import { largest } from "../../core/numbers.js";
import { themed } from "../../core/theme.js";
import { toast } from "../../ui/dialogs.js";

/** @import { Pen } from "../../chart/surface.js" */
/** @import { ProfileApi } from "../../core/api.js" */

export const BUCKETS = 600;
const MOST_LANES = 12;
const GRIP_PX = 6;
const MATCH_PX = 6;

/**
 * How many slices run in each bucket, on the busiest lanes.
 * @param {ProfileApi} api
 * @param {Api<"Track">[]} tracks
 * @param {Span} whole
 */
async function activity(api, tracks, whole) {
  const counts = new Float64Array(BUCKETS);
  const track = tracks
    .toSorted((a, b) => b.count - a.count)
    .slice(0, MOST_LANES)
    .map(({ id }) => id);
  if (!track.length) return counts;
  const reply = await api.get("/timeline", { track, start_ns: whole.min, end_ns: whole.max, width: BUCKETS });
  for (const columns of reply.tracks) {
    if (columns.kind !== "slices") continue;
    columns.start_ns.forEach((start, entry) => {
      const [first, last] = [start, start + columns.duration_ns[entry]].map((time) =>
        Math.floor(whole.fraction(time) * BUCKETS),
      );
      counts[first] += columns.count[entry] - 1;
      for (let bucket = first; bucket <= last; bucket++) counts[bucket]++;
    });
  }
  return counts;
}

/** @param {ProfileApi} api @param {Api<"Track">[]} tracks The lanes whose activity it shows. @param {Span} span */
export function overviewStrip(api, tracks, span) {
  const whole = new Span(span.min, span.max, 1);
  let counts = new Float64Array(BUCKETS);
  /** @type {number[]} */
  let matches = [];
  const edges = () => [span.start, span.end].map((time) => Math.round(whole.fraction(time) * surface.width));

  /** @param {Pen} pen @param {number} width @param {number} height */
  function draw(pen, width, height) {
    const ticks = ticksOf(whole, width, "time");
    drawGrid(pen, ticks, 0, height);
    const most = largest(counts) || 1;
    pen.fillStyle = themed("activity");
    counts.forEach((count, bucket) => {
      const [left, right] = [bucket, bucket + 1].map((edge) => Math.round((edge * width) / BUCKETS));
      pen.fillRect(left, height, right - left, -Math.ceil(Math.sqrt(count / most) * (height - 18)));
    });
    const [left, right] = edges();
    pen.fillStyle = themed("shade");
    pen.fillRect(0, 0, left, height);
    pen.fillRect(right, 0, width - right, height);
    pen.fillStyle = themed("match");
    matches.forEach((count, bucket) => {
      if (count)
        pen.fillRect(Math.floor((bucket * width) / BUCKETS), height, Math.ceil(width / BUCKETS) + 1, -MATCH_PX);
    });
    drawTickLabels(pen, ticks, 9, width);
    if (span.isWhole) return;
    pen.fillStyle = themed("accent");
    for (const x of [left, right]) {
      pen.fillRect(x - 0.5, 0, 1, height);
      pen.fillRect(x - 2, height / 2 - 2, 4, 14);
    }
  }

  /** @param {number} x */
  const timeAt = (x) => whole.at(x / surface.width);
  /** @param {number} x */
  function partAt(x) {
    const [left, right] = edges();
    if (span.isWhole || x < left - GRIP_PX || x > right + GRIP_PX) return "outside";
    if (right - left < 3 * GRIP_PX) return "inside";
    return x < left + GRIP_PX ? "start" : x > right - GRIP_PX ? "end" : "inside";
  }

  const surface = new Surface("Activity over the whole profile", draw, api.signal);
  onPointer(surface, {
    drag: (from) => {
      const part = partAt(from.x);
      if (part === "inside")
        return { move: (now, before) => span.pan((timeAt(now.x) - timeAt(before.x)) / span.length) };
      const fixed = { start: span.end, end: span.start, outside: timeAt(from.x) }[part];
      return {
        move: ({ x }) =>
          span.show(Math.max(Math.min(fixed, timeAt(x)), span.min), Math.min(Math.max(fixed, timeAt(x)), span.max)),
      };
    },
    click: ({ x }) => span.pan(span.fraction(timeAt(x)) - 0.5),
    hover: (point) => {
      const cursors = { start: "ew-resize", end: "ew-resize", inside: "grab", outside: "crosshair" };
      if (point) surface.canvas.style.cursor = cursors[partAt(point.x)];
    },
  });
  onWheel(surface, span, () => true);
  span.listeners.push(surface.invalidate);
  activity(api, tracks, whole).then((found) => {
    counts = found;
    surface.invalidate();
  }, toast);
  /** @param {number[]} found How many matches of the search each bucket holds. */
  const mark = (found) => {
    matches = found;
    surface.invalidate();
  };
  return { element: surface.element, mark };
}
