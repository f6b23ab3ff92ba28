"""Large synthetic raw captures."""

from pathlib import Path

import numpy as np

from npuscope.demo.capture.work import Kernel, Tensor
from npuscope.demo.capture.write import write_capture

_OP_TYPES = {
    "AI_CORE": ("MatMulV2", "MatMulV3", "BatchMatMulV2", "Conv2D", "Conv2DBackpropInput", "GroupedMatmul"),
    "AI_VECTOR_CORE": ("Add", "Mul", "Cast", "RmsNorm", "SwiGlu", "Transpose", "ConcatD", "Slice", "ApplyAdamW"),
    "MIX_AIC": ("FlashAttentionScore", "FlashAttentionScoreGrad"),
    "AI_CPU": ("IndexPut", "TopK"),
}
_CORE_SHARES = (0.3, 0.68, 0.01, 0.01)
_DISTINCT_KERNELS = 4000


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
