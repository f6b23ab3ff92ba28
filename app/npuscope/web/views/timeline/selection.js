/** What is selected, a slice or a range: it is marked in the lanes, described in the panel and kept in the address. */

import { fill, h } from "../../core/dom.js";
import { duration, instant, plural } from "../../core/format.js";
import { clamp } from "../../core/numbers.js";
import { accumulated } from "../../core/tasks.js";
import { muted } from "../../ui/content.js";
import { button, iconButton, spacer } from "../../ui/controls.js";
import { toast } from "../../ui/dialogs.js";
import { tableDownloads } from "../../ui/download.js";
import { Region } from "../../ui/states.js";
import { sliceSections } from "./details.js";
import { counterStatistics, rangeQuery, sliceStatistics } from "./range.js";

/** @import { Child } from "../../core/dom.js" */
/** @import { SlicePlace } from "./hits.js" */
/** @import { Lanes, TimeRange } from "./lanes.js" */
/**
 * How far the view goes to show a new selection: just enough to keep it from under the panel, up or down to the
 * other end of its arrow too, also along the time axis, or right up to it.
 * @typedef {"keep" | "scroll" | "reveal" | "zoom"} Move
 */

const MOST_ARROWS = 100;
const SMALLEST_SHARE_IN_VIEW = 0.002;
const INSTANT_NS = 200;
const RANGE_MARGIN = 0.15;

export class Selection {
  /** @type {Api<"SliceDetails"> | null} */
  #slice = null;
  /** @type {Api<"Slice"> | undefined} */
  #caller;
  #heading = h("header");
  /** Ends when the slice that was chosen last is selected. */
  loaded = Promise.resolve();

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

  /** Selects what the address names, and shows it in a window of any height. @param {boolean} windowGiven */
  async restore(windowGiven) {
    const [{ api, address }, { layout, span }] = [this.context, this.lanes];
    const [slice, task, [start, end]] = [address.integer("slice"), address.integer("task"), address.integers("range")];
    const tracks = address.integers("lanes").filter((id) => layout.tracks.has(id));
    const range = end > start ? { start, end, tracks } : null;
    if (range && !windowGiven) {
      for (const track of tracks) layout.open(track);
      span.frame(start, end, RANGE_MARGIN);
    }
    const move = windowGiven || range ? (address.params.has("y") ? "keep" : "scroll") : "zoom";
    if (slice !== null) this.slice(slice, move, range);
    else if (task !== null) this.slice((await api.get("/tasks/{task}", { task })).slice, move, range);
    else if (range) this.range(range);
  }

  clear() {
    this.#mark(null, null);
    this.body.clear();
    this.panel.hidden = true;
  }

  /**
   * @param {number} id @param {Move} move
   * @param {TimeRange | null} range Is marked too, such as the gap that the slice ends.
   */
  slice(id, move, range = null) {
    const { api, address, to } = this.context;
    address.update({ slice: id, task: null, range: null, lanes: null });
    if (this.panel.hidden) this.#title("Slice");
    this.loaded = this.body.show(async (signal) => {
      const slice = await api.get("/slices/{slice}", { slice: id }, signal);
      const task = slice.task === null ? null : await api.get("/tasks/{task}", { task: slice.task }, signal);
      const callers = task ?? (await api.get("/slices/{slice}/callers", { slice: id }, signal));
      this.#mark(slice, range);
      this.#caller = callers.host_calls[0];
      this.#show(slice, move);
      const [launch, { operator }, node] = [task?.host_calls[0], callers, task?.node];
      this.#title(
        slice.name,
        spacer(),
        launch && button("Go to launch", () => this.follow(launch.id)),
        operator && button("Go to operator", () => this.follow(operator.id)),
        node && h("a", { class: "button", href: to("graph", { graph: node.graph, node: node.node }) }, "Graph node"),
        button("Zoom to", () => this.zoom()),
      );
      this.body.element.scrollTop = 0;
      return sliceSections(slice, task, callers, this.lanes.layout, this.follow);
    });
    return this.loaded;
  }

  /** @param {number} id */
  follow = (id) => this.slice(id, "reveal");

  /** @param {TimeRange} range */
  range(range) {
    const { api } = this.context;
    this.#mark(null, range);
    this.lanes.revealRange(range);
    const counters = range.tracks.filter((id) => this.lanes.layout.tracks.get(id)?.kind === "counter");
    const onlyCounters = counters.length > 0 && counters.length === range.tracks.length;
    const lanes = range.tracks.length ? plural(range.tracks.length, "lane") : "all lanes";
    this.#title(
      `${duration(range.end - range.start)} selected`,
      muted(`${instant(range.start)} to ${instant(range.end)}, on ${lanes}`),
      spacer(),
      !onlyCounters && tableDownloads((format) => api.url("/range.{format}", { ...rangeQuery(range), format })),
      button("Zoom to", () => this.zoom()),
    );
    this.body.show(async (signal) => [
      !onlyCounters && sliceStatistics(api, range, this.follow, signal),
      counters.length > 0 && (await counterStatistics(api, range, counters, this.lanes.layout, signal)),
    ]);
  }

  zoom() {
    const { span, selected, range } = this.lanes;
    if (selected) this.#show(selected, "zoom");
    else if (range) span.frame(range.start, range.end, RANGE_MARGIN);
  }

  /**
   * Follows the selected slice's first arrow. Where none comes in, back means to its caller.
   * @param {"incoming" | "outgoing"} direction
   */
  followArrow(direction) {
    const next = this.#slice?.[direction][0]?.slice ?? (direction === "incoming" && this.#slice && this.#caller);
    if (next) this.follow(next.id);
  }

  /** Moves along the selected slice's row, whose ids are consecutive, but not past its end. */
  moveAlong = accumulated(async (steps) => {
    await this.loaded;
    const [{ api, counts }, from] = [this.context, this.#slice];
    if (!from) return;
    // If the target lies past the row's end, that end is found by bisection.
    let id = clamp(from.id + steps, 0, counts.slices - 1);
    let [inside, outside] = [from.id, id + Math.sign(steps)];
    for (; Math.abs(outside - inside) > 1; id = Math.floor((inside + outside) / 2)) {
      const next = await api.get("/slices/{slice}", { slice: id }).catch(toast);
      if (!next || this.#slice !== from) return;
      if (next.track === from.track && next.depth === from.depth) inside = id;
      else outside = id;
    }
    if (inside !== from.id) await this.follow(inside);
  });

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
