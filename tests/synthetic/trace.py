"""Writes a synthetic trace_view.json of any size, in torch_npu's form and about the proportions of real ones."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints

START_NS = 1_760_000_000_000_000_000

_BYTES_PER_LAUNCH = 10_500
_LAUNCHES_PER_STEP = 2_000
_LAUNCHES_PER_COLLECTIVE = 50
_PIECES_PER_COLLECTIVE = 72
_SLOT_NS = 100_000

_PYTHON, _MAIN, _QUEUE = 4242, 4242, 4250
_PROCESSES = {"CANN": 7, "Ascend Hardware": 13, "Communication": 15, "HBM": 17, "NPU MEM": 19, "Acc PMU": 21}
_PROCESSES |= {"QoS": 22, "Overlap Analysis": 23}
_CANN, _HARDWARE, _COMMUNICATION, _HBM, _MEMORY, _PMU, _QOS, _OVERLAP = _PIDS = [
    _PYTHON * 1024 + index * 32 for index in _PROCESSES.values()
]
_COMPUTE_STREAM, _COLLECTIVE_STREAM, _PLANES = 2, 4, 8

_VERBS = ("Add", "Mul", "MatMul", "Cast", "Softmax", "RmsNorm", "Gelu", "Transpose", "Concat", "Slice", "Conv", "Sum")

Column: TypeAlias = str | int | Ints | pa.Array


class TraceCounts(NamedTuple):
    """The rows that decoding the trace must give."""

    slices: int
    tasks: int
    flows: int
    """Arrows between two slices. Those to tasks are not rows of their own."""
    counters: int


def write_trace(path: Path, size_bytes: int, seed: int = 0) -> TraceCounts:
    """Writes whole steps until the file has about `size_bytes`."""
    writer = _Steps(np.random.default_rng(seed))
    with path.open("wb") as file:
        file.write(b"[")
        while writer.step == 0 or size_bytes - file.tell() >= _BYTES_PER_LAUNCH:
            launches = min(max((size_bytes - file.tell()) // _BYTES_PER_LAUNCH, 1), _LAUNCHES_PER_STEP)
            for events in writer.next_step(launches):
                offsets = np.frombuffer(events.buffers()[1], np.int32, len(events) + 1)
                file.write(events.buffers()[2][: offsets[-1]])
        file.write(json.dumps(list(_metadata()))[1:].encode())
    return TraceCounts(writer.slices, writer.tasks, writer.flows, writer.counters)


class _Steps:
    def __init__(self, random: np.random.Generator) -> None:
        self.step = self.slices = self.tasks = self.flows = self.counters = 0
        self._random = random
        self._launched = 0
        kinds = [f"{verb}V{version}" for version in range(50) for verb in _VERBS]
        frames = [
            f"model/layers/block_{index % 97}.py({20 + index * 7 % 900}): forward_{index}" for index in range(3000)
        ]
        stacks = [";\\r\\n".join(f"/opt/app/{frames[frame]}" for frame in row) for row in self._draw(3000, (2000, 13))]
        self._frames, self._stacks = pa.array(frames), pa.array(stacks)
        self._operators = pa.array([f"aten::{kind.lower()}" for kind in kinds])
        self._calls = pa.array([f"aclnn{kind}" for kind in kinds])
        self._kernels = pa.array([f"aclnn{kind}_{kind}AiCore_{kind}" for kind in kinds])

    def next_step(self, launches: int) -> Iterator[pa.Array]:
        """Arrays of events, one sort after another, as the exporter writes them."""
        number = self._launched + np.arange(launches)
        slot = START_NS + (number + self.step + 1) * _SLOT_NS + self._draw(2_000, launches)
        kind = self._skewed(len(self._calls), launches)
        self.step += 1
        self._launched += launches
        whole_step = (slot[:1] - _SLOT_NS // 2, np.array([(launches + 1) * _SLOT_NS - 2_000]))
        yield self._host(f"ProfilerStep#{self.step}", _PYTHON, _MAIN, *whole_step, "cpu_op", '"Sequence number": -1')
        yield from self._framework(slot, kind, number)
        yield from self._launches(slot, kind, number)
        yield from self._collectives(slot[::_LAUNCHES_PER_COLLECTIVE], number[::_LAUNCHES_PER_COLLECTIVE])
        yield from self._counters(slot)

    def _framework(self, slot: Ints, kind: Ints, number: Ints) -> Iterator[pa.Array]:
        start, duration = self._nested(slot + 15_000, 50_000, 4)
        kinds = (np.repeat(kind, 4) + np.tile(np.arange(3, -1, -1), len(slot))) % len(self._operators)
        shape = [64 << self._draw(7, len(start)) for _ in range(2)]
        args: list[Column] = ['"Sequence number": ', np.repeat(number, 4), ', "Fwd thread id": 0, "Input Dims": "']
        args += [shape[0], ",", shape[1], ";\\r\\n", shape[1], '", "Input type": "c10::Half;\\r\\nc10::Half", ']
        args += ['"Call stack": "', self._stacks.take(np.repeat(self._skewed(2000, len(slot)), 4)), '"']
        events = self._host(self._operators.take(kinds), _PYTHON, _MAIN, start, duration, "cpu_op", *args)
        yield events.take(np.argsort(start + duration))

        start, duration = self._nested(slot, 90_000, 6)
        frame = number[0] * 6 + np.arange(len(start))
        names = self._frames.take(self._skewed(len(self._frames), len(start)))
        args = ['"Python id": ', frame + 1, ', "Python parent id": ', frame]
        yield self._host(names, _PYTHON, _MAIN, start, duration, "python_function", *args)

    def _launches(self, slot: Ints, kind: Ints, number: Ints) -> Iterator[pa.Array]:
        calls, count = self._calls.take(kind), len(slot)
        enqueue, dequeue, correlation = slot + 30_000, slot + 42_000, ('"correlation_id": ', number)
        yield self._host("Enqueue", _PYTHON, _MAIN, enqueue, 3_000 + self._draw(5_000, count), "enqueue", *correlation)
        length = 30_000 + self._draw(5_000, count)
        yield self._host(_join("Dequeue@", calls), _PYTHON, _QUEUE, dequeue, length, "dequeue", *correlation)
        yield _flow("s", "enqueue_to_dequeue", "async_task_queue", number, _PYTHON, _MAIN, enqueue)
        yield _flow("f", "enqueue_to_dequeue", "async_task_queue", number, _PYTHON, _QUEUE, dequeue)
        self.flows += count

        for depth, (level, name) in enumerate((("acl", calls), ("node", "launch"), ("runtime", "KernelLaunch"))):
            args: list[Column] = [f'"Thread Id": {_QUEUE}, "Mode": "ACL_OP", "level": "{level}", "id": "', name]
            args += ['", "item_id": "0", "connection_id": ', number * 3 + depth]
            length = 24_000 - 8_000 * depth + self._draw(1_000, count)
            title = _join(("AscendCL@", "Node@", "Runtime@")[depth], name)
            yield self._host(title, _CANN, _QUEUE, dequeue + 2_000 * (depth + 1), length, None, *args)

        start, duration = slot + 80_000 + self._draw(5_000, count), 1_000 + self._draw(85_000, count)
        yield self._task(
            self._kernels.take(kind), "AI_CORE", _COMPUTE_STREAM, start, duration, number, 0xFFFFFFFF, number * 3 + 1
        )
        launch_id = _join('"4006486', number + 10**12, '"')
        for phase, pid, tid, at in (("s", _CANN, _QUEUE, dequeue + 4_500), ("f", _HARDWARE, _COMPUTE_STREAM, start)):
            yield _flow(phase, _join("HostToDevice4006486", number + 10**12), "HostToDevice", launch_id, pid, tid, at)
        yield _flow("s", "torch_to_npu", "async_npu", start, _PYTHON, _MAIN, slot + 21_000)
        yield _flow("f", "torch_to_npu", "async_npu", start, _HARDWARE, _COMPUTE_STREAM, start)
        yield _complete("Computing", _OVERLAP, 0, start, duration, None)
        yield _complete("Free", _OVERLAP, 3, (start + duration)[:-1], start[1:] - (start + duration)[:-1], None)

    def _collectives(self, slot: Ints, number: Ints) -> Iterator[pa.Array]:
        count = len(slot) * _PIECES_PER_COLLECTIVE
        length = _PIECES_PER_COLLECTIVE * 1_000 + self._draw(20_000, len(slot))
        args: list[Column] = [
            '"connection_id": -1, "model id": 4294967295, "data_type": "FP16", "alg_type": "MESH-RING"'
        ]
        args += [', "count": ', 1024 << self._draw(12, len(slot))]
        yield _complete(_join("hcom_allReduce__586_", number, "_1"), _COMMUNICATION, 0, slot, length, None, *args)
        self.tasks += len(slot)

        context = np.arange(count) % _PIECES_PER_COLLECTIVE
        start, duration = np.repeat(slot, _PIECES_PER_COLLECTIVE) + context * 1_000, self._draw(2_000, count)
        task = np.repeat(number, _PIECES_PER_COLLECTIVE)
        names = pa.array(["Notify Wait", "Write Value", "SDMA"]).take(self._draw(3, count))
        yield self._task(names, names, _COLLECTIVE_STREAM, start, duration, task, context, -1)
        args = ['"notify_id": "', self._draw(4096, count), '", "duration estimated(us)": ', _microseconds(duration)]
        args += [f', "stream id": {_COLLECTIVE_STREAM}, "task id": ', task % 65536, ', "context id": ', context]
        args += [', "task type": "', names, '", "src rank": 0, "dst rank": 1, "transport type": "SDMA", "size(Byte)": ']
        args += [self._draw(1 << 22, count), ', "data type": "FP16", "link type": "HCCS", "bandwidth(GB/s)": ']
        args += [self._reals(20, count), ', "model id": 4294967295']
        yield _complete(names, _COMMUNICATION, 1 + context % _PLANES, start, duration, None, *args)

    def _counters(self, slot: Ints) -> Iterator[pa.Array]:
        def sampled(names: Sequence[str], pid: int, times: Ints, *args: Column) -> pa.Array:
            self.counters += len(times)
            name = pa.array(names).take(np.arange(len(times)) % len(names))
            head = ('{"name": "', name, '", "ts": "', _microseconds(times), f'", "pid": {pid}, "tid": 0, "args": {{')
            return _join(*head, *args, '}, "ph": "C"}, ')

        times = (slot[:, None] + np.arange(13) * 7_000).ravel()
        level = self._skewed(200, len(times))
        names = ("read_bandwidth", "write_bandwidth", "read_ost", "write_ost")
        yield sampled(names, _PMU, times, '"value": ', level, ', "acc_id": ', np.arange(len(times)) // 4 % 24)
        times = (slot[:, None] + np.arange(7) * 13_000).ravel()
        yield sampled(("QoS OTHERS", "QoS AIC", "QoS SDMA"), _QOS, times, '"value": ', self._draw(3_000, len(times)))
        names_by_die = [f"HBM {die}/Read" for die in range(4)]
        yield sampled(names_by_die, _HBM, slot, '"Read(MB/s)": ', self._reals(400_000, len(slot)))
        used = 2_000_000 + self._draw(1 << 20, len(slot[::2]))
        yield sampled(("APP/Memory", "Device/Memory"), _MEMORY, slot[::2], '"KB": ', used, ".0")

    def _host(
        self, name: Column, pid: int, tid: int, start: Ints, length: Ints, category: str | None, *args: Column
    ) -> pa.Array:
        self.slices += len(start)
        return _complete(name, pid, tid, start, length, category, *args)

    def _task(
        self,
        name: Column,
        kind: Column,
        stream: int,
        start: Ints,
        length: Ints,
        task: Ints,
        context: Column,
        call: Column,
    ) -> pa.Array:
        self.tasks += len(start)
        args = ['"Model Id": 4294967295, "Task Type": "', kind, f'", "Physic Stream Id": {stream}, "Task Id": ']
        args += [
            task % 65536,
            ', "Batch Id": ',
            task // 65536,
            ', "Subtask Id": ',
            context,
            ', "connection_id": ',
            call,
        ]
        return _complete(name, _HARDWARE, stream, start, length, None, *args)

    def _nested(self, start: Ints, length: int, depth: int) -> tuple[Ints, Ints]:
        """`depth` slices within each other, from each start."""
        inset = np.tile(np.arange(depth) * 2_000, len(start))
        return np.repeat(start, depth) + inset, length - 2 * inset - self._draw(1_000, len(inset))

    def _draw(self, below: int, shape: int | tuple[int, int]) -> Ints:
        return self._random.integers(below, size=shape)

    def _skewed(self, below: int, count: int) -> Ints:
        """Small values are common and every value occurs, as with the names in a real model."""
        return (self._random.random(count) ** 3 * below).astype(np.int64)

    def _reals(self, below: int, count: int) -> pa.Array:
        return pa.array(self._random.random(count) * below)


def _complete(
    name: Column, pid: int, tid: Column, start: Ints, length: Ints, category: str | None, *args: Column
) -> pa.Array:
    """The framework writes the phase first, and msprof, whose events have no category, writes it last."""
    place = ('"name": "', name, f'", "pid": {pid}, "tid": ', tid, ', "ts": "', _microseconds(start), '", "dur": ')
    body: tuple[Column, ...] = (*place, _microseconds(length), f', "cat": "{category}"' if category else "")
    body += (', "args": {', *args, "}") if args else ()
    return _join('{"ph": "X", ', *body, "}, ") if category else _join("{", *body, ', "ph": "X"}, ')


def _flow(phase: str, name: Column, category: str, identifier: Column, pid: int, tid: int, at: Ints) -> pa.Array:
    head = (f'{{"ph": "{phase}", "bp": "e", "name": "', name, '", "id": ', identifier)
    return _join(*head, f', "pid": {pid}, "tid": {tid}, "ts": "', _microseconds(at), f'", "cat": "{category}"}}, ')


def _microseconds(nanoseconds: Ints) -> pa.Array:
    return pc.binary_replace_slice(pc.ascii_lpad(pa.array(nanoseconds).cast(pa.string()), 4, "0"), -3, -3, ".")


def _join(*columns: Column) -> pa.Array:
    texts = [str(one) if isinstance(one, str | int) else pc.cast(one, pa.string()) for one in columns]
    return pc.binary_join_element_wise(*texts, "")


def _metadata() -> Iterator[dict[str, Any]]:
    threads = {
        _PYTHON: {tid: f"Thread {tid}" for tid in (_MAIN, _QUEUE)},
        _CANN: {_QUEUE: f"Thread {_QUEUE}"},
        _HARDWARE: {stream: f"Stream {stream}" for stream in (_COMPUTE_STREAM, _COLLECTIVE_STREAM)},
        _COMMUNICATION: {0: "Group 0 Communication"} | {plane + 1: f"Plane {plane}" for plane in range(_PLANES)},
        _OVERLAP: {0: "Computing", 3: "Free"},
    }
    for pid, name in zip([_PYTHON, *_PIDS], ["Python", *_PROCESSES], strict=True):
        label = "CPU" if pid in (_PYTHON, _CANN) else "NPU 0"
        yield {"name": "process_name", "pid": pid, "tid": 0, "args": {"name": name}, "ph": "M"}
        yield {"name": "process_labels", "pid": pid, "tid": 0, "args": {"labels": label}, "ph": "M"}
        for tid, thread in threads.get(pid, {}).items():
            yield {"name": "thread_name", "pid": pid, "tid": tid, "args": {"name": thread}, "ph": "M"}
