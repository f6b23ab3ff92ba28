"""The Python side of a torch_npu capture: operators, the task queue, Python frames, steps and allocators."""

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, numbers, repeated_text, text, within
from npuscope.columns.groups import group_by
from npuscope.columns.joins import Column, innermost, key, latest, lookup, pair_begins_with_ends, shared_keys
from npuscope.decoders import workspace
from npuscope.decoders.allocations import allocation_lifetimes
from npuscope.decoders.autograd import function_sequences
from npuscope.decoders.msprof import layouts
from npuscope.decoders.msprof.builder import PartBuilder
from npuscope.decoders.msprof.clocks import Clock, Clocks
from npuscope.decoders.msprof.folders import Folders, megahertz, member, whole_number
from npuscope.decoders.msprof.items import Items, read_items
from npuscope.decoders.msprof.memory import allocator_totals, plausible
from npuscope.decoders.msprof.python_frames import read_frames
from npuscope.decoders.msprof.records import select
from npuscope.decoders.msprof.strings import NO_TEXT, Strings
from npuscope.schema import tables
from npuscope.schema.part import Pool
from npuscope.schema.rows import PoolInfo
from npuscope.schema.vocabulary import (
    CALL_STACK,
    DEQUEUE,
    ENQUEUE,
    EVALUATION,
    FORWARD_TO_BACKWARD,
    FRAMEWORK_OPERATOR,
    INPUT_SHAPES,
    INPUT_TYPES,
    PYTHON_FRAME,
    PYTORCH,
    SEQUENCE_NUMBER,
    TASK_QUEUE,
    WORKSPACE,
    Role,
)

_NPU, _RELEASE, _WORKSPACE = 20, 2, 1
_ALLOCATORS = {0: PYTORCH, _WORKSPACE: WORKSPACE}
_DETAILS = (INPUT_TYPES, INPUT_SHAPES, CALL_STACK, "Module Hierarchy", "flops")
_FIELDS, _FIELDS_OF_SEPTEMBER_2024, _OLDEST_FIELDS = (2, 3, 4, 8, 9, 10), (3, 4, 5, 8, 9, 10), (3, 4, 5, 6, 7, 8)
"""The numbers of an operator's name, then of each of its details."""
_ALLOCATING = ("empty_tensor", "malloc_workspace")
"""Ranges that torch_npu puts around every allocation. The operator around them is the one that owns the block."""


class Framework:
    def __init__(self, folders: Folders, strings: Strings, clocks: Clocks, builder: PartBuilder) -> None:
        self._folders, self._strings, self._clocks, self._builder = folders, strings, clocks, builder
        self._report, self._unread = folders.host.report, dict(folders.framework)
        self._add_operators()
        self._add_queue()
        self._add_frames()
        self._add_allocators()
        for file in self._unread.values():
            self._report.skip(file.path, file.kind, f"npuscope does not decode {file.name}.")
            self._report.note("undecoded-records", records=f"Records of the kind {file.name}")

    def operators_behind(self, threads: Column, times: Ints) -> Ints:
        """The slice of the operator that made a CANN call, through the task queue or directly."""
        return lookup(self._operator_slices, self._operator_behind(threads, times))

    def _operator_behind(self, threads: Column, times: Ints) -> Ints:
        dequeue = innermost(*self._dequeues, threads, times)
        return np.where(dequeue < 0, self._operator_at(threads, times), lookup(self._dequeued_operators, dequeue))

    def _operator_at(self, threads: Column, times: Ints) -> Ints:
        return innermost(*self._operators, threads, times)

    def _read(self, name: str, *variants: np.dtype[np.void]) -> Items:
        return read_items(self._unread.pop(f"torch.{name}", None), variants, self._report)

    def _codes(self, column: pa.Array) -> Ints:
        return lookup(self._strings.codes(column.dictionary.to_pylist()), numbers(column))

    def _ns(self, ticks: Column) -> Ints:
        """By the capture's clock if there is one, else by the anchors in profiler_info.json."""
        if not len(ticks):
            return np.zeros(0, np.int64)
        info = self._folders.profiler_info
        # Releases that do not state it always wrote monotonic nanoseconds.
        counts = bool(member(info, "start_info", "syscnt_enable")) if "config" in info or "start_info" in info else None
        if self._clocks.begin_ns is not None:
            return self._clocks.monotonic_ns(ticks) if counts is False else self._clocks.host_ns(ticks)
        tick, monotonic = (whole_number(member(info, "start_info", name)) for name in ("start_cnt", "start_monotonic"))
        date, same = (
            whole_number(member(info, "end_info", name)) for name in ("collectionTimeEnd", "MonotonicTimeEnd")
        )
        epoch, mhz = (date - same if date and same else 0), megahertz(member(info, "start_info", "freq"))
        if counts and mhz and tick is not None and monotonic is not None:
            return Clock(epoch + monotonic, tick, mhz).ns(ticks)
        if counts is False:
            return np.clip(ticks, 0, 1 << 60).astype(np.int64) + epoch
        return self._clocks.host_ns(ticks)

    def _add_operators(self) -> None:
        items, strings = self._read("op_range", *layouts.TORCH_OPERATOR), self._strings
        name_field, *detail_fields = _operator_fields(items)
        names = self._codes(items.text(name_field))
        names[names == NO_TEXT] = strings.code("")
        threads, starts = items.fixed["thread"], self._ns(items.fixed["start"])
        ends = self._ns(np.maximum(items.fixed["start"], items.fixed["end"]))

        details = {name: self._codes(items.text(field)) for name, field in zip(_DETAILS, detail_fields, strict=True)}
        stacks = strings.column(details.pop(CALL_STACK))
        labels = strings.column(names)
        sequences = function_sequences(labels, items.fixed["sequence"])
        _, firsts, places = np.unique(key(*details.values(), sequences), return_index=True, return_inverse=True)
        texts = {name: strings.column(codes[firsts]) for name, codes in details.items()}
        args = self._builder.args(texts | {SEQUENCE_NUMBER: within(sequences[firsts])})[places]
        category = repeated_text(FRAMEWORK_OPERATOR, len(names))
        columns = {"name": labels, "category": category, "args": args, "call_stack": stacks}
        slices = self._builder.slices(Role.FRAMEWORK, threads, starts, ends, **columns)

        self._add_backward_flows(items, names, starts, slices)

        owns = ~strings.starting_with(names, "ProfilerStep#") & ~strings.among(names, *_ALLOCATING)
        self._operators = (threads[owns], starts[owns] - 1, ends[owns])
        self._operator_slices, self._operator_names = slices[owns], names[owns]

    def _add_backward_flows(self, items: Items, names: Ints, starts: Ints, slices: Ints) -> None:
        """A backward node names its forward thread, and has the sequence number of its forward operator."""
        sequences, is_node = items.fixed["sequence"], items.fixed["forward_thread"] != 0
        is_evaluation = self._strings.starting_with(names, EVALUATION)
        nodes, others = (np.flatnonzero((sequences >= 0) & ~is_evaluation & side) for side in (is_node, ~is_node))
        if len(nodes):
            sources = _forward_operators(items.fixed, starts, nodes, others)
            flows = {"source": slices[sources[sources >= 0]], "target": slices[nodes[sources >= 0]]}
            kinds = repeated_text(FORWARD_TO_BACKWARD, len(flows["source"]))
            self._builder.add("flows", tables.FLOWS, {"kind": kinds, **flows})

    def _add_queue(self) -> None:
        items, strings = self._read("op_mark", layouts.TORCH_MARK), self._strings
        marks, times = items.fixed, self._ns(items.fixed["tick"])
        # An enqueue gets its id only once it is in the queue, so its first mark always has the id 0.
        groups = key(marks["thread"], marks["category"] >> 1)
        opening, closing = pair_begins_with_ends(groups, times, marks["category"] & 1 == 0)
        self._report.note("unpaired-records", len(marks) - 2 * len(opening), "info", records="enqueue or dequeue marks")
        threads, ids, starts, ends = marks["thread"][opening], marks["correlation"][closing], *times[[opening, closing]]
        is_dequeue = marks["category"][opening] >= 2
        enqueues, dequeues = np.flatnonzero(~is_dequeue), np.flatnonzero(is_dequeue)

        names = self._codes(items.text(1 if 1 in items.fields else 2))[opening]
        names[names == NO_TEXT] = strings.code("")
        names[enqueues] = strings.rename(names[enqueues], lambda name: f"Enqueue@{name}")
        names[dequeues] = strings.rename(names[dequeues], lambda name: f"Dequeue@{name}")
        category = text(is_dequeue.astype(np.int32), [ENQUEUE, DEQUEUE])
        slices = self._builder.slices(
            Role.FRAMEWORK, threads, starts, ends, name=strings.column(names), category=category
        )

        sources = lookup(enqueues, latest(ids[enqueues], starts[enqueues], ids[dequeues], ends[dequeues]))
        linked = sources >= 0
        flows = {"source": slices[sources[linked]], "target": slices[dequeues[linked]]}
        self._builder.add("flows", tables.FLOWS, {"kind": repeated_text(TASK_QUEUE, linked.sum()), **flows})
        self._dequeues = (threads[dequeues], starts[dequeues] - 1, ends[dequeues])
        self._dequeued_operators = np.where(linked, self._operator_at(threads[sources], starts[sources]), -1)

    def _add_frames(self) -> None:
        if calls := self._unread.pop("torch.python_tracer_func", None):
            frames = read_frames(calls, self._unread.pop("torch.python_tracer_hash", None), self._report)
            columns = {"name": frames.name, "category": repeated_text(PYTHON_FRAME, len(frames.name))}
            self._builder.slices(Role.FRAMEWORK, frames.thread, self._ns(frames.start), self._ns(frames.end), **columns)

    def _add_allocators(self) -> None:
        records = plausible(self._read("memory_usage", *layouts.TORCH_MEMORY).fixed, self._report)
        on_npu = records["device_kind"] == _NPU
        self._report.note("undecoded-records", (~on_npu).sum(), records="Memory events of the CPU")
        records = select(records, on_npu)
        records["size"] = np.where(_field(records, "action") == 0, records["size"], -np.abs(records["size"]))
        # torch_npu numbers a device among the visible ones, and the capture by its real id.
        visible, real = np.unique(records["device"]).tolist(), list(self._folders.devices)
        device_ids = dict(zip(visible, real if len(real) == len(visible) == 1 else visible, strict=True))
        is_unlabelled = workspace.is_unlabelled(
            records["allocated"], records["reserved"], _field(records, "active", -1)
        )
        is_unlabelled &= "component" not in (records.dtype.names or ())
        components = np.where(is_unlabelled, _WORKSPACE, _field(records, "component"))
        for name in ("reserved", "active") if is_unlabelled.any() else ():
            records[name][is_unlabelled] = -1
        pools = key(records["device"], components)
        for pool, first in zip(*np.unique(pools, return_index=True), strict=True):
            allocator = _ALLOCATORS.get(int(components[first]), f"Component {components[first]}")
            info = PoolInfo(allocator, "allocator", device_ids[int(records["device"][first])], allocator)
            self._add_pool(info, select(records, pools == pool))

    def _add_pool(self, info: PoolInfo, events: layouts.Records) -> None:
        times = self._ns(events["tick"])
        totals = allocator_totals(events, times)
        if info.allocator == WORKSPACE and "component" in (events.dtype.names or ()):
            is_loan = workspace.loan_events(events["address"], times, events["size"])
            events, times = select(events, is_loan), times[is_loan]
        names = self._strings.column(lookup(self._operator_names, self._operator_behind(events["thread"], times)))
        releases = _field(events, "action") == _RELEASE
        lifetimes = allocation_lifetimes(names, events["address"], times, events["size"], self._report, releases)
        self._builder.part.pools.append(Pool(info, lifetimes, totals))


def _forward_operators(operators: layouts.Records, starts: Ints, nodes: Ints, others: Ints) -> Ints:
    """Each thread counts its own sequence numbers, and a backward thread that recomputes can repeat the main one's.

    A node names its forward thread by PyTorch's own id. That is the thread on which most such nodes find their number.
    """
    sequences, threads = operators["sequence"], operators["thread"].astype(np.int64)
    on_any = lookup(others, latest(sequences[others], starts[others], sequences[nodes], starts[nodes]))
    named, same = (
        group_by(operators["forward_thread"][nodes]),
        group_by(operators["forward_thread"][nodes], threads[on_any]),
    )
    votes = same.sums(on_any >= 0)[same.of_row]
    usual = threads[on_any[named.rows_holding(votes, named.maxima(votes))]][named.of_row]
    theirs, wanted = shared_keys((threads[others], sequences[others]), (usual, sequences[nodes]))
    return lookup(others, latest(theirs, starts[others], wanted, starts[nodes]))


def _field(events: layouts.Records, name: str, missing: int = 0) -> Column:
    """Older layouts lack some fields."""
    return events[name] if name in (events.dtype.names or ()) else np.full(len(events), missing, np.int8)


def _operator_fields(items: Items) -> tuple[int, ...]:
    """The fixed part grew some weeks before the name moved to field 2, and releases were made in between."""
    if items.fixed.dtype == layouts.TORCH_OPERATOR[1]:
        return _OLDEST_FIELDS
    return _FIELDS if _FIELDS[0] in items.fields else _FIELDS_OF_SEPTEMBER_2024
