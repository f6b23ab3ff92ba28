"""Compiled graphs and their nodes."""

import msgspec
import numpy as np
import pyarrow as pa
from pydantic import Field

from npuscope.columns.arrays import numbers
from npuscope.memory_plan.descriptions import disclose
from npuscope.schema.json_values import Row, exact
from npuscope.schema.tables import GRAPHS
from npuscope.services.paging import Integer, PageQuery, Text, containing, equal_to, page_rows, records, rows_where
from npuscope.storage.profile import Profile, require_row

MOST_TASKS_SHOWN = 100

_GRAPH_COLUMNS = [name for name in GRAPHS.names if name not in ("arena_graph", "details")]
_NODE_COLUMNS = ["graph", "name", "type", "topological_id", "stream_id", "step"]
_TASK_COLUMNS = ["rank", "device_id", "stream_id", "start_ns", "duration_ns"]

_unpack = msgspec.msgpack.decode


class NodeQuery(PageQuery):
    name: Text | None = Field(None, description="Part of the name, in any letter case.")
    type: Text | None = Field(None, description="The whole operator type, such as `Conv2D`.")
    stream_id: Integer | None = None


def list_graphs(profile: Profile, query: PageQuery) -> Row:
    rows, total = page_rows(_graphs(profile).select(_GRAPH_COLUMNS), query)
    return query.reply(_graph_records(profile, rows.tolist()), total)


def graph_record(profile: Profile, graph: int) -> Row:
    require_row(_graphs(profile), graph, "graph")
    return _graph_records(profile, [graph])[0]


def list_nodes(profile: Profile, graph: int, query: NodeQuery) -> Row:
    nodes = _nodes_of(profile, graph)
    conditions = equal_to(nodes, {"type": query.type, "stream_id": query.stream_id})
    rows, total = page_rows(nodes.select(_NODE_COLUMNS), query, *conditions, *containing(nodes["name"], query.name))
    return query.reply(_node_records(nodes, rows.tolist()), total)


def node_record(profile: Profile, graph: int, node: int) -> Row:
    nodes, graphs = _nodes_of(profile, graph), _graphs(profile)
    require_row(nodes, node, f"node in graph {graph} with the id")
    (record,) = _node_records(nodes, [node])
    for side, edges in _unpack(nodes["edges"][node].as_py()).items():
        record[side] = [
            {"port": port, "node": other, "node_name": nodes["name"][other].as_py(), "node_port": other_port}
            for port, other, other_port in edges
        ]
    called = rows_where(len(graphs), *equal_to(graphs, {"parent_graph": graph, "parent_node": node}))
    tasks = profile.tables["tasks"]
    runs = rows_where(len(tasks), *equal_to(tasks, {"name": record["name"]}))
    return {
        **record,
        **exact(disclose(_unpack(nodes["details"][node].as_py()))),
        "subgraphs": called.tolist(),
        "tasks": records(tasks.select(_TASK_COLUMNS), runs[:MOST_TASKS_SHOWN]),
        "task_count": len(runs),
    }


def node_named(profile: Profile, name: str) -> Row | None:
    """The `graph` and `node` ids of the first node with exactly this name."""
    if "nodes" not in profile.tables:
        return None
    nodes = profile.tables["nodes"]
    rows = rows_where(len(nodes), *equal_to(nodes, {"name": name}))
    if not len(rows):
        return None
    graph = nodes["graph"][rows[0]].as_py()
    return {"graph": graph, "node": int(rows[0]) - _node_rows(profile, graph)[0]}


def _graphs(profile: Profile) -> pa.Table:
    return profile.tables["graphs"] if "graphs" in profile.tables else GRAPHS.empty_table()


def _graph_records(profile: Profile, rows: list[int]) -> list[Row]:
    graphs = _graphs(profile)
    # A plan's main arena comes before its others, and so wins.
    pools = {pool.info.graph: pool.id for pool in reversed(profile.manifest.pools) if pool.info.kind == "arena"}
    owners = numbers(graphs["arena_graph"])
    return [
        {**record, "pool": pools.get(owners[row]), **exact(_unpack(graphs["details"][row].as_py()))}
        for row, record in zip(rows, records(graphs.select(_GRAPH_COLUMNS), rows), strict=True)
    ]


def _nodes_of(profile: Profile, graph: int) -> pa.Table:
    require_row(_graphs(profile), graph, "graph")
    first, stop = _node_rows(profile, graph)
    return profile.tables["nodes"].slice(first, stop - first)


def _node_rows(profile: Profile, graph: int) -> list[int]:
    bounds: list[int] = np.searchsorted(profile.numbers("nodes", "graph"), [graph, graph + 1]).tolist()
    return bounds


def _node_records(nodes: pa.Table, rows: list[int]) -> list[Row]:
    return [
        record | exact(_unpack(nodes["ports"][row].as_py()))
        for row, record in zip(rows, records(nodes.select(_NODE_COLUMNS), rows), strict=True)
    ]
