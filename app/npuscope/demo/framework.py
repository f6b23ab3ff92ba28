"""Writes synthetic FRAMEWORK files, as torch_npu leaves them beside a capture."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.joins import Column
from npuscope.columns.sorting import first_of_group
from npuscope.demo.capture.files import HOST_MHZ, HOST_TICK, MONOTONIC_NS, ORIGIN_NS, PROCESS, host_ticks
from npuscope.demo.capture.loop import HostCall
from npuscope.demo.capture.memory import MemoryEvents
from npuscope.demo.capture.records import Records, filled, packed
from npuscope.demo.capture.tasks import LAUNCH_THREAD
from npuscope.demo.capture.work import Caller, Kernel, Schedule, Work

_ITEM_HEAD = packed("u2 type, u4 length")
_OPERATOR = packed(
    "i8 start, i8 end, i8 sequence, u8 process, u8 thread, u8 end_thread, u8 forward_thread, u1 scope, u1 is_async"
)
_MARK = packed("i8 tick, u8 category, u8 correlation, u8 thread, u8 process")
_CALL = packed("i8 tick, u8 thread, u8 process, u8 name, u1 event")
_CALL_NAME = packed("u8 name")
_MEMORY = packed(
    "i8 address, i8 tick, i8 size, i8 allocated, i8 reserved, i8 active, i8 stream,"
    "i1 device_kind, i1 device, u1 component, u1 action, u1 is_external, u8 thread, u8 process"
)


class _Call(NamedTuple):
    """A caller's time around some neighbouring launches, in each whole iteration."""

    caller: Caller
    starts: Column
    ends: Column


def _encode_items(item_type: int, fixed: Records, fields: Sequence[Mapping[int, str]], choice: Column) -> bytes:
    """One item per record of `fixed`, followed by the text fields `fields[choice]`."""
    encoded = [
        b"".join(_heads(number, [len(text.encode())]).tobytes() + text.encode() for number, text in texts.items())
        for texts in fields
    ]
    tails = pa.array(encoded, pa.large_binary()).take(choice)
    heads = _heads(item_type, pc.binary_length(tails).to_numpy() + fixed.itemsize)
    items = pc.binary_join_element_wise(_binary(heads), _binary(fixed), tails, pa.scalar(b"", pa.large_binary()))
    return bytes(items.buffers()[2][: pc.sum(pc.binary_length(items)).as_py() or 0])


def _heads(item_type: int, lengths: Sequence[int]) -> Records:
    return filled(_ITEM_HEAD, len(lengths), type=item_type, length=lengths)


def _binary(records: Records) -> pa.Array:
    buffers = [None, pa.py_buffer(records.view(np.uint8))]
    return pa.Array.from_buffers(pa.binary(records.itemsize), len(records), buffers).cast(pa.large_binary())


def write_framework(
    folder: Path,
    work: Sequence[Work],
    timing: Schedule,
    memory: MemoryEvents,
    rank: int | None,
    device: int,
    around: Sequence[HostCall] = (),
) -> None:
    """An operator, an enqueue and a dequeue for each launch, and a ProfilerStep for each iteration.

    `around` holds the calls that begin and end each iteration.
    """
    (folder / "FRAMEWORK").mkdir(parents=True, exist_ok=True)
    calls = _calls(work, timing)
    (folder / "FRAMEWORK/torch.op_range").write_bytes(
        _operators(work, timing, [call for call in calls if call.caller.kind == "range"], around)
    )
    if frames := [call for call in calls if call.caller.kind != "range"]:
        _write_frames(folder / "FRAMEWORK", frames)
    (folder / "FRAMEWORK/torch.op_mark").write_bytes(_queue_marks(work, timing))
    if len(memory.time):
        (folder / "FRAMEWORK/torch.memory_usage").write_bytes(_memory_usage(memory, device))
    info = {
        "config": {"experimental_config": {"_profiler_level": "Level1"}},
        "start_info": {
            "syscnt_enable": True,
            "freq": HOST_MHZ,
            "start_cnt": HOST_TICK,
            "start_monotonic": MONOTONIC_NS,
        },
        "end_info": {"collectionTimeEnd": ORIGIN_NS + 10**9, "MonotonicTimeEnd": MONOTONIC_NS + 10**9},
        "rank_id": rank,
    }
    (folder / ("profiler_info.json" if rank is None else f"profiler_info_{rank}.json")).write_bytes(orjson.dumps(info))


def _calls(work: Sequence[Work], timing: Schedule) -> list[_Call]:
    launches = timing.launch[: len(timing.launch) // len(work) * len(work)].reshape(-1, len(work))
    calls = []
    for depth in range(max(len(item.callers) for item in work)):
        paths = [item.callers[: depth + 1] for item in work]
        for path, members in groupby(range(len(work)), paths.__getitem__):
            if len(path) > depth and (items := list(members)):
                starts, ends = launches[:, items[0]] - 50, launches[:, items[-1]] + 1_500 - 20 * depth
                calls.append(_Call(path[depth], starts, ends))
    return calls


def _write_frames(folder: Path, calls: list[_Call]) -> None:
    """Calls and returns in order of time, and the names that they refer to."""
    callers = list(dict.fromkeys(call.caller for call in calls))
    names = np.repeat([callers.index(call.caller) + 1 for call in calls], len(calls[0].starts))
    times = np.concatenate([call.starts for call in calls] + [call.ends for call in calls])
    order = np.argsort(times, kind="stable")
    events = {"tick": host_ticks(times[order]), "name": np.tile(names, 2)[order], "event": order >= len(names)}
    (folder / "torch.python_tracer_func").write_bytes(filled(_CALL, len(times), **events, thread=PROCESS).tobytes())
    texts = [{1: f"{one.name}######{one.instance}" if one.kind == "module" else one.name} for one in callers]
    rows = np.arange(len(callers))
    (folder / "torch.python_tracer_hash").write_bytes(
        _encode_items(5, filled(_CALL_NAME, len(rows), name=rows + 1), texts, rows)
    )


def _operators(work: Sequence[Work], timing: Schedule, ranges: list[_Call], around: Sequence[HostCall]) -> bytes:
    fields = []
    for item in work:
        inputs = item.inputs if isinstance(item, Kernel) else ()
        texts = {
            2: item.operator or item.name,
            3: ";".join(tensor.data_type.lower() for tensor in inputs),
            4: ";".join(",".join(map(str, tensor.shape)) for tensor in inputs),
            8: item.call_stack,
        }
        fields.append({number: text for number, text in texts.items() if text})
    step_starts = (around[0].starts if around else timing.launch[first_of_group(timing.iteration)]) - 100
    step_ends = np.append(step_starts[1:], (around[-1].ends if around else timing.end).max() + 100)
    fields += [{2: f"ProfilerStep#{step + 1}"} for step in range(len(step_starts))]
    choice = np.append(timing.work, np.arange(len(work), len(fields)))
    starts, ends = np.append(timing.launch, step_starts), np.append(timing.launch + 1_000, step_ends)
    for call in [*(HostCall(one.caller.name, "", one.starts, one.ends) for one in ranges), *around]:
        choice = np.append(choice, np.full(len(call.starts), len(fields)))
        starts, ends = np.append(starts, call.starts), np.append(ends, call.ends)
        fields.append({number: text for number, text in ((2, call.name), (8, call.call_stack)) if text})
    times = {"start": host_ticks(starts), "end": host_ticks(ends)}
    fixed = filled(_OPERATOR, len(choice), **times, sequence=-1, thread=PROCESS)
    return _encode_items(1, fixed, fields, choice)


def _queue_marks(work: Sequence[Work], timing: Schedule) -> bytes:
    launch, category = np.divmod(np.arange(4 * len(timing.work)), 4)
    fixed = filled(
        _MARK,
        len(launch),
        tick=host_ticks(timing.launch[launch] + np.array([400, 700, 1_100, 3_800])[category]),
        category=category,
        correlation=np.where(category == 0, 0, launch),  # the queue has yet to give the id
        thread=np.where(category < 2, PROCESS, LAUNCH_THREAD),
    )
    return _encode_items(2, fixed, [{1: item.name} for item in work], timing.work[launch])


def _memory_usage(memory: MemoryEvents, device: int) -> bytes:
    """Each free is followed by the release of its block."""
    rows = np.repeat(np.arange(len(memory.time)), 1 + (memory.size < 0))
    fixed = filled(
        _MEMORY,
        len(rows),
        address=memory.address[rows],
        tick=host_ticks(memory.time[rows]),
        size=memory.size[rows],
        allocated=memory.allocated[rows],
        reserved=memory.reserved[rows],
        active=memory.allocated[rows],
        device_kind=20,
        device=device,
        action=(memory.size[rows] < 0) * np.where(first_of_group(rows), 1, 2),
        thread=PROCESS,
    )
    return _encode_items(3, fixed, [{}], np.zeros(len(rows), np.int64))
