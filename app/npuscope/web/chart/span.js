/** The visible part of an axis. */

import { clamp } from "../core/numbers.js";

/** @import { Address } from "../core/address.js" */

export class Span {
  /** @type {(() => unknown)[]} */
  listeners = [];

  /** @param {number} min @param {number} max @param {number} shortest How far one can zoom in. */
  constructor(min, max, shortest) {
    this.min = this.start = min;
    this.max = this.end = Math.max(max, min + 1);
    this.shortest = Math.min(shortest, this.length);
  }

  get length() {
    return this.end - this.start;
  }

  get isWhole() {
    return this.length >= this.max - this.min;
  }

  /** The value at a fraction of the way across. @param {number} fraction */
  at(fraction) {
    return this.start + fraction * this.length;
  }

  /** @param {number} value */
  fraction(value) {
    return (value - this.start) / this.length;
  }

  /** @param {number} start @param {number} end */
  show(start, end) {
    const length = clamp(end - start, this.shortest, this.max - this.min);
    this.start = clamp((start + end - length) / 2, this.min, this.max - length);
    this.end = this.start + length;
    for (const listener of this.listeners) listener();
  }

  fit() {
    this.show(this.min, this.max);
  }

  /**
   * Scales the length, and keeps the value at `fraction` where it is.
   * @param {number} factor
   * @param {number} fraction
   */
  zoom(factor, fraction) {
    const length = clamp(this.length * factor, this.shortest, this.max - this.min);
    const start = this.at(fraction) - fraction * length;
    this.show(start, start + length);
  }

  /** @param {number} fraction Of the visible length. */
  pan(fraction) {
    this.show(this.at(fraction), this.at(1 + fraction));
  }

  /**
   * Shows a range with `margin` times its length to either side.
   * @param {number} start
   * @param {number} end
   */
  frame(start, end, margin = 1) {
    this.show(start - (end - start) * margin, end + (end - start) * margin);
  }

  /**
   * Starts from the address and keeps it up to date. Returns whether the address held a window.
   * @param {Address} address @param {string} name
   */
  keepIn(address, name) {
    const [start, end] = address.integers(name);
    const given = end > start;
    if (given) this.show(start, end);
    this.listeners.push(() => address.update({ [name]: [Math.round(this.start), Math.round(this.end)] }));
    return given;
  }
}
