"""Memory from operator_memory, memory_record, npu_module_mem, npu_mem and static_op_mem."""

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import contiguous, matches, numbers, relabel
from npuscope.decoders import kinds, memory_rows
from npuscope.decoders.csv.table import CsvTable
from npuscope.decoders.fields import valid_id
from npuscope.decoders.static_plan import static_plan_pools
from npuscope.schema.part import Part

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
    none = memory_rows.RECORDS.empty_table()
    lifetimes, stated = memory_rows.blocks_and_records(blocks) if blocks else (memory_rows.BLOCKS.empty_table(), none)
    return Part("allocators", pools=memory_rows.allocator_pools(lifetimes, records or none, stated))


def process_usage(records: pa.Table) -> Part:
    return usage(records.select(["component", "device_id", "at", "reserved_bytes"]))


def usage(samples: pa.Table) -> Part:
    return memory_rows.usage_counters(*map(contiguous, samples.columns))


def modules(samples: pa.Table) -> Part:
    return memory_rows.module_counters(*map(contiguous, samples.columns))


def static_plans(rows: pa.Table) -> Part:
    graphs, starts, ends, sizes = (numbers(rows[name]) for name in ("graph", "start", "end", "size"))
    is_total = matches(rows["name"], "^TOTAL$")
    return Part("plans", pools=static_plan_pools(rows["name"], rows["parent"], graphs, starts, ends, sizes, is_total))
