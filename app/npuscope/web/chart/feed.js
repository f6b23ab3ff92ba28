/** Keeps a chart supplied while its window moves: one request at a time, dropped as soon as it is of no use. */

import { fill, h } from "../core/dom.js";
import { isOutage } from "../core/retry.js";
import { Latest, messageOf } from "../core/tasks.js";
import { textButton } from "../ui/controls.js";

/** @import { Span } from "./span.js" */
/** @typedef {{ start: number, end: number }} Range */

/** A request takes in this much of a window to either side, so that a pan has something to show at once. */
const MARGIN = 0.4;
const STALE_ZOOM = 24;
const REST_MS = 1500;

/** The whole numbers around a span. @param {Span} span @returns {Range} */
export function withMargin(span) {
  return {
    start: Math.floor(Math.max(span.min, span.at(-MARGIN))),
    end: Math.ceil(Math.min(span.max, span.at(1 + MARGIN))),
  };
}

/** @param {Range} range @param {Span} span */
export function covers(range, span) {
  const slack = span.length * 1e-6;
  return range.start <= span.start + slack && range.end >= span.end - slack;
}

/** @param {Range} range @param {Span} span */
export function isStale(range, span) {
  const ratio = (range.end - range.start) / span.length;
  return range.end < span.start || range.start > span.end || ratio > STALE_ZOOM || ratio < 1 / STALE_ZOOM;
}

export class Feed {
  /** Says that a request is slow, or why it failed. */
  element = h("div", { class: "feed", role: "status", "aria-busy": "true" });
  /** @type {(() => boolean) | null} Whether the request under way has become stale. */
  #pending = null;
  /** The timer of the pause after a failure. */
  #resting = 0;
  #missedFrame = false;

  /** @param {AbortSignal} signal @param {() => unknown} redraw */
  constructor(signal, redraw) {
    this.latest = new Latest(signal);
    this.redraw = redraw;
  }

  /**
   * Called on every frame.
   * @param {() => { load: (signal: AbortSignal) => Promise<unknown>, stale: () => boolean } | null} need
   *   The request that the frame lacks, if any.
   */
  supply(need) {
    this.#missedFrame = this.#resting !== 0;
    if (this.#resting || (this.#pending && !this.#pending())) return;
    const wanted = need();
    this.#pending = wanted?.stale ?? null;
    if (this.element.ariaBusy !== String(!!wanted)) this.element.ariaBusy = String(!!wanted);
    if (!wanted) {
      if (this.element.hasChildNodes()) fill(this.element);
      return this.latest.cancel();
    }
    const signal = this.latest.next();
    wanted.load(signal).then(
      () => {
        if (signal.aborted) return;
        this.#pending = null;
        fill(this.element);
        this.redraw();
      },
      (error) => signal.aborted || this.#fail(error),
    );
  }

  /** After a pause it tries again: by itself in an outage, or else once the chart is used. @param {unknown} error */
  #fail(error) {
    const wake = (redraw = true) => {
      clearTimeout(this.#resting);
      this.#resting = 0;
      if (redraw) this.redraw();
    };
    this.#pending = null;
    this.#resting = setTimeout(() => wake(isOutage(error) || this.#missedFrame), REST_MS);
    this.#missedFrame = false;
    this.element.ariaBusy = "false";
    fill(
      this.element,
      h(
        "p",
        "",
        messageOf(error),
        " ",
        textButton("Try again", () => wake()),
      ),
    );
  }
}
