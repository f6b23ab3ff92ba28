"""Tells apart the graphs of a profile that share a name, as two builds of one model do."""

from collections import Counter

from msgspec.structs import replace

from npuscope.columns.arrays import TEXT, as_column
from npuscope.schema.part import Part


def label_graphs(merged: Part) -> None:
    """Gives each graph a label that no other has, and names its arenas after that."""
    if "graphs" not in merged.graph_tables:
        return
    graphs = merged.graph_tables["graphs"]
    names = labels = [name or "Unnamed" for name in graphs["name"].to_pylist()]
    ids = [f"graph {row}" for row in range(len(names))]
    for marks in (graphs["file"].to_pylist(), graphs["path"].to_pylist(), ids):
        counts = Counter(labels)
        labels = [
            label if counts[label] == 1 else f"{name} ({mark})"
            for label, name, mark in zip(labels, names, marks, strict=True)
        ]
    field = graphs.field("label")
    position = graphs.schema.get_field_index(field.name)
    merged.graph_tables["graphs"] = graphs.set_column(position, field, as_column(labels, TEXT))
    for pool in merged.pools:
        if (graph := pool.info.graph) is not None:
            space = pool.info.name.removeprefix(graphs["name"][graph].as_py())
            pool.info = replace(pool.info, name=labels[graph] + space)
