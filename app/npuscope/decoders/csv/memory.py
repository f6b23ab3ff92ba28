"""Memory from operator_memory, memory_record, npu_module_mem, npu_mem and static_op_mem."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from npuscope.columns.arrays import contiguous, equals, matches, numbers, relabel, stacked, within
from npuscope.decoders import memory_rows
from npuscope.decoders.csv.table import CsvTable, read_tables
from npuscope.decoders.fields import LATEST_NS
from npuscope.decoders.static_plan import static_plan_pools
from npuscope.limits import MIB
from npuscope.schema.part import Part
from npuscope.schema.upload import DecodeContext, Files
from npuscope.schema.vocabulary import GRAPH_ENGINE, PYTORCH

_GE_PREFIX = "^cann::"
_MINDSPORE = "MindSpore"
_MINDSPORE_MEGABYTE = 1000 << 10
"""Its memory_record.csv divides bytes by 1,024 and then by 1,000. Its other files do not."""


def _read_blocks(table: CsvTable) -> pa.Table:
    """msprof's own file has no release times, and GE's blocks only."""
    names, starts, has_release = table.text("name"), table.times("allocationtime"), table.has("releasetime")
    columns = {
        "name": relabel(names, lambda labels: pc.replace_substring_regex(labels, _GE_PREFIX, "")),
        "size_bytes": table.sizes("size"),
        "start": starts,
        "end": table.times("releasetime") if has_release else pc.add(starts, table.durations("duration")),
        "active_end": table.times("activereleasetime"),
        "device_id": table.devices(),
        "from_ge": matches(names, _GE_PREFIX) | (not has_release),
        # torch_npu leaves an unknown cell empty.
        "from_mindspore": np.full(table.length, table.is_filled_with("activereleasetime", "N/A")),
    }
    for event in memory_rows.EVENTS:
        columns |= {f"{event}_{kind}": table.sizes(f"{event}total{kind}") for kind in memory_rows.TOTAL_KINDS}
    complete = table.complete_rows("size and time", columns["size_bytes"], pc.coalesce(starts, columns["end"]))
    return pa.table(columns).filter(complete)


def _read_records(table: CsvTable) -> pa.Table:
    """RECORDS, and a `rank`. MindSpore writes the rank where the device belongs, except in the rows of GE."""
    components, numbered, times = table.text("component"), table.devices(), table.times("timestamp")
    is_timed = table.complete_rows("time", times)
    # With no allocator's rows to name the writer, only the missing Stream Ptr column tells it from torch_npu.
    by_header = equals(components, "APP").all() and table.has("totalactive") and not table.has("streamptr")
    from_mindspore = bool(by_header or matches(components, f"(?i)^{_MINDSPORE}").any())
    megabyte = _MINDSPORE_MEGABYTE if from_mindspore else MIB
    is_rank = ~equals(components, GRAPH_ENGINE) & from_mindspore
    columns = {"component": components, "device_id": pc.if_else(is_rank, None, numbered), "at": times}
    totals = {f"{kind}_bytes": table.sizes(f"total{kind}", megabyte=megabyte) for kind in memory_rows.TOTAL_KINDS}
    records = memory_rows.rows(memory_rows.RECORDS, columns | totals)
    return records.append_column("rank", pc.if_else(is_rank, numbered, None).filter(is_timed))


def _read_samples(table: CsvTable) -> pa.Table:
    times, keys = table.times("timestamp"), ("ddr", "hbm") if table.has("hbm") else ("totalreserved",)
    sizes = {key: table.sizes(key) for key in keys}
    samples = pa.table({"name": table.text("component", "event"), "device": table.devices(), "at": times, **sizes})
    return samples.filter(table.complete_rows("time and size", times, *sizes.values()))


def _read_static_rows(table: CsvTable) -> pa.Table:
    columns = {
        "graph": table.integers("graphid"),
        "start": table.integers("nodeindexstart"),
        "end": table.integers("nodeindexend"),
        "size": table.sizes("size"),
    }
    unsigned = [within(column, stop=LATEST_NS) for column in columns.values()]
    parents = relabel(table.text("modelname"), lambda labels: pc.if_else(pc.equal(labels, "0"), None, labels))
    rows = pa.table({"name": table.text("opname"), "parent": parents, **columns})
    return rows.filter(table.complete_rows("graph id, node indexes and size", *unsigned))


def decode_allocators(files: Files, context: DecodeContext) -> Part:
    """operator_memory and memory_record, or either alone."""
    found = read_tables(files, context, lambda one: (_read_blocks if one.has("allocationtime") else _read_records)(one))
    blocks = [rows for rows in found if "from_ge" in rows.column_names]
    recorded = [rows for rows in found if "component" in rows.column_names]
    ranks = {rank for rows in recorded for rank in rows["rank"].drop_null().unique().to_pylist()}
    records = stacked([memory_rows.RECORDS.empty_table(), *(rows.drop_columns("rank") for rows in recorded)])
    lifetimes, stated = memory_rows.BLOCKS.empty_table(), records[:0]
    if blocks:
        lifetimes, stated = memory_rows.blocks_and_records(stacked(blocks), records)
    framework = _MINDSPORE if any(numbers(rows["from_mindspore"]).any() for rows in blocks) else PYTORCH
    pools = memory_rows.allocator_pools(lifetimes, records, stated, framework)
    *samples, reserved = map(contiguous, records.select(["component", "device_id", "at", "reserved_bytes"]).columns)
    usage = memory_rows.usage_counters(*samples, Memory=reserved)
    return replace(usage, name=files[0].name, rank=ranks.pop() if len(ranks) == 1 else None, pools=pools)


def decode_usage(files: Files, context: DecodeContext) -> Part:
    *samples, ddr, hbm = map(contiguous, stacked(read_tables(files, context, _read_samples)).columns)
    return replace(memory_rows.usage_counters(*samples, DDR=ddr, HBM=hbm), name=files[0].name)


def decode_modules(files: Files, context: DecodeContext) -> Part:
    samples = stacked(read_tables(files, context, _read_samples))
    return replace(memory_rows.module_counters(*map(contiguous, samples.columns[:4])), name=files[0].name)


def decode_static_plans(files: Files, context: DecodeContext) -> Part:
    rows = stacked(read_tables(files, context, _read_static_rows))
    graphs, starts, ends, sizes = (numbers(rows[name]) for name in ("graph", "start", "end", "size"))
    pools = static_plan_pools(rows["name"], rows["parent"], graphs, starts, ends, sizes, equals(rows["name"], "TOTAL"))
    return Part(files[0].name, pools=pools)
