/** The statistics of a selected range. */

import { count, duration } from "../../core/format.js";
import { textButton } from "../../ui/controls.js";
import { empty } from "../../ui/states.js";
import { PagedTable } from "../../ui/table.js";

/** @import { ProfileApi } from "../../core/api.js" */
/** @import { Column } from "../../ui/table.js" */
/** @import { TimeRange } from "./lanes.js" */

/** @param {TimeRange} range */
export function rangeQuery({ start, end, tracks }) {
  return { start_ns: start, end_ns: end, track: tracks };
}

/**
 * @param {ProfileApi} api
 * @param {TimeRange} range
 * @param {(slice: number) => unknown} follow
 * @param {AbortSignal} signal
 */
export function rangeTable(api, range, follow, signal) {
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
      cell: (row) => textButton(duration(row.max_ns), () => follow(row.longest_slice)),
    },
  ];
  return new PagedTable(signal, {
    columns,
    sort: "-total_ns",
    load: (page, signal) => api.get("/range", { ...rangeQuery(range), ...page }, signal),
    empty: () => empty("No slices in this range"),
  }).element;
}
