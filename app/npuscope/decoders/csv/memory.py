"""Memory from operator_memory, memory_record, npu_module_mem, npu_mem and static_op_mem."""

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from npuscope.columns.arrays import contiguous, equals, matches, numbers, relabel, stacked, within
from npuscope.decoders import memory_rows
from npuscope.decoders.csv.table import CsvTable, read_tables
from npuscope.decoders.fields import LATEST_NS
from npuscope.decoders.static_plan import static_plan_pools
from npuscope.schema.part import Part
from npuscope.schema.upload import DecodeContext, Files

_GE_PREFIX = "^cann::"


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
    }
    for event in memory_rows.EVENTS:
        columns |= {f"{event}_{kind}": table.sizes(f"{event}total{kind}") for kind in memory_rows.TOTAL_KINDS}
    complete = table.complete_rows("size and time", columns["size_bytes"], pc.coalesce(starts, columns["end"]))
    return pa.table(columns).filter(complete)


def _read_records(table: CsvTable) -> pa.Table:
    columns = {"component": table.text("component"), "device_id": table.devices(), "at": table.times("timestamp")}
    table.complete_rows("time", columns["at"])
    totals = {f"{kind}_bytes": table.sizes(f"total{kind}") for kind in memory_rows.TOTAL_KINDS}
    return memory_rows.rows(memory_rows.RECORDS, columns | totals)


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
    records = stacked(
        [memory_rows.RECORDS.empty_table(), *(rows for rows in found if "component" in rows.column_names)]
    )
    lifetimes, stated = (
        memory_rows.blocks_and_records(stacked(blocks)) if blocks else (memory_rows.BLOCKS.empty_table(), records[:0])
    )
    *samples, reserved = map(contiguous, records.select(["component", "device_id", "at", "reserved_bytes"]).columns)
    usage = memory_rows.usage_counters(*samples, Memory=reserved)
    return replace(usage, name=files[0].name, pools=memory_rows.allocator_pools(lifetimes, records, stated))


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
