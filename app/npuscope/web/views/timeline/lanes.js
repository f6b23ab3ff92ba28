/** The scrolling lanes: one canvas the size of the window, with the names beside it. */

import { drawGrid, ticksOf } from "../../chart/axis.js";
import { Surface } from "../../chart/surface.js";
import { h } from "../../core/dom.js";
import { themed } from "../../core/theme.js";
import { drawCounter } from "./counter-painter.js";
import { hitIn } from "./hits.js";
import { Labels } from "./labels.js";
import { LANE_PADDING } from "./layout.js";
import { drawArrow, drawBand, drawOutline } from "./marks.js";
import { SlicePainter } from "./slice-painter.js";
import { Tiles } from "./tiles.js";

/** @import { Point } from "../../chart/gestures.js" */
/** @import { Span } from "../../chart/span.js" */
/** @import { Pen } from "../../chart/surface.js" */
/** @import { ProfileApi } from "../../core/api.js" */
/** @import { SlicePlace } from "./hits.js" */
/** @import { Shown } from "./labels.js" */
/** @import { Layout, Row } from "./layout.js" */
/** @import { DrawnLane } from "./slice-painter.js" */
/** @typedef {{ start: number, end: number, tracks: number[] }} TimeRange No tracks means all of them. */

const REACH_PX = 3;
const MOST_PINNED_SHARE = 0.7;

export class Lanes {
  /** @type {SlicePlace | null} */
  selected = null;
  /** @type {SlicePlace | null} */
  hovered = null;
  /** @type {[SlicePlace, SlicePlace][]} */
  arrows = [];
  /** @type {TimeRange | null} */
  range = null;
  /** The headings above the topmost lane, once they have scrolled away. */
  headings = h("span");
  /** Lets the ruler follow the selected range. */
  ondraw = () => {};
  /** Draws over the slices, and under the selection. @type {(pen: Pen, top: number, bottom: number) => void} */
  overlay = () => {};
  painter = new SlicePainter();
  /** @type {DrawnLane[]} Pinned lanes come first, as they lie on top. */
  #drawn = [];
  #scrolled = 0;
  /** @type {(() => void) | null} Scrolling that must wait until the lanes have their size. */
  #scroll = null;

  /** @param {ProfileApi} api @param {Layout} layout @param {Span} span */
  constructor(api, layout, span) {
    this.layout = layout;
    this.span = span;
    this.surface = new Surface("Timeline lanes", (pen, width, height) => this.#draw(pen, width, height), api.signal);
    this.redraw = this.surface.invalidate;
    this.tiles = new Tiles(api, span, this.redraw);
    this.labels = new Labels(layout, this.redraw);
    this.filler = h("div");
    const stage = h("div", "stage", this.labels.element, this.surface.element, this.tiles.feed.element);
    const onscroll = () => {
      this.#scrolled = Math.round(this.element.scrollTop);
      layout.address.update({ y: this.#scrolled || null });
      this.redraw();
    };
    /** @type {HTMLElement} */
    this.element = h("div", { class: "lanes", tabindex: 0, "aria-label": "Lanes", onscroll }, stage, this.filler);
    const top = layout.address.integer("y") ?? 0;
    this.#scroll = () => (this.element.scrollTop = top);
    span.listeners.push(this.redraw);
  }

  /**
   * Scrolls as little as brings these slices into view; the last of them wins.
   * @param {{ track: number, depth: number }[]} slices
   */
  reveal(slices) {
    for (const { track } of slices) this.layout.open(track);
    this.#scroll = () => {
      for (const { track, depth } of slices) {
        const lane = this.layout.lanes.get(track);
        if (!lane || lane.pinned) continue;
        const top = lane.top + depth * lane.rowHeight;
        const lowest = top + 30 - (this.element.clientHeight - this.#pinnedHeight);
        this.element.scrollTop = Math.min(Math.max(this.element.scrollTop, lowest), top - 4);
      }
    };
    this.redraw();
  }

  /** @param {Point} point */
  hit({ x, y }) {
    const pinned = y < this.#pinnedHeight;
    const drawn = this.#drawn.find(({ lane, y: top }) => lane.pinned === pinned && y >= top && y < top + lane.height);
    const { span, surface } = this;
    return drawn ? hitIn(drawn, span.at(x / surface.width), y, (span.length * REACH_PX) / surface.width) : null;
  }

  /**
   * The lanes of slices between two heights on the canvas.
   * @param {number} top
   * @param {number} bottom
   */
  tracksBetween(top, bottom) {
    const edge = this.#pinnedHeight;
    return this.#drawn
      .filter(({ lane, y }) => lane.track.kind === "slices" && y <= bottom && y + lane.height > top)
      .filter(({ lane, y }) => (lane.pinned ? top < edge : bottom >= edge && y + lane.height > edge))
      .map(({ lane }) => lane.track.id);
  }

  get #pinnedHeight() {
    return Math.min(this.layout.pinnedHeight, Math.round(this.surface.height * MOST_PINNED_SHARE));
  }

  /** @param {Row} row */
  #yOf(row) {
    return row.kind === "lane" && row.pinned ? row.top : row.top + this.#pinnedHeight - this.#scrolled;
  }

  /** @param {Pen} pen @param {number} width @param {number} height */
  #draw(pen, width, height) {
    const edge = this.#pinnedHeight;
    this.filler.style.height = `${Math.max(0, this.layout.height + edge - this.element.clientHeight)}px`;
    if (this.#scroll) {
      this.#scroll();
      this.#scroll = null;
      this.#scrolled = Math.round(this.element.scrollTop);
    }
    /** @param {Row[]} rows @param {number} top @param {number} bottom */
    const within = (rows, top, bottom) =>
      rows
        .filter((row) => this.#yOf(row) < bottom && this.#yOf(row) + row.height > top)
        .map((row) => ({ row, y: this.#yOf(row) }));
    const [pinned, scrolling] = [within(this.layout.pinned, 0, edge), within(this.layout.rows, edge, height)];
    this.#drawn = [...this.#drawRows(pen, pinned, 0, edge), ...this.#drawRows(pen, scrolling, edge, height)];
    if (edge) {
      pen.fillStyle = themed("faint");
      pen.fillRect(0, edge - 1, width, 1);
    }
    for (const [source, target] of this.arrows) {
      const [from, to] = [this.boxOf(source), this.boxOf(target)];
      if (from && to) drawArrow(pen, from, to, width);
    }
    this.labels.show([...pinned, ...scrolling], edge);
    const topmost = this.#scrolled ? this.#drawn.find(({ lane }) => !lane.pinned) : null;
    const headings = topmost?.lane.within ?? "";
    if (this.headings.textContent !== headings) this.headings.textContent = headings;
    this.ondraw();
    this.tiles.supply(
      this.#drawn.map(({ lane }) => lane),
      width,
    );
  }

  /** @param {Pen} pen @param {Shown[]} shown @param {number} top @param {number} bottom */
  #drawRows(pen, shown, top, bottom) {
    if (!shown.length) return [];
    const { span } = this;
    const { width } = this.surface;
    pen.save();
    pen.beginPath();
    pen.rect(0, top, width, bottom - top);
    pen.clip();
    drawGrid(pen, ticksOf(span, width, "time"), top, bottom);
    for (const { row, y } of shown) {
      pen.fillStyle = themed("raised");
      if (row.kind === "heading") pen.fillRect(0, y, width, row.height);
      pen.fillStyle = themed("grid");
      pen.fillRect(0, y + row.height - 1, width, 1);
    }
    const lanes = shown.flatMap(({ row, y }) =>
      row.kind === "lane" ? { lane: row, y, pieces: this.tiles.pieces(row.track.id) } : [],
    );
    this.painter.draw(
      pen,
      lanes.filter(({ lane }) => lane.track.kind === "slices"),
      span,
      width,
      bottom,
    );
    for (const drawn of lanes) if (drawn.lane.track.kind === "counter") drawCounter(pen, drawn, span, width);
    this.overlay(pen, top, bottom);
    this.#drawSelection(pen, lanes, top, bottom);
    pen.restore();
    return lanes;
  }

  /** @param {Pen} pen @param {DrawnLane[]} lanes @param {number} top @param {number} bottom */
  #drawSelection(pen, lanes, top, bottom) {
    const { range, span } = this;
    const { width } = this.surface;
    if (range) {
      const sides = { left: span.fraction(range.start) * width, right: span.fraction(range.end) * width };
      if (!range.tracks.length) drawBand(pen, { ...sides, top, height: bottom - top }, width);
      for (const { lane, y } of lanes) {
        if (range.tracks.includes(lane.track.id)) drawBand(pen, { ...sides, top: y, height: lane.height }, width);
      }
    }
    for (const [slice, thickness] of /** @type {const} */ ([
      [this.hovered, 1],
      [this.selected, 2],
    ])) {
      const box = slice && lanes.some(({ lane }) => lane.track.id === slice.track) && this.boxOf(slice);
      if (box) drawOutline(pen, box, width, thickness);
    }
  }

  /** @param {Omit<SlicePlace, "id">} slice */
  boxOf({ track, depth, start_ns, duration_ns }) {
    const lane = this.layout.lanes.get(track);
    if (!lane) return null;
    const [left, right] = [start_ns, start_ns + duration_ns].map(
      (time) => this.span.fraction(time) * this.surface.width,
    );
    return { left, right, top: this.#yOf(lane) + LANE_PADDING + depth * lane.rowHeight, height: lane.rowHeight };
  }
}
