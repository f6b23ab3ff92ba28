/** Links from an arena to its graph's nodes. They go by id, because a subgraph may repeat a name. */

import { h } from "../../core/dom.js";
import { bytes, count } from "../../core/format.js";
import { muted, pathName } from "../../ui/content.js";
import { link } from "../../ui/controls.js";

/** @import { Child } from "../../core/dom.js" */

/**
 * A block's owner, and every tensor in it if there are several.
 * @param {Context} context @param {Api<"PlacedLifetime">} block
 * @returns {[string, Child][]}
 */
export function memberFacts({ to }, { node: owner, members }) {
  if (!members?.length) return [];
  const lines = members.map(({ name, graph, node, offset, size_bytes }) =>
    h("div", "", link(name, to("graph", { graph, node })), " ", muted(`${bytes(size_bytes)} at ${count(offset)}`)),
  );
  return [
    ["Owner", link(owner, to("graph", { graph: members[0].graph, node: members[0].node }))],
    ["Members", lines.length > 1 && lines],
  ];
}

/** @param {Context} context @param {Api<"Pool">} pool @param {number} at @param {AbortSignal} signal */
export async function nodeAt({ api, to }, pool, at, signal) {
  if (pool.graph === null) return null;
  const { node } = await api.get("/memory/{pool}/node", { pool: pool.id, at }, signal);
  return (
    node &&
    h(
      "p",
      "part row running",
      muted("Running"),
      h("a", { href: to("graph", { graph: node.graph, node: node.id }), title: node.name }, pathName(node.name)),
      muted(node.type),
    )
  );
}
