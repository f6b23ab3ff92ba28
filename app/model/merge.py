"""Joins parts into one, keeping their row numbers valid."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from app.model.args import Args
from app.model.part import Part

EVENT_TABLES = ("tasks", "slices", "args", "flows", "counters", "steps")


def merge_parts(parts: Sequence[Part]) -> Part:
    """Every row of every part, in order. The name, rank and level are the first that any part states."""
    merged = Part(
        name=parts[0].name,
        rank=next((part.rank for part in parts if part.rank is not None), None),
        level=next((part.level for part in parts if part.level is not None), None),
        devices=list({device.id: device for part in reversed(parts) for device in part.devices}.values()),
    )
    events: dict[str, list[pa.Table]] = {name: [] for name in EVENT_TABLES}
    graph_tables: dict[str, list[pa.Table]] = {}
    slices = args = graphs = 0
    for part in parts:
        offsets = dict.fromkeys(("launch", "operator", "source", "target"), slices)
        offsets |= {"track": len(merged.tracks), "args": args}
        for name, pieces in events.items():
            pieces.append(shifted(getattr(part, name), offsets))
        for name, table in part.graph_tables.items():
            links = [column for column in table.column_names if column == "graph" or column.endswith("_graph")]
            graph_tables.setdefault(name, []).append(shifted(table, dict.fromkeys(links, graphs)))
        for pool in part.pools:
            graph = None if pool.info.graph is None else pool.info.graph + graphs
            merged.pools.append(replace(pool, info=replace(pool.info, graph=graph)))
        merged.tracks += part.tracks
        slices += len(part.slices)
        args += len(Args(part.args))
        graphs += len(part.graph_tables.get("graphs", ()))
    for name, pieces in events.items():
        setattr(merged, name, stacked(pieces))
    merged.graph_tables = {name: stacked(pieces) for name, pieces in graph_tables.items()}
    return merged


def stacked(pieces: Sequence[pa.Table]) -> pa.Table:
    """Tables one under another. A column that some lack, such as a PMU metric, is null there."""
    return pa.concat_tables([piece for piece in pieces if len(piece)] or pieces[:1], promote_options="default")


def shifted(table: pa.Table, offsets: dict[str, int]) -> pa.Table:
    for index, column in enumerate(table.schema):
        if offset := offsets.get(column.name):
            table = table.set_column(index, column, pc.add(table.column(index), pa.scalar(offset, column.type)))
    return table
