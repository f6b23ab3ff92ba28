/** Operators: kernel time by type, name or shape. */

import { fill, h } from "../../core/dom.js";
import { count, duration, percent, plural, runName, shape, UNKNOWN } from "../../core/format.js";
import { muted } from "../../ui/content.js";
import { button, link, searchField, segments, select, spacer, textButton, toolbar } from "../../ui/controls.js";
import { tableDownloads } from "../../ui/download.js";
import { icon } from "../../ui/icons.js";
import { empty } from "../../ui/states.js";
import { PagedTable } from "../../ui/table.js";
import { explainedEmpty } from "../notes.js";

/** @import { Changes } from "../../core/address.js" */
/** @import { Column } from "../../ui/table.js" */
/** @typedef {Api<"Operator">} Row */

const GROUPINGS = /** @type {const} */ (["type", "name", "shape"]);
const KINDS = /** @type {const} */ (["compute", "communication", "other"]);
const FIRST_TITLES = { type: "Type", name: "Name", shape: "Type and input shapes" };
const MOST_STEPS = 10_000;

/** @param {string} title @param {"mean_ns" | "p50_ns" | "p90_ns" | "p99_ns"} field @returns {Column<Row>} */
function time(title, field) {
  return { title, kind: "number", sort: field, cell: (row) => duration(row[field]) };
}

/** @param {Context} context @returns {Column<Row>[]} */
function columns({ to, address }) {
  const by = address.choice("by", GROUPINGS);
  /** @param {Row} row */
  const name = ({ name, op_type }) =>
    by === "type" && op_type
      ? link(name, to("operators", { ...Object.fromEntries(address.params), by: "shape", type: op_type }))
      : name;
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
    { title: FIRST_TITLES[by], kind: "name", sort: "name", cell: by === "shape" ? withInputs : name },
    { title: "Core", sort: "task_type", cell: (row) => muted(row.task_type), known: (row) => row.task_type },
    { title: "Total", sort: "total_ns", cell: (row) => duration(row.total_ns), bar: (row) => row.total_ns },
    { title: "Share", kind: "number", sort: "share", cell: (row) => percent(row.share) },
    { title: "Calls", kind: "number", sort: "count", cell: (row) => count(row.count) },
    time("Mean", "mean_ns"),
    time("Median", "p50_ns"),
    time("p90", "p90_ns"),
    time("p99", "p99_ns"),
    {
      title: "Longest",
      kind: "number",
      sort: "max_ns",
      cell: (row) => link(duration(row.max_ns), to("timeline", { task: row.longest_task })),
    },
    { title: "Limited by", sort: "limiting_pipe", cell: pipe, known: (row) => row.limiting_pipe },
  ];
}

/** @param {Context} context */
export async function view(context) {
  const { api, address, profile, counts, signal, to } = context;
  if (!counts.tasks)
    return explainedEmpty(
      context,
      "No device tasks",
      "Upload a profiler's capture to see its operators.",
      /^no-(kernels|device-data)$/,
    );
  const steps = new Set((await api.get("/steps", { limit: MOST_STEPS })).items.flatMap(({ step }) => step ?? []));
  const filter = () => ({
    by: address.choice("by", GROUPINGS),
    kind: address.choice("kind", KINDS),
    name: address.text("q"),
    op_type: address.text("type"),
    run: address.integer("run"),
    step: address.integer("step"),
  });
  const total = muted("");
  /** @type {PagedTable<Row>} */
  const list = new PagedTable(signal, {
    columns: () => columns(context),
    sort: address.text("sort") || "-total_ns",
    onsort: (sort) => address.update({ sort }),
    load: async (page, signal) => {
      const reply = await api.get("/operators", { ...filter(), ...page }, signal);
      fill(total, plural(reply.total, "row"));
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
  };
  /** @param {string} name @param {string} label @param {string} all @param {[string, string][]} options */
  const chooser = (name, label, all, options) =>
    options.length > 1 &&
    select(label, [["", all], ...options], address.text(name), (value) => change({ [name]: value }));
  const typeChip = button(
    [`Type: ${address.text("type")}`, icon("close")],
    () => {
      typeChip.remove();
      change({ type: null });
    },
    "chip",
  );
  const controls = toolbar(
    segments(
      "Group by",
      [
        ["type", "By type"],
        ["name", "By name"],
        ["shape", "By shape"],
      ],
      filter().by,
      (by) => change({ by }),
    ),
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
    chooser(
      "run",
      "Rank",
      "All ranks",
      profile.runs.map(({ id }) => [String(id), runName(profile, id)]),
    ),
    chooser(
      "step",
      "Step",
      "All steps",
      [...steps].map((step) => [String(step), `Step ${step}`]),
    ),
    address.text("type") && typeChip,
    spacer(),
    total,
    tableDownloads((format) => api.url("/operators.{format}", { ...filter(), sort: list.sort, format })),
  );
  return h("div", "workspace", controls, h("div", "scrolls sheet operators", list.element));
}
