/** A graph's nodes, with a filter. The list opens where the chosen node is. */

import { fill, h } from "../../core/dom.js";
import { count, plural } from "../../core/format.js";
import { muted } from "../../ui/content.js";
import { searchField, textButton } from "../../ui/controls.js";
import { empty } from "../../ui/states.js";
import { PagedTable } from "../../ui/table.js";

const ROWS_A_PAGE = 200;
const ROWS_ABOVE = 50;

/**
 * The row at which the list must start to show the address's node. A filter that would hide it is dropped.
 * @param {Context} context @param {number} graph
 */
async function firstRow({ api, address }, graph) {
  const node = address.integer("node");
  if (node === null) return 0;
  if (address.text("q")) {
    const { items } = await api.get("/graphs/{graph}/nodes", { graph, q: address.text("q"), limit: ROWS_A_PAGE });
    if (items.some(({ id }) => id === node)) return 0;
    address.update({ q: null });
  }
  return node < ROWS_A_PAGE ? 0 : node - ROWS_ABOVE;
}

/** @param {Context} context @param {Api<"Graph">} graph @param {(node: number) => unknown} onpick */
export async function nodeList(context, { id: graph, node_count }, onpick) {
  const { api, address, signal } = context;
  let first = await firstRow(context, graph);
  if (first >= (node_count ?? 0)) first = 0;
  const skipped = h("div", "more earlier");
  const fromTheTop = () => {
    first = 0;
    fill(skipped);
  };
  /** @type {PagedTable<Api<"Node">>} */
  const list = new PagedTable(signal, {
    columns: [
      { title: "Order", kind: "number", sort: "step", cell: (node) => muted(count(node.step)) },
      { title: "Node", kind: "name", sort: "name", cell: (node) => node.name },
      { title: "Type", kind: "name", sort: "type", cell: (node) => muted(node.type) },
    ],
    load: (page, signal) =>
      api.get(
        "/graphs/{graph}/nodes",
        { graph, q: address.text("q"), limit: ROWS_A_PAGE, cursor: String(first), ...page },
        signal,
      ),
    onsort: fromTheTop,
    onpick: ({ id }) => onpick(id),
    picked: ({ id }) => id === address.integer("node"),
    empty: () => empty("No nodes"),
  });
  const restart = () => {
    fromTheTop();
    list.reload();
  };
  if (first) fill(skipped, muted(`${plural(first, "earlier node")} left out`), textButton("Start at the top", restart));
  const search = searchField("Filter by name or type", address.text("q"), (q) => {
    address.update({ q });
    restart();
  });
  return { search, element: h("div", "scrolls sheet nodes", skipped, list.element) };
}
