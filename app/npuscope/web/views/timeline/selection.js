/** What is selected, a slice or a range: it is marked in the lanes, described in the panel and kept in the address. */

import { fill, h } from "../../core/dom.js";
import { duration, instant, plural } from "../../core/format.js";
import { muted } from "../../ui/content.js";
import { button, iconButton, spacer } from "../../ui/controls.js";
import { toast } from "../../ui/dialogs.js";
import { tableDownloads } from "../../ui/download.js";
import { Region } from "../../ui/states.js";
import { sliceSections } from "./details.js";
import { rangeQuery, rangeTable } from "./range.js";

/** @import { Child } from "../../core/dom.js" */
/** @import { SlicePlace } from "./hits.js" */
/** @import { Lanes, TimeRange } from "./lanes.js" */
/**
 * How far the view goes to show a new selection: not at all, just enough to keep it from under the panel, up or down
 * to the other end of its arrow too, also along the time axis, or right up to it.
 * @typedef {"stay" | "keep" | "scroll" | "reveal" | "zoom"} Move
 */

const MOST_ARROWS = 100;
const SMALLEST_SHARE_IN_VIEW = 0.002;
const INSTANT_NS = 200;

export class Selection {
  /** @type {Api<"SliceDetails"> | null} */
  #slice = null;
  #heading = h("header");

  /** @param {Context} context @param {Lanes} lanes */
  constructor(context, lanes) {
    this.context = context;
    this.lanes = lanes;
    this.body = new Region(context.signal, "scrolls");
    this.panel = h(
      "section",
      { class: "panel below", "aria-label": "Selection", hidden: true },
      this.#heading,
      this.body.element,
    );
  }

  /** Selects what the address names. @param {boolean} windowGiven */
  restore(windowGiven) {
    const { address } = this.context;
    const [slice, task, [start, end]] = [address.integer("slice"), address.integer("task"), address.integers("range")];
    const move = windowGiven ? (address.params.has("y") ? "stay" : "scroll") : "zoom";
    if (slice !== null) this.slice(slice, move);
    else if (task !== null)
      this.context.api.get("/tasks/{task}", { task }).then((found) => this.slice(found.slice, "zoom"), toast);
    else if (end > start) {
      const tracks = address.integers("lanes").filter((id) => this.lanes.layout.tracks.has(id));
      this.range({ start, end, tracks });
      if (!windowGiven) this.lanes.span.frame(start, end, 0.15);
    }
  }

  clear() {
    this.#mark(null, null);
    this.body.clear();
    this.panel.hidden = true;
  }

  /** @param {number} id @param {Move} move */
  slice(id, move) {
    const { api, address, to } = this.context;
    address.update({ slice: id, task: null, range: null, lanes: null });
    if (this.panel.hidden) this.#title("Slice");
    return this.body.show(async (signal) => {
      const slice = await api.get("/slices/{slice}", { slice: id }, signal);
      const task = slice.task === null ? null : await api.get("/tasks/{task}", { task: slice.task }, signal);
      this.#mark(slice, null);
      if (move !== "stay") this.#show(slice, move);
      const launch = task?.host_calls[0];
      const node = task?.node;
      this.#title(
        slice.name,
        spacer(),
        launch && button("Go to launch", () => this.follow(launch.id)),
        node && h("a", { class: "button", href: to("graph", { graph: node.graph, node: node.node }) }, "Graph node"),
        button("Zoom to", () => this.zoom()),
      );
      this.body.element.scrollTop = 0;
      return sliceSections(slice, task, this.lanes.layout, this.follow);
    });
  }

  /** @param {number} id */
  follow = (id) => this.slice(id, "reveal");

  /** @param {TimeRange} range */
  range(range) {
    const { api } = this.context;
    this.#mark(null, range);
    const lanes = range.tracks.length ? plural(range.tracks.length, "lane") : "all lanes";
    this.#title(
      `${duration(range.end - range.start)} selected`,
      muted(`${instant(range.start)} to ${instant(range.end)}, on ${lanes}`),
      spacer(),
      tableDownloads((format) => api.url("/range.{format}", { ...rangeQuery(range), format })),
      button("Zoom to", () => this.zoom()),
    );
    this.body.show(async (signal) => rangeTable(api, range, this.follow, signal));
  }

  zoom() {
    const { span, selected, range } = this.lanes;
    if (selected) this.#show(selected, "zoom");
    else if (range) span.frame(range.start, range.end, 0.15);
  }

  /** Follows the selected slice's first arrow. @param {"incoming" | "outgoing"} direction */
  followArrow(direction) {
    const arrow = this.#slice?.[direction][0];
    if (arrow) this.follow(arrow.slice.id);
  }

  /** Moves along the selected slice's row, whose ids are consecutive. @param {-1 | 1} step */
  async moveAlong(step) {
    const [{ api, counts }, from] = [this.context, this.#slice];
    if (!from || from.id + step < 0 || from.id + step >= counts.slices) return;
    const next = await api.get("/slices/{slice}", { slice: from.id + step }).catch(toast);
    if (next?.track === from.track && next.depth === from.depth) this.follow(next.id);
  }

  /** @param {string} name @param {...Child} rest */
  #title(name, ...rest) {
    const close = iconButton("close", "Clear the selection (Esc)", () => this.clear());
    fill(this.#heading, h("h2", { title: name }, name), ...(rest.length ? rest : [spacer()]), close);
    this.panel.hidden = false;
  }

  /** @param {Api<"SliceDetails"> | null} slice @param {TimeRange | null} range */
  #mark(slice, range) {
    const { lanes } = this;
    this.#slice = lanes.selected = slice;
    lanes.range = range;
    lanes.arrows = [];
    if (slice) {
      for (const arrow of slice.incoming.slice(0, MOST_ARROWS)) lanes.arrows.push([arrow.slice, slice]);
      for (const arrow of slice.outgoing.slice(0, MOST_ARROWS)) lanes.arrows.push([slice, arrow.slice]);
    }
    lanes.redraw();
    this.context.address.update({
      slice: slice?.id,
      task: null,
      range: range && [range.start, range.end],
      lanes: range?.tracks,
    });
  }

  /** @param {SlicePlace} slice @param {Move} move */
  #show(slice, move) {
    const { span, arrows } = this.lanes;
    const [start, end] = [slice.start_ns, slice.start_ns + Math.max(slice.duration_ns, INSTANT_NS)];
    this.lanes.reveal(move === "keep" ? [slice] : [...(arrows[0] ?? []), slice]);
    if (move === "keep" || move === "scroll") return;
    if (move === "zoom") span.frame(start, end, 2);
    else if (end - start < span.length * SMALLEST_SHARE_IN_VIEW) span.frame(start, end, 25);
    else if (end < span.start || start > span.end) span.pan(span.fraction(start) - 0.4);
  }
}
