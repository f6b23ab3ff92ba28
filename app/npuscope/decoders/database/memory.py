"""Allocator pools and memory counters of an exported database."""

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import equals, first_known, matches, numbers, repeated_text, stacked
from npuscope.decoders import memory_rows
from npuscope.decoders.allocations import allocation_lifetimes
from npuscope.decoders.database.labels import Labels
from npuscope.decoders.database.sqlite import Columns, Database, Rows
from npuscope.decoders.fields import device_ids
from npuscope.schema.part import Part, merge_parts
from npuscope.schema.report import Report
from npuscope.schema.vocabulary import GRAPH_ENGINE

_SAMPLE: Columns = {"timestampNs": "time", "deviceId": "integer"}
TABLES: dict[str, Columns] = {
    "OP_MEMORY": {
        **dict.fromkeys(("name", "size", "streamPtr", "deviceId"), "integer"),
        **dict.fromkeys(("allocationTime", "releaseTime", "activeReleaseTime"), "time"),
        **{f"{event}_total_{kind}": "integer" for event in memory_rows.EVENTS for kind in memory_rows.TOTAL_KINDS},
    },
    "MEMORY_RECORD": {
        "timestamp": "time",
        **dict.fromkeys(("component", "deviceId", *(f"total_{kind}" for kind in memory_rows.TOTAL_KINDS)), "integer"),
    },
    "NPU_OP_MEM": {
        **_SAMPLE,
        **dict.fromkeys(("operatorName", "addr", "type", "size", "totalAllocate", "totalReserve"), "integer"),
    },
    "NPU_MEM": {**_SAMPLE, "type": "integer", "ddr": "integer", "hbm": "integer"},
    "NPU_MODULE_MEM": {**_SAMPLE, "moduleId": "integer", "totalReserved": "integer"},
}


def read_memory(database: Database, labels: Labels, report: Report) -> Part:
    records = _records(database.read("MEMORY_RECORD"), labels)
    blocks, records_of_blocks = memory_rows.blocks_and_records(_operator_blocks(database, labels), records)
    ge_blocks, ge_records = _ge_events(database.read("NPU_OP_MEM"), labels, report)
    # GE's own events have addresses, and the framework's tables only repeat them.
    if len(ge_records):
        blocks, records = (
            stacked([rows.filter(~equals(rows["component"], GRAPH_ENGINE)), own])
            for rows, own in ((blocks, ge_blocks), (records, ge_records))
        )
    usage, modules = database.read("NPU_MEM"), database.read("NPU_MODULE_MEM")
    module_names = first_known(labels(modules["moduleId"], "ENUM_MODULE"), modules["moduleId"].cast(pa.string()))
    part = merge_parts(
        [
            memory_rows.usage_counters(
                event_types(usage["type"], labels), *_sampled(usage), DDR=usage["ddr"], HBM=usage["hbm"]
            ),
            memory_rows.module_counters(module_names, *_sampled(modules), modules["totalReserved"]),
        ]
    )
    part.pools = memory_rows.allocator_pools(blocks, records, records_of_blocks)
    return part


def event_types(ids: pa.Array, labels: Labels) -> pa.Array:
    """Early releases keep `allocate`, `app` and the like in a table of their own."""
    return first_known(labels(ids, "ENUM_MEMORY"), labels(ids))


def _sampled(rows: Rows) -> tuple[pa.Array, pa.Array]:
    return device_ids(rows["deviceId"]), rows["timestampNs"]


def _operator_blocks(database: Database, labels: Labels) -> pa.Table:
    rows = database.read("OP_MEMORY")
    columns = {
        "name": labels(rows["name"]),
        "size_bytes": rows["size"],
        "start": rows["allocationTime"],
        "end": rows["releaseTime"],
        "active_end": rows["activeReleaseTime"],
        "device_id": device_ids(rows["deviceId"]),
        **{
            f"{event}_{kind}": rows[f"{event}_total_{kind}"]
            for event in memory_rows.EVENTS
            for kind in memory_rows.TOTAL_KINDS
        },
    }
    from_ge = numbers(rows["streamPtr"].is_null()) & database.has("OP_MEMORY", "streamPtr")
    return pa.table({**columns, "from_ge": from_ge})


def _records(rows: Rows, labels: Labels) -> pa.Table:
    columns = {
        "at": rows["timestamp"],
        "component": labels(rows["component"]),
        "device_id": device_ids(rows["deviceId"]),
    }
    return memory_rows.rows(
        memory_rows.RECORDS, columns | {f"{kind}_bytes": rows[f"total_{kind}"] for kind in memory_rows.TOTAL_KINDS}
    )


def _ge_events(rows: Rows, labels: Labels, report: Report) -> tuple[pa.Table, pa.Table]:
    devices, times = _sampled(rows)
    names, at, addresses = labels(rows["operatorName"]), numbers(times), numbers(rows["addr"], 0)
    sizes = numbers(rows["size"], 0)
    sizes = np.where(matches(event_types(rows["type"], labels), "^release$"), -np.abs(sizes), sizes)
    component = repeated_text(GRAPH_ENGINE, len(at))
    blocks = [memory_rows.BLOCKS.empty_table()]
    for _, device, members in memory_rows.series(component, devices):
        own = members[at[members] >= 0]
        lifetimes = allocation_lifetimes(names.take(own), addresses[own], at[own], sizes[own], report)
        owner = {"component": repeated_text(GRAPH_ENGINE, len(lifetimes)), "device_id": [device] * len(lifetimes)}
        blocks.append(
            memory_rows.rows(
                memory_rows.BLOCKS, dict(zip(lifetimes.column_names, lifetimes.columns, strict=True)) | owner
            )
        )
    totals = {"at": times, "allocated_bytes": rows["totalAllocate"], "reserved_bytes": rows["totalReserve"]}
    return stacked(blocks), memory_rows.rows(
        memory_rows.RECORDS, totals | {"component": component, "device_id": devices}
    )
