/** What the curve and the plan share: the axis across, the cursor on it, and the scale at the left. */

import { multiples } from "../../chart/axis.js";
import { Span } from "../../chart/span.js";
import { h } from "../../core/dom.js";
import { byteTick } from "../../core/format.js";
import { clamp } from "../../core/numbers.js";
import { themed } from "../../core/theme.js";
import { centreOf } from "./points.js";

/** @import { Pen } from "../../chart/surface.js" */
/** @typedef {{ y: number, label: string }} Level */

const LEVEL_PX = 30;

export class Frame {
  /** The point whose live buffers are listed. */
  cursor = 0;
  /** @type {Api<"PlacedLifetime"> | null} */
  selected = null;

  /** @param {Api<"Pool">} pool @param {Api<"FailedRequest">[]} failures Oldest first. */
  constructor(pool, failures) {
    this.pool = pool;
    this.failures = failures;
    this.span = new Span(pool.start, pool.end + 1, pool.axis === "time" ? 100 : 4);
  }

  /** @param {number} fraction Of the way across. */
  pointAt(fraction) {
    return clamp(Math.floor(this.span.at(fraction)), this.pool.start, this.pool.end);
  }

  /** @param {number} point @param {number} width */
  xOf(point, width) {
    return Math.round(this.span.fraction(centreOf(this.pool, point)) * width);
  }

  /** @param {Pen} pen @param {number} width @param {number} top @param {number} bottom */
  drawCursor(pen, width, top, bottom) {
    pen.fillStyle = themed("text");
    pen.fillRect(this.xOf(this.cursor, width), top, 1, bottom - top);
  }
}

/**
 * Round byte counts between two heights.
 * @param {number} low
 * @param {number} high
 * @param {number} top
 * @param {number} bottom
 */
export function byteLevels(low, high, top, bottom) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(((high - low) * LEVEL_PX) / Math.max(bottom - top, 1))));
  return multiples(low, high, step).map((size) => ({
    y: Math.round(bottom - ((size - low) / (high - low)) * (bottom - top)),
    label: byteTick(size, step),
  }));
}

/** The labels to the left of a chart. */
export class Scale {
  element = h("div", { class: "scale", "aria-hidden": "true" });
  #shown = "";

  /** @param {Level[]} levels */
  show(levels) {
    const shown = JSON.stringify(levels);
    if (shown === this.#shown) return;
    this.#shown = shown;
    this.element.replaceChildren(
      ...levels.map(({ y, label }) => h("span", { style: { top: `${Math.max(y, 7)}px` } }, label)),
    );
  }
}
