/** The plan as boxes: node order or time across, and address up. */

import { drawGrid, ticksOf } from "../../chart/axis.js";
import { covers, Feed, isStale, withMargin } from "../../chart/feed.js";
import { Span } from "../../chart/span.js";
import { Surface, writeFitted } from "../../chart/surface.js";
import { h } from "../../core/dom.js";
import { bytes, count } from "../../core/format.js";
import { clamp } from "../../core/numbers.js";
import { themed } from "../../core/theme.js";
import { fetchPlan } from "./boxes.js";
import { drawFaults, visible } from "./faults.js";
import { byteLevels, Scale } from "./frame.js";

/** @import { Point } from "../../chart/gestures.js" */
/** @import { Pen } from "../../chart/surface.js" */
/** @import { ProfileApi } from "../../core/api.js" */
/** @import { Area, Fault, Rectangle } from "./faults.js" */
/** @import { Frame, Level } from "./frame.js" */
/** @import { Box } from "./boxes.js" */

const HEADROOM = 1.06;
const FLOOR_PX = 8;
const REFETCH_ZOOM = 2.6;
const SHORTEST_ADDRESS_SPAN = 1024;

export class PlanChart {
  /** @type {Box | null} */
  hovered = null;
  /** @type {Fault | null} */
  fault = null;
  omitted = h("span", "muted");

  /**
   * @param {ProfileApi} api
   * @param {Frame} frame
   * @param {Awaited<ReturnType<typeof fetchPlan>>} whole
   * @param {Fault[]} faults
   */
  constructor(api, frame, whole, faults) {
    this.api = api;
    this.frame = frame;
    this.faults = faults;
    const ceiling = Math.ceil(Math.max(whole.height, frame.pool.declared_bytes ?? 0) * HEADROOM);
    this.addresses = new Span(0, Math.min(ceiling, Number.MAX_SAFE_INTEGER), SHORTEST_ADDRESS_SPAN);
    this.whole = this.newest = { ...whole, up: { start: 0, end: this.addresses.max } };
    this.scale = new Scale();
    this.surface = new Surface("Buffers as boxes", (pen, width, height) => this.#draw(pen, width, height), api.signal);
    this.feed = new Feed(api.signal, this.surface.invalidate);
    this.element = h("div", "chart plan", this.scale.element, this.surface.element, this.feed.element);
    for (const span of [frame.span, this.addresses]) span.listeners.push(this.surface.invalidate);
  }

  /** How far up the address axis a height on the canvas is. @param {number} y */
  fractionUp(y) {
    return 1 - y / (this.surface.height - FLOOR_PX);
  }

  /** Findings lie on top, then the smallest boxes. @param {Point} point */
  hit({ x, y }) {
    /** @param {Area | null} area */
    const holds = (area, slop = 0) =>
      area &&
      x >= area.x - slop &&
      x <= area.x + area.width + slop &&
      y >= area.y - slop &&
      y <= area.y + area.height + slop;
    const fault = this.faults.find((each) => {
      const area = this.#areaOf(each);
      return area && holds(visible(area));
    });
    const { boxes } = this.newest;
    return {
      fault,
      box: boxes.findLast((box) => holds(this.#areaOf(box))) ?? boxes.find((box) => holds(this.#areaOf(box), 2)),
    };
  }

  /** @param {number} address */
  #yOf(address) {
    return Math.round((1 - this.addresses.fraction(address)) * (this.surface.height - FLOOR_PX));
  }

  /**
   * The part of a rectangle that is in view, at least a pixel each way.
   * @param {Rectangle} rectangle
   * @returns {Area | null}
   */
  #areaOf({ left, right, bottom, top }) {
    const { addresses, surface } = this;
    const { span } = this.frame;
    if (right <= span.start || left >= span.end || top < addresses.start || bottom >= addresses.end) return null;
    const x = Math.max(Math.round(span.fraction(left) * surface.width), -2);
    const y = Math.max(this.#yOf(top), -2);
    const width = clamp(Math.round(span.fraction(right) * surface.width) - x, 1, surface.width + 2 - x);
    return { x, y, width, height: Math.max(Math.min(this.#yOf(bottom), surface.height - FLOOR_PX) - y, 1) };
  }

  /** @param {Pen} pen @param {number} width @param {number} height */
  #draw(pen, width, height) {
    const { frame, newest, whole } = this;
    drawGrid(pen, ticksOf(frame.span, width, frame.pool.axis), 0, height);
    this.#drawLevels(pen, width, height);
    // While a request is under way, the whole pool's picture fills in around what is known.
    if (!covers(newest.across, frame.span) || !covers(newest.up, this.addresses)) {
      pen.fillStyle = themed("line");
      for (const cell of whole.rest) this.#fill(pen, cell, false);
      for (const box of whole.boxes) this.#fill(pen, box, false);
      pen.fillStyle = themed("surface");
      this.#fill(
        pen,
        { left: newest.across.start, right: newest.across.end, bottom: newest.up.start, top: newest.up.end },
        false,
      );
    }
    pen.fillStyle = themed("line");
    for (const cell of newest.rest) this.#fill(pen, cell, false);
    this.#drawBoxes(pen);
    this.#drawDeclaredSize(pen, width);
    frame.drawCursor(pen, width, 0, height);
    for (const [box, thickness] of /** @type {const} */ ([
      [this.hovered, 1],
      [frame.selected, 2],
    ]))
      this.#outline(pen, box, thickness);
    this.#drawFaults(pen, width);
    const note = newest.omitted ? `${count(newest.omitted)} more in grey. Zoom in` : "";
    if (this.omitted.textContent !== note) this.omitted.textContent = note;
    this.feed.supply(() => this.#need());
  }

  /** @param {Pen} pen @param {Rectangle} rectangle @param {boolean} apart Whether to leave a gap to its neighbours. */
  #fill(pen, rectangle, apart) {
    const area = this.#areaOf(rectangle);
    if (area)
      pen.fillRect(area.x, area.y, area.width - +(apart && area.width > 3), area.height - +(apart && area.height > 3));
    return area;
  }

  /** @param {Pen} pen */
  #drawBoxes(pen) {
    /** @type {[string, Area][]} */
    const labels = [];
    Object.entries(this.newest.byColour).forEach(([colour, boxes]) => {
      pen.fillStyle = themed(colour);
      for (const box of boxes) {
        const area = this.#fill(pen, box, true);
        if (area && box.name && Math.max(area.width, area.height) >= 48 && Math.min(area.width, area.height) >= 12)
          labels.push([box.name, area]);
      }
    });
    pen.fillStyle = themed("on-hue");
    for (const [name, { x, y, width, height }] of labels) {
      if (width >= Math.min(height, 80)) writeFitted(pen, name, x + 4, y + Math.min((height - 1) / 2, 10), width - 8);
      else {
        pen.save();
        pen.rotate(-Math.PI / 2);
        writeFitted(pen, name, 5 - y - height, x + Math.min((width - 1) / 2, 10), height - 9);
        pen.restore();
      }
    }
  }

  /** @param {Pen} pen @param {number} width @param {number} height */
  #drawLevels(pen, width, height) {
    const { addresses } = this;
    const floor = height - FLOOR_PX;
    const bands = this.whole.bands
      ?.map(({ bottom, top, largest_bytes }) => {
        return {
          from: clamp(this.#yOf(top), -1, floor),
          to: clamp(this.#yOf(bottom), -1, floor),
          label: `≤ ${bytes(largest_bytes)}`,
        };
      })
      .filter(({ from, to }) => to - from >= 14);
    /** @type {Level[]} */
    const levels =
      bands?.map(({ from, to, label }) => ({ y: (from + to) / 2, label })) ??
      byteLevels(addresses.start, addresses.end, 0, floor);
    this.scale.show(levels);
    pen.fillStyle = themed(bands ? "line" : "grid");
    for (const y of bands?.flatMap(({ from, to }) => [from - 1, to - 1]) ?? levels.map((level) => level.y))
      pen.fillRect(0, y, width, 1);
  }

  /** @param {Pen} pen @param {number} width */
  #drawDeclaredSize(pen, width) {
    const size = this.frame.pool.declared_bytes;
    if (size === null || this.whole.bands || size < this.addresses.start || size > this.addresses.end) return;
    const [y, label] = [this.#yOf(size) - 1, `Declared size ${bytes(size)}`];
    pen.fillStyle = themed("muted");
    for (let x = 0; x < width; x += 8) pen.fillRect(x, y, 4, 1);
    pen.fillText(label, width - pen.measureText(label).width - 6, y - 7);
  }

  /** @param {Pen} pen @param {number} width */
  #drawFaults(pen, width) {
    for (const block of this.fault?.finding.blocks ?? []) {
      const { first_use: left, last_use, range } = block;
      this.#outline(pen, { left, right: last_use + 1, bottom: range.start ?? 0, top: range.end ?? 0 }, 2);
    }
    const inView = this.faults.flatMap((fault) => {
      const area = this.#areaOf(fault);
      return area ? { fault, area } : [];
    });
    drawFaults(pen, inView, this.fault, width);
  }

  /** @param {Pen} pen @param {Rectangle | null} rectangle @param {number} thickness */
  #outline(pen, rectangle, thickness) {
    const area = rectangle && this.#areaOf(rectangle);
    if (!area) return;
    pen.strokeStyle = themed("text");
    pen.lineWidth = thickness;
    const inset = (thickness % 2) / 2;
    pen.strokeRect(area.x - inset, area.y - inset, area.width, area.height);
  }

  #need() {
    const { frame, addresses, newest } = this;
    const { span } = frame;
    const finer =
      newest.across.end - newest.across.start > REFETCH_ZOOM * span.length ||
      newest.up.end - newest.up.start > REFETCH_ZOOM * addresses.length;
    if (covers(newest.across, span) && covers(newest.up, addresses) && !(finer && newest.omitted)) return null;
    const [across, up] = [withMargin(span), withMargin(addresses)];
    const window = { pool: frame.pool.id, start: across.start, end: across.end - 1, low: up.start, high: up.end };
    /** @param {AbortSignal} signal */
    const load = async (signal) => (this.newest = await fetchPlan(this.api, window, signal));
    return { load, stale: () => isStale(across, span) || isStale(up, addresses) };
  }
}
