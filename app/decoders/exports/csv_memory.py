"""Memory from operator_memory, memory_record, npu_module_mem, npu_mem and static_op_mem."""

import pyarrow as pa
import pyarrow.compute as pc

from app.decoders.exports import kinds, memory
from app.decoders.exports.csv_table import CsvTable
from app.decoders.exports.fields import matches, relabel, valid_id
from app.decoders.static_plan import static_plan_pools
from app.model.columns import numbers, whole
from app.model.part import Part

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
    for event in memory.EVENTS:
        columns |= {f"{event}_{kind}": table.sizes(f"{event}total{kind}") for kind in memory.TOTAL_KINDS}
    complete = table.complete_rows("size and time", columns["size_bytes"], pc.coalesce(starts, columns["end"]))
    return pa.table(columns).filter(complete)


def _read_records(table: CsvTable) -> pa.Table:
    columns = {"component": table.text("component"), "device_id": table.devices(), "at": table.times("timestamp")}
    table.complete_rows("time", columns["at"])
    totals = {f"{kind}_bytes": table.sizes(f"total{kind}") for kind in memory.TOTAL_KINDS}
    return memory.rows(memory.RECORDS, columns | totals)


def _read_samples(table: CsvTable) -> pa.Table:
    times = table.times("timestamp")
    sizes = pc.add(table.sizes("ddr"), table.sizes("hbm")) if table.has("hbm") else table.sizes("totalreserved")
    samples = pa.table(
        {"name": table.text("component", "event"), "device": table.devices(), "at": times, "size": sizes}
    )
    return samples.filter(table.complete_rows("time and size", times, sizes))


def _read_static_rows(table: CsvTable) -> pa.Table:
    columns = {
        "graph": table.integers("graphid"),
        "start": table.integers("nodeindexstart"),
        "end": table.integers("nodeindexend"),
        "size": table.sizes("size"),
    }
    unsigned = [valid_id(column, none=-1) for column in columns.values()]
    parents = relabel(table.text("modelname"), lambda labels: pc.if_else(pc.equal(labels, "0"), None, labels))
    rows = pa.table({"name": table.text("opname"), "parent": parents, **columns})
    return rows.filter(table.complete_rows("graph id, node indexes and size", *unsigned))


READERS = {
    kinds.OPERATOR_MEMORY: _read_blocks,
    kinds.MEMORY_RECORD: _read_records,
    kinds.MODULE_MEMORY: _read_samples,
    kinds.DEVICE_MEMORY: _read_samples,
    kinds.STATIC_PLAN: _read_static_rows,
}
"""Each gives rows that stack across a file's slices, for the functions below."""


def allocators(blocks: pa.Table | None, records: pa.Table | None) -> Part:
    none = memory.RECORDS.empty_table()
    lifetimes, stated = memory.blocks_and_records(blocks) if blocks else (memory.BLOCKS.empty_table(), none)
    return Part("allocators", pools=memory.allocator_pools(lifetimes, records or none, stated))


def process_usage(records: pa.Table) -> Part:
    return usage(records.select(["component", "device_id", "at", "reserved_bytes"]))


def usage(samples: pa.Table) -> Part:
    return memory.usage_counters(*map(whole, samples.columns))


def modules(samples: pa.Table) -> Part:
    return memory.module_counters(*map(whole, samples.columns))


def static_plans(rows: pa.Table) -> Part:
    graphs, starts, ends, sizes = (numbers(rows[name]) for name in ("graph", "start", "end", "size"))
    is_total = matches(rows["name"], "^TOTAL$")
    return Part("plans", pools=static_plan_pools(rows["name"], rows["parent"], graphs, starts, ends, sizes, is_total))
