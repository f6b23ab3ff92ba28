/** A compiled graph: its nodes, and an inspector for the graph or for one node. */

import { h } from "../../core/dom.js";
import { count, exactBytes } from "../../core/format.js";
import { attributes, facts, section } from "../../ui/content.js";
import { button, link, select, spacer, toolbar } from "../../ui/controls.js";
import { empty, Region } from "../../ui/states.js";
import { table } from "../../ui/table.js";
import { nodeList } from "./list.js";
import { nodeDetails, TENSOR_COLUMNS } from "./node.js";

const NAMESAKES_A_PAGE = 100;

/** @param {Context} context @param {Api<"Graph">} graph */
function graphDetails({ to }, graph) {
  /** @param {string} title @param {Api<"GraphPort">[]} ports */
  const list = (title, ports) =>
    ports.length > 0 &&
    section(
      title,
      table(
        [
          {
            title: "Name",
            kind: "prose",
            cell: ({ name, node }) => (node === null ? name : link(name, to("graph", { graph: graph.id, node }))),
          },
          ...TENSOR_COLUMNS,
        ],
        ports,
      ),
    );
  const summary = facts([
    ["File", graph.path],
    ["Nodes", count(graph.node_count)],
    ["Shapes", graph.dynamic !== null && (graph.dynamic ? "Dynamic: memory is allocated at run time" : "Static")],
    ["Declared memory", graph.memory_size !== null && exactBytes(graph.memory_size)],
    ["Sizes", graph.sizes_are_estimates && "Estimated from shapes"],
    [
      "Called by",
      graph.parent_graph !== null &&
        link("Its parent node", to("graph", { graph: graph.parent_graph, node: graph.parent_node })),
    ],
    ["Never called", graph.unreached_graphs.join(", ")],
  ]);
  const plan =
    graph.pool !== null && h("a", { class: "button", href: to("memory", { pool: graph.pool }) }, "Show the plan");
  return h(
    "article",
    { class: "details", "aria-label": "Graph" },
    h("div", "part", h("div", "row", h("h2", "", graph.name), spacer(), plan), summary),
    list("Inputs", graph.inputs),
    list("Outputs", graph.outputs),
    Object.keys(graph.attributes).length > 0 && section("Attributes", attributes(graph.attributes)),
  );
}

/**
 * A kernel, or a port in a finding, knows a node only by its name. The node may lie in a subgraph.
 * @param {Context} context
 * @param {Api<"Graph">[]} graphs
 * @param {string} name
 */
async function findNode({ api }, graphs, name) {
  for (const { id: graph } of graphs) {
    /** @type {string | null} */
    let cursor = null;
    do {
      /** @type {Page<Api<"Node">>} */
      const page = await api.get("/graphs/{graph}/nodes", {
        graph,
        name,
        sort: "name",
        limit: NAMESAKES_A_PAGE,
        cursor,
      });
      const node = page.items.find((each) => each.name === name);
      if (node) return { graph, node: node.id };
      cursor = page.next;
    } while (cursor);
  }
  throw new Error(`No node is named ${name}.`);
}

/** @param {Context} context */
export async function view(context) {
  const { api, address, counts, signal, to } = context;
  if (!counts.graphs) return empty("No compiled graph", "Upload an .om file or a graph dump to inspect its nodes.");
  const graphs = await api.all("/graphs", {});
  const named = () => graphs.find(({ id }) => id === address.integer("graph")) ?? graphs[0];
  if (address.text("name")) {
    const nearestFirst = [...graphs.slice(named().id), ...graphs.slice(0, named().id)];
    address.update({ ...(await findNode(context, nearestFirst, address.text("name"))), name: null });
  }
  const [pool, at] = [address.integer("pool"), address.integer("at")];
  if (pool !== null && at !== null) {
    const { node } = await api.get("/memory/{pool}/node", { pool, at });
    address.update({ graph: node?.graph, node: node?.id, pool: null, at: null });
  }
  const graph = named();
  const details = new Region(signal, "scrolls");
  /** @param {number | null} node */
  const open = (node) => {
    address.update({ graph: graph.id, node });
    details.show(async (signal) =>
      node === null ? graphDetails(context, graph) : nodeDetails(context, graph, node, signal),
    );
  };
  open(address.integer("node"));

  const list = await nodeList(context, graph, open);
  const chooser =
    graphs.length > 1 &&
    select(
      "Graph",
      graphs.map(({ id, label }) => [id, label]),
      graph.id,
      (id) => (location.hash = to("graph", { graph: id })),
    );
  const about = button("About this graph", () => {
    open(null);
    list.element.querySelector("[aria-current]")?.removeAttribute("aria-current");
  });
  return h(
    "div",
    "workspace",
    toolbar(list.search, chooser, spacer(), about),
    h("div", "split", list.element, details.element),
  );
}
