/** Flame: the merged call tree by device or host time, and its functions from the bottom up. */

import { FlameGraph } from "../../chart/flame.js";
import { fill, h } from "../../core/dom.js";
import { count, duration, percent, plural } from "../../core/format.js";
import { muted, pathName } from "../../ui/content.js";
import { link, searchField, segments, spacer, textButton, toolbar } from "../../ui/controls.js";
import { tableDownloads } from "../../ui/download.js";
import { empty, Region } from "../../ui/states.js";
import { PagedTable } from "../../ui/table.js";
import { explainedEmpty } from "../notes.js";
import { scopeChoosers } from "../scope.js";

/** @import { Changes } from "../../core/address.js" */
/** @import { Column } from "../../ui/table.js" */

const ROWS_ABOVE_ZOOM_PX = 57;
const NOTHING = {
  device: "No kernel passes these filters. Try the host's time.",
  host: "No host thread was recorded. Profile with ProfilerActivity.CPU, and with_stack=True for Python frames.",
};

/** The timeline opens on the longest slice, and its search steps through the others. @param {Context} context */
function timelineLink({ to }, /** @type {{ name: string, slice: number | null }} */ { name, slice }, label = "") {
  return slice !== null && link(label, to("timeline", { slice, q: name.replace(/>$/, "").slice(0, 300) }));
}

/** @param {Context} context @param {() => number} whole @param {boolean} onDevice @returns {Column<Api<"Function">>[]} */
function columns(context, whole, onDevice) {
  return [
    { title: "Function", kind: "name", sort: "name", cell: (row) => row.name },
    { title: "Self", sort: "self_ns", cell: (row) => duration(row.self_ns), bar: (row) => row.self_ns },
    { title: "Total", kind: "number", sort: "total_ns", cell: (row) => duration(row.total_ns) },
    { title: "Share", kind: "number", cell: (row) => percent((row.total_ns ?? 0) / whole()) },
    { title: onDevice ? "Kernels" : "Calls", kind: "number", sort: "count", cell: (row) => count(row.count) },
    { title: "", cell: (row) => timelineLink(context, row, "Timeline") },
  ];
}

/** @param {Context} context */
export async function view(context) {
  const { api, address, counts, signal } = context;
  if (!counts.slices) return explainedEmpty(context, "No calls", "Upload a profiler's capture.", /^no-host-calls$/);
  const weights = counts.tasks ? /** @type {const} */ (["device", "host"]) : /** @type {const} */ (["host"]);
  const filter = () => ({
    by: address.choice("by", weights),
    run: address.integer("run"),
    step: address.integer("step"),
    frame: address.integer("frame") ?? 0,
    q: address.text("q"),
  });
  /** @type {Map<number, Api<"Frame">>} */
  let frames = new Map();
  const [chosen, summary, region] = [h("div", "row chosen-frame"), muted(""), new Region(signal, "scrolls")];
  const graph = new FlameGraph({
    signal,
    label: "Flame graph",
    write: duration,
    onzoom: ({ id }) => change({ frame: id || null }),
    describe: ({ id }) => {
      const { self_ns, count: calls = 0 } = frames.get(id) ?? {};
      return [self_ns ? `Self ${duration(self_ns)}` : null, plural(calls, filter().by === "host" ? "call" : "kernel")];
    },
  });

  /** @param {AbortSignal} signal */
  const load = async (signal) => {
    const { by, frame, q } = filter();
    const flame = await api.get("/flame", { ...filter(), width: Math.min(Math.max(innerWidth, 1), 10_000) }, signal);
    frames = new Map(flame.frames.map((one) => [one.id, one]));
    const own = frames.get(frame) ?? flame.frames[0];
    graph.show(
      flame.frames.map((one) => ({
        ...one,
        name: one.name.replace(/^nn\.Module: /, ""),
        value: one.total_ns ?? 0,
        matched: one.matched_ns,
      })),
      frame,
    );
    graph.search(q);
    const found = q && ` · ${duration(own.matched_ns)} matches`;
    fill(summary, duration(own.total_ns), frame > 0 && ` of ${duration(flame.total_ns)}`, found);
    fill(
      chosen,
      h("h2", { title: own.name }, frame ? pathName(own.name) : "From the bottom up"),
      timelineLink(context, own, "Show on the timeline"),
      frame > 0 && textButton("Zoom out", () => change({ frame: null })),
    );
    return flame.total_ns ? graph.element : empty("Nothing to draw", NOTHING[by]);
  };
  const draw = async () => {
    const hadFocus = document.activeElement === graph.surface.canvas;
    await region.show(load);
    region.element.scrollTop = graph.zoomedTop - ROWS_ABOVE_ZOOM_PX;
    if (hadFocus) graph.surface.canvas.focus({ preventScroll: true });
  };
  let drawn = draw();
  /** @type {PagedTable<Api<"Function">>} */
  const list = new PagedTable(signal, {
    columns: () => columns(context, () => frames.get(filter().frame)?.total_ns || 1, filter().by === "device"),
    sort: address.text("sort") || "-self_ns",
    onsort: (sort) => address.update({ sort }),
    load: async (page, signal) =>
      (await Promise.all([api.get("/functions", { ...filter(), ...page }, signal), drawn]))[0],
    empty: () => empty("No function to list"),
  });
  /** @param {Changes} changes */
  function change(changes) {
    address.update(changes);
    drawn = draw();
    list.reload();
  }
  const controls = toolbar(
    segments(
      "Weight",
      weights.map((by) => [by, by === "host" ? "Host time" : "Device time"]),
      filter().by,
      (by) => change({ by, frame: null }),
    ),
    searchField("Search frames", address.text("q"), (q) => change({ q })),
    await scopeChoosers(context, change),
    spacer(),
    summary,
  );
  const downloads = tableDownloads((format) =>
    api.url("/functions.{format}", { ...filter(), sort: list.sort, format }),
  );
  const panel = h(
    "section",
    { class: "panel below functions", "aria-label": "Functions" },
    h("header", "", chosen, spacer(), downloads),
    h("div", "scrolls sheet operators", list.element),
  );
  return h("div", "workspace", controls, region.element, panel);
}
