/** The statistics of a selected range. */

import { fill, h } from "../../core/dom.js";
import { count, duration, plural, UNKNOWN } from "../../core/format.js";
import { muted } from "../../ui/content.js";
import { textButton } from "../../ui/controls.js";
import { empty } from "../../ui/states.js";
import { PagedTable, table } from "../../ui/table.js";
import { counterValue } from "./counter-painter.js";

/** @import { ProfileApi } from "../../core/api.js" */
/** @import { Column } from "../../ui/table.js" */
/** @import { TimeRange } from "./lanes.js" */
/** @import { Layout } from "./layout.js" */

/** @param {TimeRange} range */
export function rangeQuery({ start, end, tracks }) {
  return { start_ns: start, end_ns: end, track: tracks };
}

/** @param {Api<"Range">} range */
function totals({ slice_count, busy_ns, cut_count }) {
  const cut = `The range cuts ${plural(cut_count, "slice")}, and only the time inside it counts.`;
  return [
    h("strong", "", `Total: ${duration(busy_ns)} in ${plural(slice_count, "slice")}.`),
    muted(` Lanes are added up, and nested time counts once. ${cut_count ? cut : ""}`),
  ];
}

/**
 * @param {ProfileApi} api
 * @param {TimeRange} range
 * @param {(slice: number) => unknown} follow
 * @param {AbortSignal} signal
 */
export function sliceStatistics(api, range, follow, signal) {
  /** @type {Column<Api<"RangeRow">>[]} */
  const columns = [
    { title: "Name", kind: "name", sort: "name", cell: (row) => row.name },
    { title: "Total", sort: "total_ns", cell: (row) => duration(row.total_ns), bar: (row) => row.total_ns },
    { title: "Self", kind: "number", sort: "self_ns", cell: (row) => duration(row.self_ns) },
    { title: "Count", kind: "number", sort: "count", cell: (row) => count(row.count) },
    { title: "Mean", kind: "number", sort: "mean_ns", cell: (row) => duration(row.mean_ns) },
    { title: "Shortest", kind: "number", sort: "min_ns", cell: (row) => duration(row.min_ns) },
    {
      title: "Longest",
      kind: "number",
      sort: "max_ns",
      cell: (row) => [
        textButton(duration(row.max_ns), () => follow(row.longest_slice)),
        row.longest_uncut_ns > row.max_ns && muted(` cut from ${duration(row.longest_uncut_ns)}`),
      ],
    },
  ];
  const summary = h("p", { class: "range-summary", hidden: true });
  const list = new PagedTable(signal, {
    columns,
    sort: "-total_ns",
    load: async (page, signal) => {
      const reply = await api.get("/range", { ...rangeQuery(range), ...page }, signal);
      summary.hidden = !reply.slice_count;
      fill(summary, totals(reply));
      return reply;
    },
    empty: () => empty("No slices in this range"),
  });
  return h("div", "", summary, list.element);
}

/**
 * The value that a counter has when the range begins counts too.
 * @param {ProfileApi} api
 * @param {TimeRange} range
 * @param {number[]} tracks
 * @param {Layout} layout
 * @param {AbortSignal} signal
 */
export async function counterStatistics(api, range, tracks, layout, signal) {
  const reply = await api.get("/timeline", { ...rangeQuery({ ...range, tracks }), width: 1 }, signal);
  const rows = reply.tracks.flatMap((values) => {
    const track = layout.tracks.get(values.id);
    return track && values.kind === "counter" ? { ...values, track } : [];
  });
  /** @typedef {(typeof rows)[number]} Row */
  /** @param {string} title @param {(row: Row) => number} value @returns {Column<Row>} */
  const figure = (title, value) => ({
    title,
    kind: "number",
    cell: (row) => (row.last.length ? counterValue(value(row), row.track.unit) : UNKNOWN),
  });
  return table(
    [
      { title: "Counter", kind: "prose", cell: ({ track }) => [track.name, " ", muted(layout.within(track))] },
      figure("Lowest", (row) => Math.min(...row.min)),
      figure("Highest", (row) => Math.max(...row.max)),
      figure("At the end", (row) => row.last[row.last.length - 1]),
    ],
    rows,
  );
}
