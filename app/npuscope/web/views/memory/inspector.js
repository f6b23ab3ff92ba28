/** The panel beside the charts, and the cursor and selection that it describes. */

import { fill, h } from "../../core/dom.js";
import { bytes, count, duration, percent, plural } from "../../core/format.js";
import { clamp } from "../../core/numbers.js";
import { muted, swatch } from "../../ui/content.js";
import { button, link, searchField, segments, spacer } from "../../ui/controls.js";
import { tableDownloads } from "../../ui/download.js";
import { Region } from "../../ui/states.js";
import { PagedTable } from "../../ui/table.js";
import { nodeAt } from "../graph/members.js";
import { chosenBuffer, chosenFinding } from "./chosen.js";
import { failedRequest } from "./failure.js";
import { colourOf, holderName } from "./kinds.js";
import { accountOf, composition, noBuffers } from "./live.js";
import { centreOf, pointName } from "./points.js";

/** @import { Fault } from "./faults.js" */
/** @import { Frame } from "./frame.js" */
/** @import { PlanChart } from "./plan.js" */

const SCOPES = /** @type {const} */ (["live", "all", "unfreed"]);

export class Inspector {
  #heading = h("header");

  /** @param {Context} context @param {Frame} frame @param {PlanChart} plan @param {() => unknown} redraw */
  constructor(context, frame, plan, redraw) {
    const { address, signal, api } = context;
    const { pool } = frame;
    this.context = context;
    this.frame = frame;
    this.plan = plan;
    this.redraw = redraw;
    this.summary = new Region(signal);
    this.chosen = new Region(signal);
    frame.cursor = clamp(address.integer("at") ?? frame.failures.at(-1)?.at ?? pool.peak_at ?? 0, pool.start, pool.end);
    this.buffers = this.#bufferTable();
    /** @param {Record<string, string>} changes */
    const refilter = (changes) => {
      address.update(changes);
      this.buffers.reload();
    };
    /** @type {[string, string][]} */
    const scopes = [
      ["live", "Live here"],
      ["all", "All"],
    ];
    if (pool.kind === "allocator") scopes.push(["unfreed", "Never freed"]);
    const filters = h(
      "div",
      "part row",
      segments("Which buffers", scopes, address.choice("list", SCOPES), (list) => refilter({ list })),
      searchField("Filter buffers", address.text("q"), (q) => refilter({ q })),
    );
    const downloads = tableDownloads((format) =>
      api.url("/memory/{pool}/lifetimes.{format}", { ...this.#filter(), sort: this.buffers.sort, format }),
    );
    const body = h(
      "div",
      "scrolls",
      this.summary.element,
      pool.lifetime_count > 0 && [filters, this.buffers.element, h("div", "part", downloads)],
    );
    this.panel = h(
      "aside",
      { class: "panel beside", "aria-label": "Live buffers" },
      this.#heading,
      body,
      this.chosen.element,
    );
    this.#summarise();
  }

  /** @param {number} point */
  moveCursor(point) {
    const { frame, context } = this;
    frame.cursor = clamp(point, frame.pool.start, frame.pool.end);
    const fraction = frame.span.fraction(centreOf(frame.pool, frame.cursor));
    if (fraction < 0 || fraction > 1) frame.span.pan(fraction - 0.5);
    context.address.update({ at: frame.cursor });
    this.redraw();
    this.#summarise();
    if (context.address.choice("list", SCOPES) === "live") this.buffers.reload();
  }

  toPeak = () => this.moveCursor(this.frame.pool.peak_at ?? 0);

  /** @param {number} lifetime */
  chooseBuffer(lifetime) {
    const { context, frame } = this;
    context.address.update({ buffer: lifetime, finding: null });
    this.chosen.show(async (signal) => {
      const buffer = await context.api.get(
        "/memory/{pool}/lifetimes/{lifetime}",
        { pool: frame.pool.id, lifetime },
        signal,
      );
      this.#mark(buffer, null);
      return chosenBuffer(context, frame.pool, buffer, this);
    });
  }

  /** @param {Fault} fault */
  chooseFault(fault) {
    this.context.address.update({ buffer: null, finding: fault.finding.id });
    this.#mark(null, fault);
    this.chosen.show(async () => chosenFinding(this.context, fault.finding, this));
  }

  clear = () => {
    this.context.address.update({ buffer: null, finding: null });
    this.#mark(null, null);
    this.chosen.clear();
    this.buffers.element.querySelector("[aria-current]")?.removeAttribute("aria-current");
  };

  zoom = () => {
    const { frame, plan } = this;
    const target = frame.selected ?? plan.fault;
    if (!target) return;
    const reach = Math.max(target.right - target.left, frame.pool.axis === "time" ? 1 : 6);
    frame.span.show(target.left - reach, target.right + reach);
    // A few shared bytes mean little without the blocks that share them.
    const sizes = plan.fault?.finding.blocks.map(({ range }) => (range.end ?? 0) - (range.start ?? 0));
    const margin = Math.max(3 * (target.top - target.bottom), sizes?.length ? 1.5 * Math.min(...sizes) : 0);
    plan.addresses.show(target.bottom - margin, target.top + margin);
  };

  /** @param {Api<"PlacedLifetime"> | null} buffer @param {Fault | null} fault */
  #mark(buffer, fault) {
    this.frame.selected = buffer;
    this.plan.fault = fault;
    this.redraw();
  }

  #filter() {
    const { address } = this.context;
    const scope = { live: { at: this.frame.cursor }, all: {}, unfreed: { open_ended: true } }[
      address.choice("list", SCOPES)
    ];
    return { pool: this.frame.pool.id, name: address.text("q"), ...scope };
  }

  #summarise() {
    const { api, to } = this.context;
    const { pool, cursor: at } = this.frame;
    const atPeak = at === pool.peak_at;
    const title = h("h2", "", atPeak ? `At the peak, ${pointName(pool, at)}` : `At ${pointName(pool, at)}`);
    fill(this.#heading, title, spacer(), !atPeak && pool.peak_at !== null && button("Go to peak", this.toPeak));
    this.summary.show(async (signal) => {
      const [live, node] = await Promise.all([
        api.get("/memory/{pool}/peak", { pool: pool.id, at }, signal),
        nodeAt(this.context, pool, at, signal),
      ]);
      const ofPeak =
        live.bytes !== null && !atPeak && live.peak_bytes
          ? `, ${percent(live.bytes / live.peak_bytes)} of the peak`
          : "";
      const reach = Math.ceil(this.frame.span.length / 100);
      const timeline =
        pool.axis === "time" &&
        link("Timeline", to("timeline", { window: [at - reach, at + reach], run: pool.run, device: pool.device_id }));
      const total = h(
        "p",
        "part row total",
        h("strong", "", bytes(live.bytes)),
        muted(`${pool.lifetime_count ? plural(live.total, "buffer") : "in use"}${ofPeak}`),
        spacer(),
        timeline,
      );
      const failure = this.frame.failures.findLast((each) => each.at === at);
      return [
        total,
        node,
        failure && failedRequest(this.context, failure),
        live.account ? accountOf(live.account) : composition(live),
      ];
    });
  }

  /** @returns {PagedTable<Api<"Lifetime">>} */
  #bufferTable() {
    const { api, signal, address } = this.context;
    const byKind = this.frame.pool.axis === "event";
    const write = this.frame.pool.axis === "time" ? duration : count;
    return new PagedTable(signal, {
      columns: [
        {
          title: "Buffer",
          kind: "name",
          sort: "name",
          cell: (row) => [
            swatch(row.pinned ? "pinned" : colourOf(row.name, byKind ? row.kind : null)),
            holderName(row.name ?? "Unnamed"),
          ],
        },
        { title: "Size", kind: "number", sort: "size_bytes", cell: (row) => bytes(row.size_bytes) },
        { title: "From", kind: "number", sort: "start", cell: (row) => muted(write(row.start)) },
        { title: "To", kind: "number", sort: "end", cell: (row) => muted(write(row.end)) },
      ],
      sort: address.text("sort") || "-size_bytes",
      onsort: (sort) => address.update({ sort }),
      load: (page, signal) => api.get("/memory/{pool}/lifetimes", { ...this.#filter(), ...page }, signal),
      onpick: (row) => this.chooseBuffer(row.id),
      picked: (row) => row.id === address.integer("buffer"),
      empty: noBuffers,
    });
  }
}
