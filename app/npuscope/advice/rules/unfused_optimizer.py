from collections.abc import Iterator

import numpy as np

from npuscope.advice.devices import is_gpu_trace
from npuscope.advice.host import scaled_gaps, slices_named, spans, windows
from npuscope.advice.kernels import kernel_costs, kernels_where
from npuscope.advice.measuring import Judge
from npuscope.advice.needs import FRAMEWORK, LINKS
from npuscope.advice.rule import Finding, Rule
from npuscope.columns.arrays import Ints
from npuscope.columns.joins import innermost, rows_of
from npuscope.services.tasks import name_matches
from npuscope.storage.profile import Profile

LEAST_KERNELS = 20
_FUSED = "(?i)foreach|fused|multi_tensor_apply"
_ON_A_GPU = "Pass `foreach=True` or `fused=True` to the optimizer."


def _updates(profile: Profile, judge: Judge) -> tuple[Ints, Ints]:
    """The kernels of the optimizer steps that have many, and each one's optimizer step."""
    launches, operators = (profile.numbers("tasks", link) for link in ("launch", "operator"))
    links = np.where(operators >= 0, operators, launches)
    rows = kernels_where(profile, (links >= 0) & ~name_matches(profile, _FUSED))
    ranges = windows(profile, slices_named(profile, r"^Optimizer\.step#"))
    asked_at = spans(profile, links[rows])[0] + 1
    owners = innermost(ranges.device, ranges.start, ranges.end, judge.devices.of_task[rows], asked_at)
    rows, owners = rows[owners >= 0], owners[owners >= 0]
    has_many = np.bincount(owners)[owners] >= LEAST_KERNELS
    return rows[has_many], owners[has_many]


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge = Judge(profile, [LINKS, FRAMEWORK], of_kernel_time=True)
    rows, owners = _updates(profile, judge)
    if found := judge.weigh(kernel_costs(profile, rows)):
        _, firsts = np.unique(owners, return_index=True)
        gaps = rows_of(judge.devices.gaps, np.isin(judge.devices.gaps.task, np.delete(rows, firsts)))
        gaps = rows_of(gaps, found.fires[gaps.device])
        between = scaled_gaps(profile, gaps.device, gaps.start, gaps.end)
        yield found.finding(
            f"The optimizer updates the parameters with {round(len(rows) / len(firsts)):,} separate kernels, "
            f"which take {found.amount}.",
            lambda change: change.scale_tasks(rows, 0.5).scale_gaps(*between, 0),
            _ON_A_GPU if is_gpu_trace(profile) else None,
        )


RULE = Rule(
    code="unfused-optimizer",
    topic="kernels",
    title="The optimizer is not fused",
    trigger="An `Optimizer.step` range launches 20 or more kernels that are not fused, and such kernels take 3% of "
    "kernel time.",
    saving="Those kernels take half the time, and the gaps between them are removed.",
    remedy="Pass `foreach=True` to the optimizer, or use a fused one such as `torch_npu.optim.NpuFusedAdamW`.",
    fired_on_real_files=True,
    inspect=_inspect,
)
