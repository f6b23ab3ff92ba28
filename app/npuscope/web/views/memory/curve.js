/** Bytes in use along the axis, with the peak marked. */

import { drawGrid, drawTickLabels, ticksOf } from "../../chart/axis.js";
import { covers, Feed, isStale, withMargin } from "../../chart/feed.js";
import { drawArea, drawLine } from "../../chart/steps.js";
import { Surface, writeTag } from "../../chart/surface.js";
import { h } from "../../core/dom.js";
import { bytes } from "../../core/format.js";
import { clamp, firstAfter, largest } from "../../core/numbers.js";
import { themed } from "../../core/theme.js";
import { byteLevels, Scale } from "./frame.js";
import { pointName } from "./points.js";

/** @import { Pen } from "../../chart/surface.js" */
/** @import { ProfileApi } from "../../core/api.js" */
/** @import { Frame } from "./frame.js" */
/** @typedef {Api<"Curve"> & { pixel: number }} Piece `pixel` is how much of the axis one entry stands for. */

const TOP_PX = 28;
const RULER_PX = 22;
const WHOLE_WIDTH = 2000;
const SNAP_PX = 4;

/** Back to front. */
const SERIES = /** @type {const} */ ([
  { field: "reserved_bytes", label: "Reserved", colour: "faint", area: "grid" },
  { field: "active_bytes", label: "Active", colour: "communication", area: null },
  { field: "bytes", label: "In use", colour: "accent", area: "area" },
]);

/**
 * @param {ProfileApi} api
 * @param {number} pool
 * @param {{ start?: number, end?: number }} range
 * @param {AbortSignal} [signal]
 */
export async function fetchCurve(api, pool, range, signal) {
  const curve = await api.get("/memory/{pool}/curve", { pool, ...range, width: WHOLE_WIDTH }, signal);
  return { ...curve, end: curve.end + 1, pixel: (curve.end + 1 - curve.start) / WHOLE_WIDTH };
}

export class CurveChart {
  /** @param {ProfileApi} api @param {Frame} frame @param {Piece} whole */
  constructor(api, frame, whole) {
    this.api = api;
    this.frame = frame;
    this.whole = this.newest = whole;
    this.series = SERIES.filter(
      ({ field }) => whole[field] && (field !== "active_bytes" || String(whole[field]) !== String(whole.bytes)),
    );
    this.ceiling = largest(this.series.map(({ field }) => largest(whole[field] ?? []))) || 1;
    this.scale = new Scale();
    this.surface = new Surface("Bytes in use", (pen, width, height) => this.#draw(pen, width, height), api.signal);
    this.feed = new Feed(api.signal, this.surface.invalidate);
    this.element = h("div", "chart curve", this.scale.element, this.surface.element, this.feed.element);
    frame.span.listeners.push(this.surface.invalidate);
  }

  /** The point under the pointer. Failed requests and the peak attract it, being thinner than a pixel. @param {number} x */
  pointAt(x) {
    const { frame, surface } = this;
    const marks = [frame.pool.peak_at, ...frame.failures.map(({ at }) => at)];
    const near = marks.findLast((at) => at !== null && Math.abs(frame.xOf(at, surface.width) - x) <= SNAP_PX);
    return near ?? frame.pointAt(x / surface.width);
  }

  /** @param {number} point */
  describe(point) {
    const piece = this.#pieceAt(point);
    const entry = firstAfter(piece.at, point) - 1;
    const values = this.series.toReversed().map(({ field, label }) => {
      const column = piece.at[entry] === point ? piece[field] : piece[`last_${field}`];
      return `${label}: ${bytes(column?.[entry])}`;
    });
    return [`At ${pointName(this.frame.pool, point)}`, ...values];
  }

  /** @param {number} point */
  #pieceAt(point) {
    return point >= this.newest.start && point < this.newest.end ? this.newest : this.whole;
  }

  /**
   * The highest value in each pixel; NaN where none is known.
   * @param {(typeof SERIES)[number]["field"]} field
   * @param {number} width
   */
  #heights(field, width) {
    const { span } = this.frame;
    const heights = new Float64Array(Math.ceil(width)).fill(NaN);
    /** @param {number} point */
    const xOf = (point) => clamp(Math.floor(span.fraction(point) * width), 0, heights.length);
    for (const piece of new Set([this.whole, this.newest])) {
      const [highs, lasts] = [piece[field] ?? [], piece[`last_${field}`] ?? []];
      const [first, stop] = [
        Math.max(0, firstAfter(piece.at, span.start) - 1),
        firstAfter(piece.at, Math.ceil(span.end) - 1),
      ];
      /** @param {number} entry */
      const edge = (entry) => xOf(Math.max(piece.at[entry] ?? piece.end, piece.start));
      for (let entry = first; entry < stop; entry++) heights.fill(lasts[entry] ?? NaN, edge(entry), edge(entry + 1));
      for (let entry = first; entry < stop; entry++) {
        const [x, high] = [Math.min(edge(entry), heights.length - 1), highs[entry] ?? NaN];
        if (piece.at[entry] >= Math.max(span.start, piece.start) && !(heights[x] >= high)) heights[x] = high;
      }
    }
    return heights;
  }

  /** @param {Pen} pen @param {number} width @param {number} height */
  #draw(pen, width, height) {
    const { frame } = this;
    const floor = height - RULER_PX;
    /** @param {number} size */
    const yOf = (size) => Math.round(floor - (size / this.ceiling) * (floor - TOP_PX));
    const ticks = ticksOf(frame.span, width, frame.pool.axis);
    const levels = byteLevels(0, this.ceiling, TOP_PX, floor);
    this.scale.show(levels);
    drawGrid(pen, ticks, floor, height);
    drawTickLabels(pen, ticks, floor + RULER_PX / 2, width);
    pen.fillStyle = themed("grid");
    for (const { y } of levels) pen.fillRect(0, y, width, 1);
    const outlines = this.series.map(({ field }) => this.#heights(field, width).map(yOf));
    this.series.forEach(({ area }, position) => area && drawArea(pen, outlines[position], area, floor));
    this.series.forEach(({ colour }, position) => drawLine(pen, outlines[position], colour));

    if (frame.selected) {
      const [left, right] = [frame.selected.left, frame.selected.right].map(
        (point) => clamp(frame.span.fraction(point), 0, 1) * width,
      );
      pen.fillStyle = themed("text");
      pen.fillRect(left, floor - 3, right > 0 && left < width ? Math.max(right - left, 2) : 0, 3);
    }
    frame.drawCursor(pen, width, TOP_PX - 6, height);
    const { peak_at, peak_bytes } = frame.pool;
    const x = peak_at === null ? -1 : frame.xOf(peak_at, width);
    if (peak_bytes !== null && x >= 0 && x <= width) {
      writeTag(pen, `Peak ${bytes(peak_bytes)}`, x, yOf(peak_bytes) - 16, width, "accent");
      pen.fillStyle = themed("accent");
      pen.beginPath();
      pen.arc(x + 0.5, yOf(peak_bytes), 3.5, 0, 2 * Math.PI);
      pen.fill();
    }
    this.#drawFailures(pen, width, floor);
    this.feed.supply(() => this.#need(width));
  }

  /** A line at each failed request in view, and a tag on the last. @param {Pen} pen @param {number} width @param {number} floor */
  #drawFailures(pen, width, floor) {
    const { frame } = this;
    const inView = frame.failures
      .map(({ at, size_bytes }) => ({ x: Math.min(frame.xOf(at, width), width - 1), at, size_bytes }))
      .filter(({ at }) => at + 1 > frame.span.start && at < frame.span.end);
    pen.fillStyle = themed("fault");
    for (const { x } of inView) pen.fillRect(x - 1, TOP_PX - 6, 2, floor - TOP_PX + 6);
    const last = inView.at(-1);
    if (last) writeTag(pen, `Out of memory: ${bytes(last.size_bytes)} refused`, last.x, floor - 16, width, "fault");
  }

  /** @param {number} width */
  #need(width) {
    const { span, pool } = this.frame;
    if (covers(this.newest, span) && this.newest.pixel <= Math.max(1, (4 * span.length) / Math.min(width, WHOLE_WIDTH)))
      return null;
    const range = withMargin(span);
    /** @param {AbortSignal} signal */
    const load = async (signal) =>
      (this.newest = await fetchCurve(this.api, pool.id, { ...range, end: range.end - 1 }, signal));
    return { load, stale: () => isStale(range, span) };
  }
}
