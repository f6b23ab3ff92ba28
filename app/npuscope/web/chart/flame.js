/** A flame graph: a tree whose frames are as wide as their values, with the root on top. Any unit will do. */

import { h } from "../core/dom.js";
import { percent } from "../core/format.js";
import { hueOf, themed } from "../core/theme.js";
import { Surface, writeFitted } from "./surface.js";
import { Tooltip } from "./tooltip.js";

/** @import { Child } from "../core/dom.js" */
/** @import { Pen } from "./surface.js" */
/**
 * @typedef {object} Frame
 * @property {number} id
 * @property {number | null} parent
 * @property {string} name
 * @property {number} value With its children's.
 * @property {number | null} [matched] The part of `value` that a search found, also in frames that are not given.
 */
/** @typedef {{ frame: Frame, depth: number, left: number, size: number }} Box Left and size are fractions. */

const ROW_PX = 19;
const MOST_ROWS = 400;
const LEAST_LABEL_PX = 26;

/**
 * Merges stacks into frames, with the wider of two siblings first.
 * @param {{ names: string[], value: number }[]} stacks The names are outermost first.
 * @returns {Frame[]}
 */
export function framesOf(stacks, root = "All") {
  /** @type {Frame[]} */
  const frames = [{ id: 0, parent: null, name: root, value: 0 }];
  /** @type {Map<string, Frame>} */
  const known = new Map();
  for (const { names, value } of stacks) {
    let frame = frames[0];
    frame.value += value;
    for (const name of names) {
      const key = `${frame.id} ${name}`;
      frame = known.get(key) ?? { id: frames.length, parent: frame.id, name, value: 0 };
      if (!known.has(key)) frames.push(frame);
      known.set(key, frame);
      frame.value += value;
    }
  }
  return frames.sort((a, b) => b.value - a.value || a.id - b.id);
}

export class FlameGraph {
  /** @type {Frame[]} */
  #frames = [];
  /** @type {Box[]} */
  #boxes = [];
  #zoomed = 0;
  #wanted = "";
  /** @type {Box | undefined} */
  #hovered;

  /**
   * @param {object} options
   * @param {AbortSignal} options.signal
   * @param {string} options.label
   * @param {(value: number) => string} options.write
   * @param {(frame: Frame) => unknown} [options.onzoom] Called after the user zoomed to a frame.
   * @param {(frame: Frame) => Child[]} [options.describe] More lines for the tooltip.
   */
  constructor({ signal, label, write, onzoom, describe }) {
    this.onzoom = onzoom;
    this.surface = new Surface(label, (pen, width) => this.#draw(pen, width), signal);
    const tooltip = new Tooltip();
    const { canvas } = this.surface;
    this.element = h("div", "flame", this.surface.element, tooltip.element);
    canvas.tabIndex = 0;
    canvas.addEventListener("pointermove", (event) => {
      this.#hover(this.#boxAt(event));
      const frame = this.#hovered?.frame;
      const amount = frame && `${write(frame.value)} · ${percent(frame.value / this.#frames[0].value)} of all`;
      tooltip.show(event, frame ? [frame.name, amount, ...(describe?.(frame) ?? [])] : null);
    });
    canvas.addEventListener("pointerleave", () => {
      tooltip.hide();
      this.#hover(undefined);
    });
    canvas.addEventListener("click", (event) => this.#zoom(this.#boxAt(event)?.frame));
    canvas.addEventListener("keydown", (event) => this.#press(event));
  }

  /**
   * @param {Frame[]} frames One root, and parents before their children. Siblings are drawn in this order.
   * @param {number} [zoomed] The id of the frame that fills the width.
   */
  show(frames, zoomed) {
    this.#frames = frames;
    this.#zoomed = frames.some(({ id }) => id === zoomed) ? Number(zoomed) : frames[0]?.id;
    const byId = new Map(frames.map((frame) => [frame.id, frame]));
    /** @type {Frame[]} */
    const path = [];
    for (let frame = byId.get(this.#zoomed); frame; frame = byId.get(frame.parent ?? -1)) path.unshift(frame);
    this.#boxes = path.map((frame, depth) => ({ frame, depth, left: 0, size: 1 }));
    const whole = path.at(-1)?.value || 1;
    const free = new Map([[this.#zoomed, { depth: path.length, left: 0 }]]);
    for (const frame of frames) {
      const place = free.get(frame.parent ?? -1);
      if (!place) continue;
      const size = frame.value / whole;
      this.#boxes.push({ frame, ...place, size });
      free.set(frame.id, { depth: place.depth + 1, left: place.left });
      place.left += size;
    }
    // A canvas has a greatest height. Zooming in drops the top rows of a deeper tree.
    const dropped = Math.max(0, path.length - MOST_ROWS / 2);
    for (const box of this.#boxes) box.depth -= box.depth && dropped;
    this.#boxes = this.#boxes.filter(({ depth }, at) => (depth > 0 || !at) && depth < MOST_ROWS);
    const rows = this.#boxes.reduce((most, { depth }) => Math.max(most, depth + 1), 1);
    this.element.style.height = `${rows * ROW_PX}px`;
    this.#hover(undefined);
  }

  /** Dims the frames whose names lack the text, in any letter case. @param {string} text */
  search(text) {
    this.#wanted = text.toLowerCase();
    this.surface.invalidate();
  }

  /** How far down the zoomed frame is drawn, in pixels. */
  get zoomedTop() {
    return (this.#boxes.find(({ frame }) => frame.id === this.#zoomed)?.depth ?? 0) * ROW_PX;
  }

  /** @param {Box | undefined} box */
  #hover(box) {
    this.#hovered = box;
    this.surface.canvas.style.cursor = box ? "pointer" : "";
    this.surface.invalidate();
  }

  /** @param {Frame | undefined} frame */
  #zoom(frame) {
    if (!frame) return;
    this.show(this.#frames, frame.id);
    this.onzoom?.(frame);
  }

  /** Up and down zoom out and in, left and right go to a sibling, and Escape shows all. @param {KeyboardEvent} event */
  #press(event) {
    const own = this.#frames.find(({ id }) => id === this.#zoomed);
    if (!own) return;
    const siblings = this.#frames.filter(({ parent }) => parent === own.parent);
    const next = {
      ArrowUp: this.#frames.find(({ id }) => id === own.parent),
      ArrowDown: this.#frames.find(({ parent }) => parent === own.id),
      ArrowLeft: siblings[siblings.indexOf(own) - 1],
      ArrowRight: siblings[siblings.indexOf(own) + 1],
      Escape: this.#frames[0],
    }[event.key];
    if (next) event.preventDefault();
    this.#zoom(next);
  }

  /** @param {MouseEvent} event */
  #boxAt(event) {
    const { x, y } = this.surface.locate(event);
    const [across, row] = [x / this.surface.width, Math.floor(y / ROW_PX)];
    return this.#boxes.find(({ depth, left, size }) => depth === row && left <= across && across < left + size);
  }

  /** @param {Pen} pen @param {number} width */
  #draw(pen, width) {
    const zoomedTop = this.zoomedTop;
    for (const box of this.#boxes) {
      const { name, value, matched } = box.frame;
      const [x, y, room] = [box.left * width, box.depth * ROW_PX, box.size * width];
      if (room < 0.5) continue;
      const isMatch = this.#wanted !== "" && name.toLowerCase().includes(this.#wanted);
      const isDim = this.#wanted ? !isMatch : y < zoomedTop;
      pen.fillStyle = themed(isDim ? "grid" : `hue-${hueOf(name)}`);
      pen.fillRect(x, y, room > 2 ? room - 1 : room, ROW_PX - 1);
      if (isDim && matched) {
        pen.fillStyle = themed("accent");
        pen.fillRect(x, y + ROW_PX - 3, Math.max(1, (room * matched) / value - 1), 2);
      }
      if (box === this.#hovered) {
        pen.strokeStyle = themed("text");
        pen.strokeRect(x + 0.5, y + 0.5, Math.max(room - 2, 1), ROW_PX - 2);
      }
      pen.fillStyle = themed(isDim ? "muted" : "on-hue");
      if (room >= LEAST_LABEL_PX) writeFitted(pen, name, x + 4, y + ROW_PX / 2, room - 8);
    }
  }
}
