"""Writes synthetic Ascend 910B captures."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from app.demo.capture.files import CaptureFiles
from app.demo.capture.memory import memory_events, write_memory_samples, write_operator_memory, write_static_plan
from app.demo.capture.tasks import TaskWriter
from app.demo.capture.work import Allocation, Kernel, PlanRow, Tensor, Work, schedule
from app.demo.framework import write_framework

_OP_TYPES = {
    "AI_CORE": ("MatMulV2", "MatMulV3", "BatchMatMulV2", "Conv2D", "Conv2DBackpropInput", "GroupedMatmul"),
    "AI_VECTOR_CORE": ("Add", "Mul", "Cast", "RmsNorm", "SwiGlu", "Transpose", "ConcatD", "Slice", "ApplyAdamW"),
    "MIX_AIC": ("FlashAttentionScore", "FlashAttentionScoreGrad"),
    "AI_CPU": ("IndexPut", "TopK"),
}
_CORE_SHARES = (0.3, 0.68, 0.01, 0.01)
_DISTINCT_KERNELS = 4000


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
) -> Path:
    """Writes a PROF folder inside `folder` and returns it. Each iteration of `work` is marked as a step, from 1.

    `module_memory` maps modules such as HCCL to bytes, and turns on device, process and module memory samples.
    `framework` adds torch_npu's FRAMEWORK files beside the PROF folder; the allocations are then PyTorch's.
    `jitter` is the fraction by which durations vary. `launches` stops part-way through an iteration.
    """
    rng = np.random.default_rng(seed)
    plan = schedule(work, launches or iterations * len(work), rng, jitter)
    end_ns = int(plan.end.max()) + 1_000_000
    files = CaptureFiles(folder / f"PROF_{(rank or 0) + 1:06}_20260101000000000_SYNTHETIC", rank, [device])
    TaskWriter(files, work, plan, rng).write()
    write_static_plan(files, static_plan)
    events = memory_events(allocations, plan, len(work))
    if framework:
        write_framework(folder, work, plan, events, rank, device)
    else:
        write_operator_memory(files, events, work)
    if module_memory is not None:
        write_memory_samples(files, module_memory, events, end_ns)
    files.close(end_ns)
    return files.folder


def write_large_capture(folder: Path, kernels: int, seed: int, rank: int | None = None) -> Path:
    """A capture of exactly `kernels` compute tasks, with thousands of names and shapes, and PMU counters."""
    rng = np.random.default_rng(seed)
    work = [_random_kernel(rng, index) for index in range(min(kernels, _DISTINCT_KERNELS))]
    return write_capture(folder, work, rank=rank, device=(rank or 0) % 8, jitter=0.1, seed=seed, launches=kernels)


def _random_kernel(rng: np.random.Generator, index: int) -> Kernel:
    core = list(_OP_TYPES)[rng.choice(len(_OP_TYPES), p=_CORE_SHARES)]
    op_type = _OP_TYPES[core][rng.integers(len(_OP_TYPES[core]))]
    data_type = ("FLOAT16", "DT_BF16", "FLOAT", "INT32")[rng.integers(4)]
    tensors = [
        Tensor(tuple((8 * rng.integers(1, 512, rng.integers(1, 5))).tolist()), data_type)
        for _ in range(8 if core == "MIX_AIC" else rng.integers(2, 6))
    ]
    return Kernel(
        name=f"model/layers.{index // 50}/{op_type}_{index}",
        op_type=op_type,
        core=core,
        stream=2 if rng.random() < 0.85 else int(rng.integers(3, 6)),
        duration_ns=int(rng.lognormal(9.8, 1.1)) + 1_000,
        inputs=tensors[:-1],
        outputs=tensors[-1:],
        blocks=2 if core == "MIX_AIC" else int(rng.integers(1, 49)),
        gap_ns=int(rng.exponential(2_000)) + 100,
    )
