/** The node inspector: a node's tensors, with links to their producers and consumers. */

import { h } from "../../core/dom.js";
import { bytes, count, duration, instant, plural, shape, UNKNOWN } from "../../core/format.js";
import { attributes, badge, facts, muted, section } from "../../ui/content.js";
import { link, spacer } from "../../ui/controls.js";
import { table } from "../../ui/table.js";
import { offsetIn } from "./offsets.js";

/** @import { Column } from "../../ui/table.js" */
/** @typedef {Pick<Api<"Input">, "shape" | "data_type" | "format" | "space" | "offset" | "stored_size" | "raw_size">} Tensor */

const MOST_TASKS = 10;

/** @type {Column<Tensor>[]} */
export const TENSOR_COLUMNS = [
  {
    title: "Shape and type",
    kind: "prose",
    cell: (tensor) => [shape(tensor.shape), " ", muted(`${tensor.data_type.replace("DT_", "")} ${tensor.format}`)],
  },
  { title: "Offset", kind: "number", cell: offsetIn },
  { title: "Stored", kind: "number", cell: (tensor) => count(tensor.stored_size) },
  { title: "Raw", kind: "number", cell: (tensor) => count(tensor.raw_size) },
];

/**
 * @param {Context} context
 * @param {Api<"NodeDetails">} node
 * @param {Api<"Edge">[]} edges
 * @param {number | null} port
 */
function neighbours({ to, address }, { graph }, edges, port) {
  return edges
    .filter((edge) => edge.port === port)
    .map(({ node, node_name }) => h("div", "", link(node_name, to("graph", { graph, node, q: address.text("q") }))));
}

/** @param {Context} context @param {Api<"NodeDetails">} node @param {"inputs" | "outputs"} side */
function ports(context, node, side) {
  if (!node[side].length) return null;
  const [title, other, edges] =
    side === "inputs" ? ["Inputs", "Producer", node.producers] : ["Outputs", "Consumers", node.consumers];
  /** @type {Column<Api<"Input">>[]} */
  const columns = [
    { title: "Port", cell: ({ port, name }) => [port, " ", muted(name)] },
    {
      title: other,
      kind: "prose",
      cell: ({ port }) => (edges.some((edge) => edge.port === port) ? neighbours(context, node, edges, port) : UNKNOWN),
    },
    ...TENSOR_COLUMNS,
    { title: "Stride", kind: "number", cell: (tensor) => count(tensor.stride), known: (tensor) => tensor.stride },
  ];
  return section(title, table(columns, node[side]));
}

/** @param {Context} context @param {Api<"NodeDetails">} node */
function runs({ to }, { tasks, task_count }) {
  const list = table(
    [
      { title: "Start", cell: (task) => link(instant(task.start_ns), to("timeline", { task: task.id })) },
      { title: "Rank", kind: "number", cell: (task) => count(task.rank), known: (task) => task.rank },
      { title: "Stream", kind: "number", cell: (task) => count(task.stream_id) },
      { title: "Duration", cell: (task) => duration(task.duration_ns), bar: (task) => task.duration_ns },
    ],
    tasks.slice(0, MOST_TASKS),
  );
  return section(
    `Ran ${plural(task_count, "time")}${task_count > MOST_TASKS ? `; the first ${MOST_TASKS}` : ""}`,
    list,
  );
}

/** @param {string} title @param {Record<string, unknown>} values */
function folded(title, values) {
  const size = Object.keys(values).length;
  return size > 0 && h("details", "", h("summary", "", `${title} (${size})`), attributes(values));
}

/** @param {Context} context @param {Api<"Graph">} graph @param {number} id @param {AbortSignal} signal */
export async function nodeDetails(context, graph, id, signal) {
  const { api, to } = context;
  const [node, findings] = await Promise.all([
    api.get("/graphs/{graph}/nodes/{node}", { graph: graph.id, node: id }, signal),
    api.get("/findings", { graph: graph.id, node_index: id }, signal),
  ]);
  const [after, before] = [node.producers, node.consumers].map((edges) => neighbours(context, node, edges, null));
  const reuse = node.outputs.flatMap(({ port, reuses_input }) =>
    reuses_input === null ? [] : `Output ${port} lives in input ${reuses_input}`,
  );
  const summary = facts([
    ["Type", node.type],
    ["Place in the order", count(node.step)],
    ["Stream", node.stream_id],
    ["Laid out as", node.special_kinds.join(", ")],
    ["Reuse", reuse.join("; ")],
    ["Runs after", after.length > 0 && after],
    ["Runs before", before.length > 0 && before],
    [
      "Workspaces",
      node.workspaces.length > 0 && node.workspaces.map((one) => h("div", "", bytes(one.size), " at ", offsetIn(one))),
    ],
    [
      "Subgraphs",
      node.subgraphs.length > 0 &&
        node.subgraphs.map((inner) => h("div", "", link(`Graph ${inner}`, to("graph", { graph: inner })))),
    ],
    [
      "Findings",
      findings.total > 0 &&
        findings.items.map(({ id, severity, code }) => [
          link(badge(severity, code), to("checks", { finding: id })),
          " ",
        ]),
    ],
  ]);
  const [block] = node.blocks;
  const plan =
    block &&
    h(
      "a",
      { class: "button", href: to("memory", { pool: block.pool, buffer: block.lifetime, at: node.step }) },
      "Show in the plan",
    );
  const lists = [
    folded("Of the node", node.attributes),
    ...node.input_attributes.map((values, port) => folded(`Of input ${port}`, values)),
    ...node.output_attributes.map((values, port) => folded(`Of output ${port}`, values)),
  ];
  return h(
    "article",
    { class: "details", "aria-label": "Node" },
    h("div", "part", h("div", "row", h("h2", "", node.name), spacer(), plan), summary),
    ports(context, node, "inputs"),
    ports(context, node, "outputs"),
    node.task_count > 0 && runs(context, node),
    lists.some(Boolean) && section("Attributes", lists),
  );
}
