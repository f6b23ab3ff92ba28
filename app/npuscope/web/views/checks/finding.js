/** One finding: what is wrong, where, and the tensors involved. */

import { h } from "../../core/dom.js";
import { bytes, count, plural, shape, UNKNOWN, words } from "../../core/format.js";
import { badge, facts, muted, section } from "../../ui/content.js";
import { link, spacer } from "../../ui/controls.js";
import { table } from "../../ui/table.js";
import { offsetIn } from "../graph/offsets.js";

/** @import { Column } from "../../ui/table.js" */
/** @typedef {(name: string, step?: number) => HTMLElement} NodeLink */

/** @param {Api<"ByteRange">} range */
function rangeText({ start, end }) {
  return `${count(start)} to ${count(end)}`;
}

/** @param {Api<"Finding">} finding @param {Api<"PortTable">} ports @param {NodeLink} nodeLink */
function portTable(finding, { node, side, rows, opposite, dim }, nodeLink) {
  /**
   * @param {string} title
   * @param {"producer_offset" | `${"raw" | "stored" | "aligned"}_size` | "fusion_stride" | "listed_position"} field
   * @returns {Column<Api<"PortRow">>}
   */
  const number = (title, field) => ({
    title,
    kind: "number",
    cell: (row) => count(row[field]),
    known: (row) => row[field],
  });
  /** @param {Api<"PortRow">} row */
  const blamed = (row) =>
    row !== opposite &&
    (finding.ports ?? []).some(
      (port) =>
        (port.node === node && port.side === side && port.port === row.port) ||
        (port.node === row.producer && port.side === "output" && port.port === row.producer_port),
    );
  /** @param {Api<"PortRow">} row */
  const port = (row) => {
    const label = `${(row === opposite) === (side === "input") ? "Out" : "In"} ${row.port}`;
    return blamed(row) ? badge(finding.severity, label) : muted(row.unread ? `${label}, unread` : label);
  };
  const list = table(
    [
      { title: "Port", cell: port },
      {
        title: "Producer",
        kind: "prose",
        cell: ({ producer }) => (producer ? nodeLink(producer) : UNKNOWN),
        known: (row) => row.producer,
      },
      { title: "Shape", cell: (row) => [shape(row.shape), " ", muted(row.data_type?.replace("DT_", ""))] },
      { title: "Offset", kind: "number", cell: offsetIn },
      number("Written to", "producer_offset"),
      number("Raw", "raw_size"),
      number("Stored", "stored_size"),
      number("Aligned", "aligned_size"),
      number("Stride", "fusion_stride"),
      number("Position", "listed_position"),
    ],
    opposite ? [...rows, opposite] : rows,
  );
  return section(`${words(side)}s of ${node}${dim === null ? "" : `, along dimension ${dim}`}`, list);
}

/** @param {Api<"Finding">} finding @param {NodeLink} nodeLink */
function tensorTable({ ports, blocks }, nodeLink) {
  // Blocks are in the order of the ports, but a cleaner's range has none.
  const unmatched = [...blocks];
  const rows = ports.map((port) => ({
    ...port,
    block: unmatched[0]?.tensor.node === port.node ? unmatched.shift() : undefined,
  }));
  return table(
    [
      { title: "Node", kind: "prose", cell: (row) => nodeLink(row.node, row.block?.owner.step) },
      { title: "Port", cell: (row) => `${words(row.side)} ${row.port}` },
      { title: "Offset", kind: "number", cell: (row) => count(row.offset) },
      { title: "Size", kind: "number", cell: (row) => count(row.size_bytes) },
      {
        title: "Used at nodes",
        kind: "number",
        cell: ({ block }) => block && `${count(block.first_use)} to ${count(block.last_use)}`,
        known: (row) => row.block,
      },
      { title: "Stream", kind: "number", cell: (row) => count(row.block?.owner.stream_id), known: (row) => row.block },
    ],
    rows,
  );
}

/** @param {Context} context @param {number} id @param {AbortSignal} signal */
export async function findingDetails(context, id, signal) {
  const { api, to } = context;
  const finding = await api.get("/findings/{finding}", { finding: id }, signal);
  const { graph, pool, box, shared, unordered, permitted } = finding;
  const plan = box && to("memory", { pool: box.pool, finding: id });
  /** @type {NodeLink} A node from another graph of the plan has a step, which is exact where its name is not. */
  const nodeLink = (name, at) => link(name, to("graph", at === undefined ? { graph, name } : { pool, at }));
  const summary = facts([
    ["File", finding.file],
    ["Graph", link(finding.graph_name || `Graph ${graph}`, to("graph", { graph }))],
    ["Node", [link(finding.node, to("graph", { graph, node: finding.node_index })), " ", muted(finding.node_type)]],
    ["Expected", !shared && finding.expected !== null && count(finding.expected)],
    ["Actual", !shared && finding.actual !== null && count(finding.actual)],
    ["Off by", !shared && finding.off_by_bytes !== null && plural(finding.off_by_bytes, "byte")],
    ["Shared bytes", shared && `${rangeText(shared)} (${bytes(finding.actual)})`],
    ["Must lie in", permitted.map(rangeText).join(", or ")],
    ["Layout", finding.form && `By ${finding.form}${finding.base === null ? "" : `, from ${count(finding.base)}`}`],
    [
      "Nodes in conflict",
      unordered.length > 0 &&
        unordered.map((node) =>
          h(
            "div",
            "",
            nodeLink(node.node, node.step),
            " ",
            muted(`node ${count(node.step)}, stream ${count(node.stream_id)}`),
          ),
        ),
    ],
    ["Remedy", finding.remedy],
  ]);
  const heading = h(
    "div",
    "row",
    h("h2", "", finding.code),
    badge(finding.severity, words(finding.severity)),
    spacer(),
    plan && h("a", { class: "button primary", href: plan }, "Show in the plan"),
  );
  return h(
    "article",
    { class: "card details", "aria-label": "Finding" },
    h("div", "part", heading, h("p", "message", finding.message), summary),
    finding.ports.length > 0 && section("Tensors involved", tensorTable(finding, nodeLink)),
    finding.tables.map((ports) => portTable(finding, ports, nodeLink)),
  );
}
