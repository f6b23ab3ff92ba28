/** The scrolling lanes: one canvas the size of the window, with the names beside it. */

import { drawGrid, ticksOf } from "../../chart/axis.js";
import { Surface } from "../../chart/surface.js";
import { h } from "../../core/dom.js";
import { clamp } from "../../core/numbers.js";
import { themed } from "../../core/theme.js";
import { drawCounter } from "./counter-painter.js";
import { hitIn } from "./hits.js";
import { Labels } from "./labels.js";
import { LANE_PADDING } from "./layout.js";
import { drawArrow, drawBand, drawOutline } from "./marks.js";
import { PinnedArea } from "./pinned.js";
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
const MARGIN_PX = 6;

/** @param {Row} row */
const isPinned = (row) => row.kind === "lane" && row.pinned;

/**
 * Whether a range is marked on this row. A closed heading stands for its lanes.
 * @param {TimeRange} range @param {Row} row
 */
function marks({ tracks }, row) {
  return row.kind === "lane"
    ? tracks.includes(row.track.id)
    : !row.open && row.tracks.some(({ id }) => tracks.includes(id));
}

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
  /** @type {Shown[]} */
  #shown = [];
  #scrolled = 0;
  /** @type {(() => unknown)[]} Scrolling that must wait until the lanes have their size. */
  #scrolls = [];
  /** @type {Tiles | null} The slices that match the search. In the other tiles, longer neighbours may hide them. */
  #matches = null;

  /** @param {ProfileApi} api @param {Layout} layout @param {Span} span */
  constructor(api, layout, span) {
    this.api = api;
    this.layout = layout;
    this.span = span;
    this.surface = new Surface("Timeline lanes", (pen, width, height) => this.#draw(pen, width, height), api.signal);
    this.redraw = this.surface.invalidate;
    this.tiles = new Tiles(api, span, this.redraw);
    this.labels = new Labels(layout, this.redraw);
    this.filler = h("div");
    this.pinned = new PinnedArea(this.redraw);
    this.stage = h("div", "stage", this.labels.element, this.surface.element, this.pinned.bar, this.tiles.feed.element);
    this.pinned.followWheel(this.stage);
    const onscroll = () => {
      this.#scrolled = Math.round(this.element.scrollTop);
      layout.address.update({ y: this.#scrolled || null });
      this.redraw();
    };
    /** @type {HTMLElement} */
    this.element = h("div", { class: "lanes", tabindex: 0, "aria-label": "Lanes", onscroll }, this.stage, this.filler);
    const top = layout.address.integer("y") ?? 0;
    this.#scrolls.push(() => (this.element.scrollTop = top));
    span.listeners.push(this.redraw);
  }

  /** Greys the slices whose names lack this text. @param {string} q */
  highlight(q) {
    this.painter.highlight(q);
    this.#matches?.feed.latest.cancel();
    this.#matches?.feed.element.remove();
    this.#matches = q ? new Tiles(this.api, this.span, this.redraw, q) : null;
    if (this.#matches) this.stage.append(this.#matches.feed.element);
    this.redraw();
  }

  /**
   * Scrolls as little as brings these slices into view; the last of them wins.
   * @param {{ track: number, depth: number }[]} slices
   */
  reveal(slices) {
    for (const { track } of slices) this.layout.open(track);
    this.#scrolls.push(() => {
      for (const { track, depth } of slices) {
        const lane = this.layout.lanes.get(track);
        if (!lane) continue;
        const top = lane.top + depth * lane.rowHeight;
        this.#scrollTo(lane.pinned, top, top + lane.rowHeight + 2 * LANE_PADDING);
      }
    });
    this.redraw();
  }

  /** Scrolls as little as shows the lanes of a range, or as many of them as fit. @param {TimeRange} range */
  revealRange(range) {
    this.#scrolls.push(() => {
      for (const all of [this.layout.pinned, this.layout.rows]) {
        const rows = all.filter((row) => marks(range, row));
        if (!rows.length) continue;
        const [first, last] = [rows[0], rows[rows.length - 1]];
        const pinned = isPinned(first);
        this.#scrollTo(pinned, first.top, last.top + last.height);
        // Lanes that lie far apart may all be out of view still.
        const { top, height } = this.#viewport(pinned);
        const isInView = rows.some((row) => row.top < top + height && row.top + row.height > top);
        if (!isInView) this.#scrollTo(pinned, first.top, first.top + first.height);
      }
    });
    this.redraw();
  }

  /** @param {Point} point */
  hit({ x, y }) {
    const pinned = y < this.pinned.height;
    const drawn = this.#drawn.find(({ lane, y: top }) => lane.pinned === pinned && y >= top && y < top + lane.height);
    if (!drawn) return null;
    const { span, surface } = this;
    const [time, reach] = [span.at(x / surface.width), (span.length * REACH_PX) / surface.width];
    return hitIn({ ...drawn, pieces: drawn.matches }, time, y, reach) ?? hitIn(drawn, time, y, reach);
  }

  /**
   * The lanes between two heights on the canvas. A heading stands for its lanes if it is closed, or if none is touched.
   * @param {number} top
   * @param {number} bottom
   */
  tracksBetween(top, bottom) {
    const edge = this.pinned.height;
    const rows = this.#shown
      .filter(({ row, y }) => y <= bottom && y + row.height > top)
      .filter(({ row }) => (isPinned(row) ? top < edge : bottom >= edge))
      .map(({ row }) => row);
    const innermost = rows.filter((row) => row.kind === "lane" || !row.open);
    const tracks = (innermost.length ? innermost : rows).flatMap((row) =>
      row.kind === "lane" ? row.track : row.tracks,
    );
    return [...new Set(tracks.map(({ id }) => id))];
  }

  /** The pinned lanes and the others scroll apart. @param {boolean} pinned */
  #viewport(pinned) {
    const scroller = pinned ? this.pinned.bar : this.element;
    const height = pinned ? this.pinned.height : this.element.clientHeight - this.pinned.height;
    return { scroller, top: scroller.scrollTop, height };
  }

  /**
   * Scrolls until a stretch is wholly in view, or fills it.
   * @param {boolean} pinned @param {number} top @param {number} bottom
   */
  #scrollTo(pinned, top, bottom) {
    const view = this.#viewport(pinned);
    const bounds = [top - MARGIN_PX, bottom + MARGIN_PX - view.height];
    view.scroller.scrollTop = clamp(view.top, Math.min(...bounds), Math.max(...bounds));
  }

  /** @param {Row} row */
  #yOf(row) {
    return row.top + (isPinned(row) ? -this.pinned.scrolled : this.pinned.height - this.#scrolled);
  }

  /** @param {Pen} pen @param {number} width @param {number} height */
  #draw(pen, width, height) {
    // A panel that has just opened takes its room before the canvas hears of it.
    const room = this.element.clientHeight;
    this.pinned.fit(this.layout.pinnedHeight, room);
    const edge = this.pinned.height;
    this.filler.style.height = `${Math.max(0, this.layout.height + edge - room)}px`;
    for (const scroll of this.#scrolls.splice(0)) {
      scroll();
      this.#scrolled = Math.round(this.element.scrollTop);
      this.pinned.scrolled = Math.round(this.pinned.bar.scrollTop);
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
    this.#shown = [...pinned, ...scrolling];
    this.labels.show(this.#shown, edge);
    const topmost = this.#scrolled ? this.#drawn.find(({ lane }) => !lane.pinned) : null;
    const headings = topmost?.lane.within ?? "";
    if (this.headings.textContent !== headings) this.headings.textContent = headings;
    this.ondraw();
    const visible = this.#drawn.map(({ lane }) => lane);
    this.tiles.supply(visible, width);
    this.#matches?.supply(
      visible.filter(({ track }) => track.kind === "slices"),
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
    const lanes = shown.flatMap(({ row, y }) => {
      if (row.kind !== "lane") return [];
      return {
        lane: row,
        y,
        pieces: this.tiles.pieces(row.track.id),
        matches: this.#matches?.pieces(row.track.id) ?? [],
      };
    });
    this.painter.draw(
      pen,
      lanes.filter(({ lane }) => lane.track.kind === "slices"),
      span,
      width,
      bottom,
    );
    for (const drawn of lanes) if (drawn.lane.track.kind === "counter") drawCounter(pen, drawn, span, width);
    this.overlay(pen, top, bottom);
    this.#drawSelection(pen, shown, top, bottom);
    pen.restore();
    return lanes;
  }

  /** @param {Pen} pen @param {Shown[]} shown @param {number} top @param {number} bottom */
  #drawSelection(pen, shown, top, bottom) {
    const { range, span } = this;
    const { width } = this.surface;
    if (range) {
      const sides = { left: span.fraction(range.start) * width, right: span.fraction(range.end) * width };
      if (!range.tracks.length) drawBand(pen, { ...sides, top, height: bottom - top }, width);
      for (const { row, y } of shown) {
        if (marks(range, row)) drawBand(pen, { ...sides, top: y, height: row.height }, width);
      }
    }
    for (const [slice, thickness] of /** @type {const} */ ([
      [this.hovered, 1],
      [this.selected, 2],
    ])) {
      const box = slice && shown.some(({ row }) => row === this.layout.lanes.get(slice.track)) && this.boxOf(slice);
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
