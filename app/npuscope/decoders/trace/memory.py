"""Kineto's `[memory]` and `[OutOfMemory]` events, as one pool for each device and one for the host."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, numbers, within
from npuscope.columns.joins import distinct_rows, innermost, lookup
from npuscope.columns.sorting import rows_by_key
from npuscope.decoders.allocations import allocation_lifetimes
from npuscope.decoders.trace.args import MemberColumns
from npuscope.decoders.trace.calls import OPERATOR_CATEGORIES
from npuscope.decoders.trace.events import Spans, Trace
from npuscope.decoders.trace.flows import lane_of
from npuscope.schema import tables
from npuscope.schema.part import Pool
from npuscope.schema.report import Report
from npuscope.schema.rows import PoolInfo
from npuscope.schema.vocabulary import HOST, MEMORY_EVENT, PYTORCH

_FAILURE = "[OutOfMemory]"
_HOST_TYPE = 0
_ONLY_ALLOCATES = r"^aten::(empty|resize_$)"
"""The operator around one of these is the one that owns the block."""


def memory_pools(trace: Trace, slices: Spans, used_devices: list[int], report: Report) -> list[Pool]:
    memory_name, failure_name = (pc.index(trace.names, name).as_py() for name in (MEMORY_EVENT, _FAILURE))
    if max(memory_name, failure_name) < 0:
        return []
    rows = np.flatnonzero((slices.name == memory_name) | (slices.name == failure_name))
    rows = rows[np.argsort(slices.start[rows], kind="stable")]
    members, times, has_failed = (
        MemberColumns(trace.args, slices.args[rows]),
        slices.start[rows],
        slices.name[rows] == failure_name,
    )
    addresses, sizes = numbers(members["Addr"]), numbers(members["Bytes"], 0)
    types, ids = numbers(members["Device Type"]), numbers(members["Device Id"])
    allocated, reserved = numbers(members["Total Allocated"]), numbers(members["Total Reserved"])
    is_sound = (sizes != 0) & ((addresses >= 0) | has_failed)
    report.note("undecoded-records", np.count_nonzero(~is_sound), records="Memory events with no address or size")
    names = _owners(trace, slices, rows)
    processes = trace.codes(lambda signature: signature.pid)[slices.signature[rows]]
    groups = rows_by_key(np.where(is_sound, distinct_rows(processes, types, ids)[0], -1))
    groups.pop(-1, None)
    on_devices = sum(types[own[0]] != _HOST_TYPE for own in groups.values())

    pools = []
    for own in sorted(groups.values(), key=lambda own: (types[own[0]] == _HOST_TYPE, ids[own[0]])):
        if types[own[0]] == _HOST_TYPE:
            info = PoolInfo(HOST, "allocator", None, HOST)
        else:
            # These events number a device among the visible ones, and kernels can give its real id.
            device = used_devices[0] if on_devices == len(used_devices) == 1 else int(ids[own[0]])
            info = PoolInfo(PYTORCH, "allocator", device if 0 <= device < 1 << 31 else None, PYTORCH)
        events, failed = own[~has_failed[own]], own[has_failed[own]]
        # The host's allocator keeps no cache, and reports 0.
        totals = {"allocated_bytes": within(allocated[own]), "reserved_bytes": within(reserved[own], 1)}
        lifetimes = allocation_lifetimes(names.take(events), addresses[events], times[events], sizes[events], report)
        failures = tables.build(
            tables.FAILURES, {"at": times[failed], "size_bytes": np.clip(sizes[failed], 0, 2**53 - 1)}
        )
        pools.append(
            Pool(info, lifetimes, tables.build(tables.TOTALS, {"at": times[own], **totals}), failures=failures)
        )
    return pools


def _owners(trace: Trace, slices: Spans, rows: Ints) -> pa.Array:
    """The name of the innermost operator around each event on its thread."""
    operators = np.flatnonzero(trace.per_signature(lambda one: one.category in OPERATOR_CATEGORIES)[slices.signature])
    only_allocates = numbers(pc.match_substring_regex(trace.names, _ONLY_ALLOCATES))[slices.name[operators]]
    lanes, found = trace.codes(lane_of)[slices.signature], np.full(len(rows), -1)
    for chosen in (operators[~only_allocates], operators[only_allocates]):
        left, starts = np.flatnonzero(found < 0), slices.start[chosen]
        ranges = (lanes[chosen], starts - 1, starts + slices.duration[chosen])
        found[left] = lookup(chosen, innermost(*ranges, lanes[rows[left]], slices.start[rows[left]]))
    return trace.named(lookup(slices.name, found))
