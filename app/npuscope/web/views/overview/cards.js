/** The overview's short lists. Each row links to its place in another view. */

import { h } from "../../core/dom.js";
import { bytes, count, duration, percent, plural, runName, UNKNOWN } from "../../core/format.js";
import { badge, card, muted } from "../../ui/content.js";
import { link } from "../../ui/controls.js";
import { empty, fetched } from "../../ui/states.js";
import { table } from "../../ui/table.js";
import { poolName, pointName } from "../memory/points.js";
import { noteList } from "../notes.js";
import { deviceName } from "./steps.js";

export const ROWS = 7;

/** @param {Context} context */
export function operatorCard({ api, to, signal, profile }) {
  const body = fetched(signal, async () => {
    const { items } = await api.get("/operators", { limit: ROWS });
    if (!items.length) return empty("No kernels ran");
    return table(
      [
        {
          title: "Type",
          kind: "name",
          cell: (row) =>
            link(row.name, to("operators", row.op_type ? { by: "name", type: row.op_type } : { q: row.name })),
        },
        { title: "Total", cell: (row) => duration(row.total_ns), bar: (row) => row.total_ns },
        { title: "Share", kind: "number", cell: (row) => percent(row.share) },
        { title: "Calls", kind: "number", cell: (row) => count(row.count) },
      ],
      items,
    );
  });
  const [runs, ranks] = [profile.runs.length, profile.ranks.length];
  const summed =
    runs > 1
      ? `Summed over ${plural(runs, runs === ranks ? "rank" : "run")} and the whole capture`
      : "Summed over the whole capture";
  return card("Top operators", h("div", "row", muted(summed), link("All operators", to("operators"))), body);
}

/** @param {Context} context */
export function gapCard({ api, to, signal, profile }) {
  /** @param {Api<"Gap">} gap */
  const place = ({ start_ns, duration_ns, task }) =>
    link(duration(duration_ns), to("timeline", { range: [start_ns, start_ns + duration_ns], slice: task.slice }));
  const body = fetched(signal, async () => {
    const { items } = await api.get("/gaps", { limit: ROWS });
    if (!items.length) return empty("No device was idle between its kernels");
    return table(
      [
        { title: "Idle for", kind: "number", cell: place },
        {
          title: "On",
          cell: (gap) => muted(deviceName(profile, gap)),
          known: () => profile.devices.length > 1 || null,
        },
        { title: "Ended by", kind: "name", cell: (gap) => gap.task.name },
        {
          title: "Launched by",
          kind: "name",
          cell: (gap) => (gap.operator ?? gap.host_calls.at(-1))?.name ?? UNKNOWN,
          known: (gap) => gap.host_calls[0],
        },
      ],
      items,
    );
  });
  return card("Longest idle gaps", null, body);
}

/** @param {Context} context @param {Api<"Collective">[]} collectives */
export function waitCard({ to, profile }, collectives) {
  const list = table(
    [
      {
        title: "Collective",
        kind: "name",
        cell: (row) => link(row.name, to("timeline", { slice: row.longest_slice })),
      },
      { title: "Step", kind: "number", cell: (row) => count(row.step), known: (row) => row.step },
      {
        title: "Waited for",
        cell: (row) =>
          link(
            row.last_run === null ? `Rank ${row.last_rank}` : runName(profile, row.last_run),
            to("communication", { collective: row.id }),
          ),
      },
      { title: "Time lost", kind: "number", cell: (row) => duration(row.wait_ns) },
    ],
    collectives,
  );
  return card("Longest waits in collectives", null, list);
}

/** @param {Context} context @param {Page<Api<"Pool">>} pools */
export function memoryCard({ to, profile }, { items, total }) {
  const list = table(
    [
      { title: "Pool", kind: "name", cell: (pool) => link(poolName(profile, pool), to("memory", { pool: pool.id })) },
      { title: "Peak", cell: (pool) => bytes(pool.peak_bytes), bar: (pool) => pool.peak_bytes },
      {
        title: "At",
        kind: "number",
        cell: (pool) => muted(pool.peak_at === null ? UNKNOWN : pointName(pool, pool.peak_at)),
      },
    ],
    items,
  );
  return card("Memory peaks", total > items.length && link(`All ${plural(total, "pool")}`, to("memory")), list);
}

/** @param {Context} context @param {Page<Api<"Finding">>} findings */
export function findingCard({ to }, { items, total }) {
  const lines = items.map(({ id, severity, code, message }) =>
    h("li", "", badge(severity, code), h("p", "", message), link("Open", to("checks", { finding: id }))),
  );
  return card(
    "Failed checks",
    link(total > items.length ? `All ${plural(total, "finding")}` : "All checks", to("checks")),
    h("ul", "notes", lines),
  );
}

/** @param {Context} context @param {Api<"Graph">[]} graphs */
export function graphCard({ to }, graphs) {
  const list = table(
    [
      {
        title: "Graph",
        kind: "name",
        cell: (graph) => link(graph.label || "Unnamed", to("graph", { graph: graph.id })),
      },
      { title: "Shapes", cell: ({ dynamic }) => muted(dynamic === null ? UNKNOWN : dynamic ? "Dynamic" : "Static") },
      { title: "Nodes", kind: "number", cell: (graph) => count(graph.node_count) },
      { title: "Declared memory", kind: "number", cell: (graph) => bytes(graph.memory_size) },
    ],
    graphs,
  );
  return card("Compiled graphs", link("What the memory is for", to("model")), list);
}

/** @param {Context} context @param {Api<"Report">} report */
export function reportCard({ to }, { complete, files, notes: all }) {
  const notes = all.filter((note) => !note.incomplete);
  const used = `${count(files.filter((file) => file.used).length)} of ${plural(files.length, "file")} used`;
  const more =
    notes.length > ROWS && h("footer", "", link(`${count(notes.length - ROWS)} more in the report`, to("report")));
  const body = notes.length
    ? noteList(notes.slice(0, ROWS))
    : h(
        "p",
        "part",
        complete ? badge("good", "Nothing was lost, and nothing is missing") : muted("Only what is named above"),
      );
  return card("What the import noticed", link(used, to("report")), body, more);
}
