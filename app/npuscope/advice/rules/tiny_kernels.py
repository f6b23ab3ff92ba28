from collections.abc import Iterator

import numpy as np

from npuscope.advice.devices import is_gpu_trace
from npuscope.advice.host import gap_costs, scaled_gaps
from npuscope.advice.measuring import host_judge
from npuscope.advice.rule import Finding, Rule
from npuscope.columns.joins import lookup, rows_of
from npuscope.storage.profile import Profile

LONGEST_GAP_NS, LONGEST_KERNEL_NS = 200_000, 20_000

_ON_A_GPU = 'Replay the sequence as one graph: `torch.cuda.CUDAGraph`, or `torch.compile(mode="reduce-overhead")`.'
_IN_A_GRAPH = "These kernels already run as a graph. Fuse neighbouring operators, or use a larger batch."


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge = host_judge(profile)
    gaps = judge.devices.gaps
    lengths, durations = gaps.end - gaps.start, lookup(profile.numbers("tasks", "duration_ns"), gaps.task)
    before_kernel = lookup(profile.numbers("tasks", "is_computing"), gaps.task, False)
    is_tiny = before_kernel & (lengths <= LONGEST_GAP_NS) & (durations < np.minimum(lengths, LONGEST_KERNEL_NS))
    gaps = rows_of(gaps, is_tiny)
    if found := judge.weigh(gap_costs(profile, gaps)):
        is_graph = (profile.numbers("tasks", "model_id")[gaps.task] >= 0).mean() > 0.5
        yield found.finding(
            f"The device idles before kernels that are shorter than the wait for them, for {found.amount}.",
            lambda change: change.scale_gaps(*scaled_gaps(profile, gaps.device, gaps.start, gaps.end), 0),
            _IN_A_GRAPH if is_graph else _ON_A_GPU if is_gpu_trace(profile) else None,
        )


RULE = Rule(
    code="tiny-kernels",
    topic="host",
    title="Kernels are too small to keep the device busy",
    trigger="Gaps of up to 200 µs, each before a kernel that is shorter than both the gap and 20 µs, take 3% of the "
    "step.",
    saving="Those gaps are removed.",
    remedy="Replay the sequence as one graph: `torch.npu.NPUGraph`, or `cudagraph_mode` `FULL_DECODE_ONLY` in "
    "vllm-ascend.",
    fired_on_real_files=True,
    inspect=_inspect,
)
