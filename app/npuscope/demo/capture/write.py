"""Writes synthetic Ascend 910B captures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from npuscope.demo.capture.files import CaptureFiles
from npuscope.demo.capture.loop import loop_of, write_synchronising
from npuscope.demo.capture.memory import memory_events, write_memory_samples, write_operator_memory, write_static_plan
from npuscope.demo.capture.tasks import TaskWriter
from npuscope.demo.capture.work import Allocation, PlanRow, Work, schedule
from npuscope.demo.framework import write_framework


def write_capture(
    folder: Path,
    work: Sequence[Work],
    iterations: int = 1,
    *,
    static_plan: Sequence[PlanRow] = (),
    allocations: Sequence[Allocation] = (),
    module_memory: Mapping[str, int] | None = None,
    framework: bool = False,
    rank: int | None = None,
    device: int = 0,
    jitter: float = 0,
    seed: int = 0,
    launches: int | None = None,
    loading_ns: int = 0,
) -> Path:
    """Writes a PROF folder inside `folder` and returns it. Each iteration of `work` is marked as a step, from 1.

    `module_memory` maps modules such as HCCL to bytes, and turns on device, process and module memory samples.
    `framework` adds torch_npu's FRAMEWORK files beside the PROF folder; the allocations are then PyTorch's.
    `jitter` is the fraction by which durations vary. `launches` stops part-way through an iteration.
    With `loading_ns`, the host loads a batch for that long before each iteration, and waits for its result.
    """
    rng = np.random.default_rng(seed)
    timing = schedule(work, launches or iterations * len(work), rng, jitter)
    loop = loop_of(timing, loading_ns) if loading_ns else None
    timing = loop.timing if loop else timing
    end_ns = int(timing.end.max()) + 1_000_000
    files = CaptureFiles(folder / f"PROF_{(rank or 0) + 1:06}_20260101000000000_SYNTHETIC", rank, [device])
    TaskWriter(files, work, timing, rng).write()
    if loop:
        write_synchronising(files, loop.reading)
    write_static_plan(files, static_plan)
    events = memory_events(allocations, timing, len(work))
    if framework:
        write_framework(folder, work, timing, events, rank, device, [loop.loading, loop.reading] if loop else [])
    else:
        write_operator_memory(files, events, work)
    if module_memory is not None:
        write_memory_samples(files, module_memory, events, end_ns)
    files.close(end_ns)
    return files.folder
