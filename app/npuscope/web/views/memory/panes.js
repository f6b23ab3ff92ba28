/** What lies under the curve: the lifetimes, or the call stacks or segments at the cursor. */

import { fill, h } from "../../core/dom.js";
import { muted } from "../../ui/content.js";
import { segments } from "../../ui/controls.js";
import { Holders } from "./holders.js";
import { SegmentMap } from "./segment-map.js";

/** @import { Child } from "../../core/dom.js" */
/** @import { Frame } from "./frame.js" */
/** @import { Inspector } from "./inspector.js" */

const NAMES = /** @type {const} */ (["lifetimes", "stacks", "segments"]);

export class Panes {
  #caption = h("div", "contents");
  #body = h("div", "contents");
  /** @type {Holders | SegmentMap | null} */
  #current = null;
  /** @type {number | null} */
  #loadedAt = null;

  /**
   * @param {Context} context
   * @param {Frame} frame
   * @param {Inspector} inspector
   * @param {{ title: string, caption: Child, element: Child }} lifetimes
   */
  constructor(context, frame, inspector, lifetimes) {
    const { pool } = frame;
    this.frame = frame;
    this.map = new SegmentMap(context, frame, inspector);
    const panes = [
      { ...lifetimes, pane: null },
      {
        title: "Call stacks",
        caption: muted("What is live at the cursor. Click to zoom"),
        pane: new Holders(context, frame),
      },
      { title: "Segments", caption: muted("At the cursor, by address. A tick begins each segment"), pane: this.map },
    ].slice(0, pool.axis === "event" ? 3 : pool.axis === "time" ? 2 : 1);
    const names = NAMES.slice(0, panes.length);
    /** @param {(typeof NAMES)[number]} name */
    const show = (name) => {
      const { caption, pane } = panes[names.indexOf(name)];
      context.address.update({ show: name === NAMES[0] ? null : name });
      [this.#current, this.#loadedAt] = [pane, null];
      fill(this.#caption, caption);
      fill(this.#body, pane?.element ?? lifetimes.element);
      this.follow();
    };
    const chosen = context.address.choice("show", names);
    /** @type {[(typeof NAMES)[number], string][]} */
    const options = names.map((name, position) => [name, panes[position].title]);
    const title = panes.length > 1 ? segments("Chart", options, chosen, show) : h("h2", "", lifetimes.title);
    this.element = h("div", "contents", h("div", "caption", title, this.#caption), this.#body);
    show(chosen);
  }

  /** Keeps up with the cursor and the selection. */
  follow() {
    if (this.#current === this.map) this.map.surface.invalidate();
    if (this.#loadedAt === this.frame.cursor) return;
    this.#loadedAt = this.frame.cursor;
    this.#current?.load();
  }
}
