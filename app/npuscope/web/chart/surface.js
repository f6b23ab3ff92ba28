/** A canvas that follows its element's size and the theme, and is drawn at most once a frame. */

import { h } from "../core/dom.js";
import { themed } from "../core/theme.js";

/** @typedef {CanvasRenderingContext2D} Pen */

const AVERAGE_LETTER_PX = 5.9;

export class Surface {
  width = 0;
  height = 0;
  #requested = false;

  /**
   * @param {string} label What a screen reader says instead.
   * @param {(pen: Pen, width: number, height: number) => void} draw In CSS pixels.
   * @param {AbortSignal} signal
   */
  constructor(label, draw, signal) {
    this.canvas = h("canvas", { role: "img", "aria-label": label });
    this.element = h("div", "surface", this.canvas);
    this.pen = /** @type {Pen} */ (this.canvas.getContext("2d", { alpha: false }));
    this.draw = draw;
    this.signal = signal;
    const observer = new ResizeObserver(([{ contentRect }]) => {
      this.width = contentRect.width;
      this.height = contentRect.height;
      this.#paint();
    });
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
    addEventListener("themechange", this.invalidate, { signal });
  }

  invalidate = () => {
    if (this.#requested) return;
    this.#requested = true;
    requestAnimationFrame(() => {
      this.#requested = false;
      this.#paint();
    });
  };

  /** @param {MouseEvent} event */
  locate(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  #paint() {
    const { canvas, pen, width, height } = this;
    if (width < 1 || height < 1 || this.signal.aborted) return;
    const [across, down] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
    if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
    pen.setTransform(across / width, 0, 0, down / height, 0, 0);
    pen.font = `11px ${themed("sans")}`;
    pen.textBaseline = "middle";
    pen.fillStyle = themed("surface");
    pen.fillRect(0, 0, width, height);
    this.draw(pen, width, height);
  }
}

/**
 * Writes as much of a name as fits. A path loses its first parts.
 * @param {Pen} pen
 * @param {string} name
 * @param {number} x
 * @param {number} y
 * @param {number} room
 */
export function writeFitted(pen, name, x, y, room) {
  const letters = Math.floor(room / AVERAGE_LETTER_PX);
  if (name.length > letters) {
    const slash = name.indexOf("/", name.length - letters - 1);
    name = name.slice((slash < 0 ? name.lastIndexOf("/") : slash) + 1) || name;
  }
  pen.fillText(name.length > letters ? `${name.slice(0, letters - 1)}…` : name, x, y, room);
}

/**
 * A label on a coloured ground, centred on `x` but kept within the canvas.
 * @param {Pen} pen
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {number} width
 * @param {string} colour
 */
export function writeTag(pen, text, x, y, width, colour) {
  const length = pen.measureText(text).width + 12;
  const left = Math.max(0, Math.min(x - length / 2, width - length));
  pen.fillStyle = themed(colour);
  pen.beginPath();
  pen.roundRect(left, y - 9, length, 18, 4);
  pen.fill();
  pen.fillStyle = themed("surface");
  pen.fillText(text, left + 6, y + 0.5);
}
