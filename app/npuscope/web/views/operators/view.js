/** Operators: kernel time by type, name or shape, or by the user's operator, module, line or range. */

import { fill, h } from "../../core/dom.js";
import { count, duration, percent, plural, shape, UNKNOWN } from "../../core/format.js";
import { muted, pathName } from "../../ui/content.js";
import { button, link, searchField, segments, select, spacer, textButton, toolbar } from "../../ui/controls.js";
import { tableDownloads } from "../../ui/download.js";
import { icon } from "../../ui/icons.js";
import { empty, Region } from "../../ui/states.js";
import { PagedTable } from "../../ui/table.js";
import { explainedEmpty } from "../notes.js";
import { scopeChoosers } from "../scope.js";
import { flopRate } from "./flops.js";
import { GROUPINGS, groupingChooser, ORIGINS } from "./groupings.js";
import { roofline } from "./roofline.js";

/** @import { Changes } from "../../core/address.js" */
/** @import { Column } from "../../ui/table.js" */
/** @import { Grouping } from "./groupings.js" */
/** @typedef {Api<"Operator">} Row */

const KINDS = /** @type {const} */ (["compute", "communication", "other"]);
const EXACT_FILTERS = {
  type: "Type",
  framework_operator: "Operator",
  module: "Module",
  source: "Line",
  user_range: "Range",
};
const MOST_DOTS = 500;

/** @param {string} title @param {"mean_ns" | "p50_ns" | "p90_ns" | "p99_ns" | "backward_ns"} field @returns {Column<Row>} */
function time(title, field) {
  return { title, kind: "number", sort: field, cell: (row) => duration(row[field]) };
}

/** @param {Context["address"]} address */
function groupingOf(address) {
  return address.choice("by", /** @type {Grouping[]} */ (Object.keys(GROUPINGS)));
}

/** @param {Context} context @returns {Column<Row>[]} */
function columns({ to, address }) {
  const by = groupingOf(address);
  const origin = ORIGINS.get(by);
  /** @param {Changes} changes */
  const narrowed = (changes) => to("operators", { ...Object.fromEntries(address.params), sort: null, ...changes });
  /** @param {Row} row */
  const name = ({ name, op_type }) => {
    if (name === null) return muted(origin?.none);
    if (origin) return link(pathName(name), narrowed({ by: "type", [origin.filter]: name }));
    return by === "type" && op_type ? link(name, narrowed({ by: "shape", type: op_type })) : name;
  };
  /** @param {Row} row */
  const withInputs = ({ name, input_shapes, input_data_types }) => [
    name,
    " ",
    muted([...new Set(input_data_types)].join(", ")),
    h(
      "div",
      "shapes",
      input_shapes?.map((dims) => [h("span", "", shape(dims)), " "]) ?? muted("No shapes were recorded"),
    ),
  ];
  /** @param {Row} row */
  const pipe = (row) => (row.limiting_pipe ? [row.limiting_pipe, " ", muted(percent(row.pipe_ratio))] : UNKNOWN);
  return [
    { title: GROUPINGS[by].title, kind: "name", sort: "name", cell: by === "shape" ? withInputs : name },
    { title: "Core", sort: "task_type", cell: (row) => muted(row.task_type), known: (row) => row.task_type },
    { title: "Total", sort: "total_ns", cell: (row) => duration(row.total_ns), bar: (row) => row.total_ns },
    { title: "Share", kind: "number", sort: "share", cell: (row) => percent(row.share) },
    { title: origin ? "Kernels" : "Calls", kind: "number", sort: "count", cell: (row) => count(row.count) },
    ...(origin
      ? [{ ...time("Backward", "backward_ns"), known: (/** @type {Row} */ row) => row.backward_ns || null }]
      : [time("Mean", "mean_ns"), time("Median", "p50_ns"), time("p90", "p90_ns"), time("p99", "p99_ns")]),
    {
      title: "Longest",
      kind: "number",
      sort: "max_ns",
      cell: (row) => link(duration(row.max_ns), to("timeline", { task: row.longest_task })),
    },
    {
      title: "Rate",
      kind: "number",
      sort: "flops_per_second",
      cell: (row) => flopRate(row.flops_per_second),
      known: (row) => row.flops_per_second,
    },
    {
      title: "Of the peak",
      kind: "number",
      sort: "utilisation",
      cell: (row) => percent(row.utilisation),
      known: (row) => row.utilisation,
    },
    { title: "Limited by", sort: "limiting_pipe", cell: pipe, known: (row) => row.limiting_pipe },
  ];
}

/** @param {Context} context */
export async function view(context) {
  const { api, address, counts, signal, to } = context;
  if (!counts.tasks)
    return explainedEmpty(
      context,
      "No device tasks",
      "Upload a profiler's capture to see its operators.",
      /^no-(kernels|device-data)$/,
    );
  const filter = () => ({
    by: groupingOf(address),
    kind: address.choice("kind", KINDS),
    name: address.text("q"),
    op_type: address.text("type"),
    framework_operator: address.text("framework_operator"),
    module: address.text("module"),
    source: address.text("source"),
    user_range: address.text("user_range"),
    run: address.integer("run"),
    step: address.integer("step"),
  });
  const [total, hint, chart] = [muted(""), h("p", { class: "muted part", hidden: true }), new Region(signal)];
  const drawRoofline = () =>
    address.text("roofline")
      ? chart.show(async (signal) => {
          const { items } = await api.get("/operators", { ...filter(), sort: "-counted_ns", limit: MOST_DOTS }, signal);
          return roofline(context, items);
        })
      : chart.clear();
  drawRoofline();
  /** @type {PagedTable<Row>} */
  const list = new PagedTable(signal, {
    columns: () => columns(context),
    sort: address.text("sort") || "-total_ns",
    onsort: (sort) => address.update({ sort }),
    load: async (page, signal) => {
      const reply = await api.get("/operators", { ...filter(), ...page }, signal);
      fill(total, plural(reply.total, "row"));
      const isUnknown = reply.total === 1 && reply.items[0].name === null;
      fill(hint, isUnknown && ORIGINS.get(filter().by)?.remedy);
      hint.hidden = !isUnknown;
      return reply;
    },
    empty: () =>
      empty(
        "No operator passes these filters",
        textButton("Clear the filters", () => (location.hash = to("operators"))),
      ),
  });
  /** @param {Changes} changes */
  const change = (changes) => {
    address.update(changes);
    list.reload();
    drawRoofline();
  };
  const chips = Object.entries(EXACT_FILTERS).map(([name, label]) => {
    const remove = () => {
      chip.remove();
      change({ [name]: null });
    };
    const chip = button(
      [`${label}: ${address.text(name).split("/").slice(-2).join("/")}`, icon("close")],
      remove,
      "chip",
    );
    return address.text(name) && chip;
  });
  const controls = toolbar(
    groupingChooser(filter().by, (by) => change({ by })),
    searchField("Filter by kernel name", address.text("q"), (q) => change({ q })),
    select(
      "Kind of task",
      [
        ["compute", "Kernels"],
        ["communication", "Collectives"],
        ["other", "Other tasks"],
      ],
      filter().kind,
      (kind) => change({ kind }),
    ),
    await scopeChoosers(context, change),
    segments(
      "Show",
      [
        ["", "Table"],
        ["1", "Roofline"],
      ],
      address.text("roofline") && "1",
      (shown) => change({ roofline: shown }),
    ),
    chips.filter(Boolean),
    spacer(),
    total,
    tableDownloads((format) => api.url("/operators.{format}", { ...filter(), sort: list.sort, format })),
  );
  return h("div", "workspace", controls, h("div", "scrolls sheet operators", chart.element, hint, list.element));
}
