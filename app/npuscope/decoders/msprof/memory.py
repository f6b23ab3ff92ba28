"""Static plans, the graph engine's allocator, and samples of device, process and module memory."""

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, text, within
from npuscope.columns.joins import distinct
from npuscope.decoders.allocations import allocation_lifetimes
from npuscope.decoders.memory_rows import module_counters, usage_counters
from npuscope.decoders.msprof import enums, layouts
from npuscope.decoders.msprof.builder import PartBuilder
from npuscope.decoders.msprof.clocks import Clocks
from npuscope.decoders.msprof.folders import Folder
from npuscope.decoders.msprof.layouts import NONE32, Records
from npuscope.decoders.msprof.records import read_records, select
from npuscope.decoders.msprof.strings import Strings
from npuscope.decoders.static_plan import static_plan_pools
from npuscope.schema import tables
from npuscope.schema.part import Pool
from npuscope.schema.report import Report
from npuscope.schema.rows import PoolInfo
from npuscope.schema.vocabulary import GRAPH_ENGINE

_MOST_BYTES = 1 << 48


def plausible(records: Records, report: Report, smallest: int = -_MOST_BYTES) -> Records:
    """The records whose size could be that of a buffer."""
    sound = (records["size"] >= smallest) & (records["size"] <= _MOST_BYTES)
    report.note("bad-memory-record", (~sound).sum())
    return select(records, sound)


def static_plans(host: Folder, strings: Strings) -> list[Pool]:
    records = plausible(read_records(host, layouts.STATIC_OP_MEM), host.report, smallest=0)
    return static_plan_pools(
        strings.column(strings.of_hashes(records["name"])),
        strings.column(strings.of_hashes(records["parent"])),
        records["graph"].astype(np.int64),
        np.minimum(records["start"], NONE32).astype(np.int64),
        np.minimum(records["end"], NONE32).astype(np.int64),
        records["size"].copy(),
        records["name"] == 0,
    )


def allocator_totals(events: Records, times: Ints) -> pa.Table:
    order = np.argsort(times, kind="stable")
    stated = [figure for figure in ("allocated", "reserved", "active") if figure in (events.dtype.names or ())]
    totals = {"at": times[order]} | {f"{figure}_bytes": within(events[figure][order]) for figure in stated}
    return tables.build(tables.TOTALS, totals)


def engine_allocators(host: Folder, strings: Strings, clocks: Clocks) -> list[Pool]:
    records = plausible(read_records(host, layouts.TASK_MEMORY_INFO), host.report)
    pools = []
    for device in np.unique(records["device"]).tolist():
        events = select(records, records["device"] == device)
        info = PoolInfo(GRAPH_ENGINE, "allocator", None if device >> 31 else device, GRAPH_ENGINE)
        names, times = strings.column(strings.of_hashes(events["owner"])), clocks.host_ns(events["tick"])
        lifetimes = allocation_lifetimes(names, events["address"], times, events["size"], host.report)
        pools.append(Pool(info, lifetimes, allocator_totals(events, times)))
    return pools


def add_memory_samples(folder: Folder, clocks: Clocks, builder: PartBuilder) -> None:
    offset = "wide_offset_us" if folder.value("info.json", "version") == "2.0" else "offset_us"
    for layout in (layouts.DEVICE_MEMORY, layouts.PROCESS_MEMORY):
        if len(records := read_records(folder, layout)):
            scopes = text(np.minimum(records["whole_device"], 2), ["app", "device", None])
            samples = (pa.repeat(folder.device, len(records)), pa.array(clocks.sample_ns(records[offset])))
            sizes = {kind: pa.array(records[kind.lower()]) for kind in ("DDR", "HBM")}
            builder.add_counters(usage_counters(scopes, *samples, **sizes))
    if len(records := read_records(folder, layouts.MODULE_MEMORY)):
        modules, codes = distinct(records["module"])
        names = text(codes, [enums.MODULES.get(module, str(module)) for module in modules.tolist()])
        samples = (pa.repeat(folder.device, len(records)), pa.array(clocks.host_ns(records["tick"])))
        builder.add_counters(module_counters(names, *samples, pa.array(records["reserved"])))
