"""The host and device records of scheduled kernels and collectives, as an Ascend 910B writes them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from npuscope.columns.joins import Column, ordinals, rows_of, spread
from npuscope.columns.sorting import first_of_group
from npuscope.demo.capture import records
from npuscope.demo.capture.files import (
    CORE_MHZ,
    CUBE_CORES,
    PROCESS,
    VECTOR_CORES,
    CaptureFiles,
    device_ticks,
    host_ticks,
)
from npuscope.demo.capture.records import NONE32
from npuscope.demo.capture.work import Collective, Kernel, Schedule, Work

LAUNCH_THREAD = PROCESS + 1

_RUNTIME_TYPES = {
    "AI_CORE": "KERNEL_AICORE",
    "AI_VECTOR_CORE": "KERNEL_AIVEC",
    "AI_CPU": "KERNEL_AICPU",
    "MIX_AIC": "KERNEL_MIX_AIC",
    "MIX_AIV": "KERNEL_MIX_AIV",
    "COMMUNICATION": "MEMCPY_ASYNC",
}
_QUEUE_ENTRIES = {"AI_CPU": 1, "AI_VECTOR_CORE": 2, "COMMUNICATION": 11}
_CONTEXT_TYPES = {"MIX_AIC": 6, "MIX_AIV": 7}
_FFTS_TYPES = {"AI_CORE": 0, "AI_VECTOR_CORE": 1, "MIX_AIC": 4, "MIX_AIV": 4}
_OTHER_CORE_BLOCKS = 2
"""Blocks of a mixed kernel's second core for each block of its first."""


class TaskWriter:
    def __init__(self, files: CaptureFiles, work: Sequence[Work], timing: Schedule, rng: np.random.Generator) -> None:
        self.files, self.work, self.timing, self.rng = files, work, timing, rng
        self.cores = [item.core if isinstance(item, Kernel) else "COMMUNICATION" for item in work]
        self.names = files.hashes(item.name for item in work)[timing.work]
        self.streams = self._each([item.stream for item in work])
        waiting = self._each(
            [item.wait_ns / item.duration_ns if isinstance(item, Collective) and item.wait_ns else 0 for item in work]
        )
        self.waits = ((timing.end - timing.start) * waiting).astype(np.int64) // 20 * 20
        counts = 1 + (self.waits > 0)  # a wait takes the task id before its collective's
        self.batches, self.tasks = np.divmod(ordinals(np.repeat(self.streams, counts))[np.cumsum(counts) - 1], 1 << 16)
        self.blocks = self._each([item.blocks if isinstance(item, Kernel) else 0 for item in work])
        self.context_types = self._each([_CONTEXT_TYPES.get(core, 0) for core in self.cores])

    def write(self) -> None:
        self._write_waits()
        self._write_launches()
        self._write_tensors()
        self._write_collectives()
        self._write_task_log()
        self._write_counters()
        self._write_scheduler_log()

    def _each(self, values: Sequence[Any]) -> Column:
        """One value per work item, repeated for each of its launches."""
        return np.array(values)[self.timing.work]

    def _host(self, layout: records.Layout, rows: Column, after_ns: int, **fields: Any) -> None:
        ticks = host_ticks(self.timing.launch[rows] + after_ns)
        self.files.host(layout, len(rows), thread=LAUNCH_THREAD, tick=ticks, **fields)

    def _call(self, rows: Column, begin_ns: int, end_ns: int, **fields: Any) -> None:
        self._host(records.API, rows, begin_ns, end=host_ticks(self.timing.launch[rows] + end_ns), **fields)

    def _write_launches(self) -> None:
        files, rows = self.files, np.arange(len(self.names))
        op_types = [item.op_type if isinstance(item, Kernel) else item.name for item in self.work]
        calls = self._each([files.type(records.ACL_LEVEL, f"aclnn{op_type}") for op_type in op_types])
        self._call(rows, 1_200, 3_600, level=records.ACL_LEVEL, type=calls)
        self._call(rows, 1_600, 3_200, type=files.type(records.NODE_LEVEL, "launch"), item=self.names)
        self._host(
            records.NODE_BASIC_INFO,
            rows,
            3_000,
            type=files.type(records.NODE_LEVEL, "node_basic_info"),
            name=self.names,
            core=self._each([records.CORES[core] for core in self.cores]),
            op_type=files.hashes(op_types)[self.timing.work],
            blocks=self.blocks | np.where(self.context_types > 0, _OTHER_CORE_BLOCKS << 16, 0),
        )
        mixed = np.flatnonzero(self.context_types)
        context_type = files.type(records.NODE_LEVEL, "context_id_info")
        self._host(records.CONTEXT_ID_INFO, mixed, 3_000, type=context_type, name=self.names[mixed], count=1)

        task_types = self._each([files.type(records.RUNTIME_LEVEL, _RUNTIME_TYPES[core]) for core in self.cores])
        header = {"level": records.RUNTIME_LEVEL, "type": files.type(records.RUNTIME_LEVEL, "task_track"), "length": 24}
        header["device"] = files.devices[0]
        self._host(
            records.TASK_TRACK, rows, 2_400, stream=self.streams, task=self.tasks, task_type=task_types, **header
        )
        flips, flip_type = self._wraps(), files.type(records.RUNTIME_LEVEL, "FLIP_TASK")
        ids = {"stream": self.streams[flips], "flip": self.batches[flips]}
        self._host(records.TASK_TRACK, flips, 1_400, task_type=flip_type, **ids, **header)

    def _write_waits(self) -> None:
        files, rows = self.files, np.flatnonzero(self.waits)
        if not len(rows):
            return
        streams, tasks = self.streams[rows], (self.tasks[rows] - 1) % (1 << 16)
        track = {"level": records.RUNTIME_LEVEL, "type": files.type(records.RUNTIME_LEVEL, "task_track"), "length": 24}
        track |= {"device": files.devices[0], "task_type": files.type(records.RUNTIME_LEVEL, "NOTIFY_WAIT")}
        self._host(records.TASK_TRACK, rows, 2_100, stream=streams, task=tasks, **track)
        self._write_piece(rows, 2_200, "Notify_Wait", size=0)

    def _wraps(self) -> Column:
        return np.flatnonzero((self.tasks == 0) & (self.batches > 0))

    def _write_tensors(self) -> None:
        described = [
            [(role, tensor) for role, side in enumerate((item.inputs, item.outputs)) for tensor in side]
            if isinstance(item, Kernel)
            else []
            for item in self.work
        ]
        counts = np.array([-(-len(tensors) // 5) for tensors in described])
        firsts = np.cumsum(counts) - counts
        slots, used = np.zeros(counts.sum() * 5, records.TENSOR), np.zeros(counts.sum() * 5, bool)
        formats, types = records.FORMATS, records.DATA_TYPES
        for first, tensors in zip(firsts, described, strict=True):
            for slot, (role, tensor) in enumerate(tensors, first * 5):
                slots[slot] = (role, formats[tensor.format], types[tensor.data_type], (*tensor.shape, *[0] * 8)[:8])
                used[slot] = True
        rows, places = spread(counts[self.timing.work])
        templates = firsts[self.timing.work[rows]] + places
        self._host(
            records.TENSOR_INFO,
            rows,
            3_000,
            type=self.files.type(records.NODE_LEVEL, "tensor_info"),
            name=self.names[rows],
            count=used.reshape(-1, 5).sum(axis=1)[templates],
            tensors=slots.view("V220")[templates].view(records.TENSOR).reshape(-1, 5),
        )

    def _of_collectives(self, rows: Column) -> tuple[Column, Column, Column]:
        """Their groups, elements and ranks."""
        items = [item if isinstance(item, Collective) else Collective() for item in self.work]
        groups = self.files.hashes(item.group for item in items)[self.timing.work[rows]]
        elements, ranks = self._each([item.elements for item in items]), self._each([item.ranks for item in items])
        return groups, elements[rows], ranks[rows]

    def _write_collectives(self) -> None:
        files, level = self.files, records.COMMUNICATION_LEVEL
        rows = np.flatnonzero(self._each([isinstance(item, Collective) for item in self.work]))
        groups, elements, _ = self._of_collectives(rows)
        self._call(rows, 2_000, 2_800, level=level, type=files.type(level, "master"), item=self.names[rows])
        operator = {"type": files.type(records.NODE_LEVEL, "hccl_op_info"), "algorithm": files.hash("MESH")}
        self._host(
            records.HCCL_OP_INFO, rows, 3_000, count=elements, group=groups, data_type=records.HCCL_FP16, **operator
        )
        self._write_piece(rows, 2_600, "Reduce_Inline", size=2 * elements)

    def _write_piece(self, rows: Column, after_ns: int, name: str, size: Column | int) -> None:
        files, level, (groups, _, ranks) = self.files, records.COMMUNICATION_LEVEL, self._of_collectives(rows)
        self._host(
            records.HCCL_INFO,
            rows,
            after_ns,
            level=level,
            type=files.type(level, "master"),
            name=files.hash(name),
            local_rank=files.rank or 0,
            remote_rank=((files.rank or 0) + 1) % ranks,
            rank_count=ranks,
            context=NONE32,
            size=size,
            link=records.HCCS_LINK,
            group=groups,
            data_type=records.HCCL_FP16,
        )

    def _device(self, layout: records.Layout, rows: Column, head: Column, **fields: Any) -> None:
        ids = {"stream_word": self.streams[rows], "task": self.tasks[rows], "context_type": self.context_types[rows]}
        counter = np.arange(len(rows)) % 16 << 6
        self.files.device(self.files.devices[0], layout, len(rows), head=head | counter, **ids | fields)

    def _write_task_log(self) -> None:
        """A mixed kernel's context lasts as scheduled, and its task is slightly longer."""
        mixed, timing = self.context_types > 0, self.timing
        every, inner, waiting = np.arange(len(mixed)), np.flatnonzero(mixed), np.flatnonzero(self.waits)
        released = timing.start + self.waits
        groups = [
            (waiting, timing.start, records.TASK_START),
            (waiting, released, records.TASK_END),
            (every, released - 20 * mixed, records.TASK_START),
            (inner, timing.start, records.CONTEXT_START),
            (inner, timing.end, records.CONTEXT_END),
            (every, timing.end + 20 * mixed, records.TASK_END),
        ]
        times = np.concatenate([ticks[some] for some, ticks, _ in groups])
        order = np.argsort(times, kind="stable")
        rows = np.concatenate([some for some, _, _ in groups])[order]
        functions = np.concatenate([np.full(len(some), function) for some, _, function in groups])[order]
        tasks = (self.tasks[rows] - (order < 2 * len(waiting))) % (1 << 16)
        entries = self._each([_QUEUE_ENTRIES.get(core, 0) for core in self.cores])[rows]
        ffts = np.where(functions >= records.CONTEXT_START, 4 << 13, 0)
        self._device(
            records.STARS_SOC, rows, functions | entries << 10, tick=device_ticks(times[order]), ffts=ffts, task=tasks
        )

    def _write_counters(self) -> None:
        """One record for each task on a core, then one for each block of a mixed kernel's other core."""
        ffts_types = self._each([_FFTS_TYPES.get(core, -1) for core in self.cores])
        rows, places = spread((ffts_types >= 0) + (self.context_types > 0) * self.blocks * _OTHER_CORE_BLOCKS)
        timing, is_block = rows_of(self.timing, rows), places > 0
        on_vector = self._each([core in ("AI_VECTOR_CORE", "MIX_AIV") for core in self.cores])[rows] ^ is_block
        blocks = self.blocks[rows] * np.where(is_block, _OTHER_CORE_BLOCKS, 1)
        waves = -(-blocks // np.where(on_vector, VECTOR_CORES, CUBE_CORES))
        cycles = (timing.end - timing.start) * 9 // 10 * CORE_MHZ // 1000 * np.where(is_block, 1, blocks) // waves
        # Percent of the cycles, event by event, for cube and vector cores.
        ceilings = np.array([[90, 0, 30, 45, 90, 25, 2, 1], [90, 0, 35, 0, 90, 40, 2, 1]])[on_vector.astype(int)]
        shares = self.rng.integers(30, 100, (len(self.work), 8))[timing.work] * ceilings
        shares[:, 6] += 500
        self._device(
            records.FFTS_PROFILE,
            rows,
            np.where(is_block, records.BLOCK_PMU, records.TASK_PMU),
            ffts=ffts_types[rows] << 13 | (is_block & on_vector),
            cycles=cycles,
            counters=cycles[:, None] * shares // 10_000,
            start=device_ticks(timing.start + 20),
            end=device_ticks(timing.end - 20),
        )

    def _write_scheduler_log(self) -> None:
        files, timing, flips = self.files, self.timing, self._wraps()
        firsts = np.flatnonzero(first_of_group(timing.iteration))
        bounds = [np.minimum.reduceat(timing.start, firsts) - 100, np.maximum.reduceat(timing.end, firsts) + 100]
        files.device(
            files.devices[0],
            records.STEP_TRACE,
            2 * len(firsts),
            tag=records.STEP_TRACE_TAG,
            tick=device_ticks(np.stack(bounds, axis=1).ravel()),
            iteration=np.repeat(timing.iteration[firsts] + 1, 2),
            model=NONE32,
            point=np.tile([records.STEP_START, records.STEP_END], len(firsts)),
        )
        ids = {"stream_word": self.streams[flips], "flip": self.batches[flips]}
        ticks = device_ticks(timing.start[flips] - 40)
        files.device(files.devices[0], records.TASK_FLIP, len(flips), tag=records.TASK_FLIP_TAG, tick=ticks, **ids)
