/** A snapshot's segments at the cursor, end to end in rows like lines of text, with their blocks and holes. */

import { Surface } from "../../chart/surface.js";
import { Tooltip } from "../../chart/tooltip.js";
import { h } from "../../core/dom.js";
import { bytes, count, percent, plural } from "../../core/format.js";
import { clamp, firstAfter } from "../../core/numbers.js";
import { themed } from "../../core/theme.js";
import { legend, muted } from "../../ui/content.js";
import { spacer } from "../../ui/controls.js";
import { Region } from "../../ui/states.js";
import { kindColour, kindName, shortFrame } from "./kinds.js";

/** @import { Pen } from "../../chart/surface.js" */
/** @import { Frame } from "./frame.js" */
/** @import { Inspector } from "./inspector.js" */

const ROW_PX = 26;
const GAP_PX = 6;
const MOST_SEGMENTS = 10_000;
/** Smaller blocks are merged, so that a reply's size follows the screen. */
const CELLS = 6000;

/** @param {Api<"Segment">} segment */
function describeSegment({ size_bytes, small, expandable, private: isPrivate, stream, address, free_bytes }) {
  const sort = [isPrivate && "private", expandable && "expandable", small ? "small-block" : "large-block"];
  return [
    `In a ${sort.filter(Boolean).join(", ")} segment of ${bytes(size_bytes)}, ${bytes(free_bytes)} free`,
    `At ${address}, for stream ${stream ?? "unknown"}`,
  ];
}

export class SegmentMap {
  /** @type {Api<"Segment">[]} */
  #segments = [];
  /** Where each segment begins along the rows, in bytes, and then where the last one ends. */
  #starts = [0];

  /** @param {Context} context @param {Frame} frame @param {Inspector} inspector */
  constructor({ api, signal }, frame, inspector) {
    this.api = api;
    this.frame = frame;
    this.figures = new Region(signal);
    this.surface = new Surface("Segments with their blocks and holes", (pen) => this.#draw(pen), signal);
    const tooltip = new Tooltip();
    const { canvas } = this.surface;
    canvas.addEventListener("pointermove", (event) => tooltip.show(event, this.#describe(event)));
    canvas.addEventListener("pointerleave", tooltip.hide);
    canvas.addEventListener("click", (event) => {
      const block = this.#hit(event)?.block;
      if (block) inspector.chooseBuffer(block.lifetime);
      else inspector.clear();
    });
    this.element = h("div", "segment-map", this.figures.element, this.surface.element, tooltip.element);
  }

  load() {
    const { pool, cursor: at } = this.frame;
    const resolution_bytes = Math.max(Math.ceil((pool.peak_reserved_bytes ?? 0) / CELLS), 1);
    this.figures.show(async (signal) => {
      const query = { pool: pool.id, at, resolution_bytes, limit: MOST_SEGMENTS };
      const state = await this.api.get("/memory/{pool}/segments", query, signal);
      this.#segments = state.items;
      this.#starts = [0];
      for (const { size_bytes } of state.items) this.#starts.push(this.#length + size_bytes);
      this.surface.invalidate();
      const kinds = new Set(state.items.flatMap(({ blocks }) => blocks.map(({ kind }) => kind)));
      const keys = [...kinds].sort().map((kind) => ({ label: kindName(kind), colour: kindColour(kind) }));
      const largest = `The largest is ${bytes(state.largest_free_bytes)}, so fragmentation is ${percent(state.fragmentation)}.`;
      return h(
        "div",
        "row",
        h("span", "", `${bytes(state.reserved_bytes)} in ${plural(state.total, "segment")}.`),
        h("span", "", `${bytes(state.free_bytes)} free in ${plural(state.hole_count, "hole")}.`),
        state.hole_count > 0 && muted(largest),
        state.next !== null && muted(`The lowest ${count(MOST_SEGMENTS)} are drawn.`),
        spacer(),
        legend([...keys, { label: "Hole", colour: "grid" }]),
      );
    });
  }

  get #length() {
    return this.#starts[this.#starts.length - 1];
  }

  /** Bytes in one row. The scale is that of the most ever reserved, so it stays as the cursor moves. */
  get #rowBytes() {
    const rows = Math.max(Math.floor(this.surface.height / ROW_PX), 1);
    return Math.max(this.frame.pool.peak_reserved_bytes ?? 0, this.#length, 1) / rows;
  }

  /** @param {Pen} pen @param {number} start @param {number} size */
  #fill(pen, start, size, inset = 0) {
    const [rowBytes, { width }] = [this.#rowBytes, this.surface];
    for (let row = Math.floor(start / rowBytes); row * rowBytes < start + size; row++) {
      const [left, right] = [start, start + size].map((at) => Math.round(clamp(at / rowBytes - row, 0, 1) * width));
      const across = Math.max(right - left - +(right - left > 3 && !inset), 1);
      pen.fillRect(left, row * ROW_PX + GAP_PX / 2 + inset, across, ROW_PX - GAP_PX - 2 * inset);
    }
  }

  /** @param {Pen} pen */
  #draw(pen) {
    const { selected } = this.frame;
    this.#segments.forEach(({ size_bytes, blocks }, position) => {
      const start = this.#starts[position];
      pen.fillStyle = themed("grid");
      this.#fill(pen, start, size_bytes);
      for (const block of blocks) {
        const isChosen = block.lifetime === selected?.id;
        pen.fillStyle = themed(isChosen ? "accent" : block.pending ? "faint" : kindColour(block.kind));
        this.#fill(pen, start + block.offset_bytes, block.size_bytes);
      }
    });
    pen.fillStyle = themed("muted");
    for (const start of this.#starts.slice(0, -1)) this.#fill(pen, start, 1, -GAP_PX / 3);
  }

  /** @param {MouseEvent} event */
  #hit(event) {
    const { x, y } = this.surface.locate(event);
    const at = (Math.floor(y / ROW_PX) + x / this.surface.width) * this.#rowBytes;
    const position = firstAfter(this.#starts, at) - 1;
    const [segment, offset] = [this.#segments[position], at - this.#starts[position]];
    /** @param {Api<"Hole">} piece */
    const holds = ({ offset_bytes, size_bytes }) => offset >= offset_bytes && offset < offset_bytes + size_bytes;
    return segment ? { segment, block: segment.blocks.find(holds), hole: segment.holes.find(holds) } : null;
  }

  /** @param {MouseEvent} event */
  #describe(event) {
    const found = this.#hit(event);
    if (!found) return null;
    const { segment, block, hole } = found;
    if (!block) return [hole ? `Hole of ${bytes(hole.size_bytes)}` : "Small holes", ...describeSegment(segment)];
    const state = block.pending ? "freed, but another stream still uses it" : kindName(block.kind);
    return [
      block.count > 1 ? plural(block.count, "small block") : shortFrame(block.name ?? "Unnamed block"),
      `${bytes(block.size_bytes)}${block.count > 1 ? "" : `, ${state}`}`,
      ...describeSegment(segment),
    ];
  }
}
