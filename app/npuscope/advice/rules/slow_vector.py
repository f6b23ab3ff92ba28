from collections.abc import Iterator

import numpy as np

from npuscope.advice.kernels import CAST_TYPES, COPY_TYPES, LAYOUT_TYPES, LONG_NS, kernel_costs, kernels_where, of_type
from npuscope.advice.measuring import kernel_judge
from npuscope.advice.needs import PIPES, Need, kernels_have
from npuscope.advice.rule import Finding, Rule
from npuscope.advice.wording import percent
from npuscope.columns.arrays import equals
from npuscope.schema.tables import PMU_PREFIX
from npuscope.storage.profile import Profile

BUSY_RATIO, REACHABLE_RATIO = 0.5, 0.7
_RATIOS = [f"{PMU_PREFIX}aiv_{pipe}_ratio" for pipe in ("vec", "mte2", "mte3")]
_PIPE_RATIOS = Need("The vector cores' pipes were not recorded", PIPES, kernels_have(_RATIOS[0]))


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge, tasks = kernel_judge(profile, _PIPE_RATIOS), profile.tables["tasks"]
    busiest = np.fmax.reduce([profile.numbers("tasks", name) for name in _RATIOS if name in tasks.column_names])
    is_slow = equals(tasks["task_type"], "AI_VECTOR_CORE", "MIX_AIV") & (busiest > 0) & (busiest < BUSY_RATIO)
    rows = kernels_where(profile, is_slow & ~of_type(profile, f"{LAYOUT_TYPES}|{CAST_TYPES}|{COPY_TYPES}"), LONG_NS)
    costs = kernel_costs(
        profile, rows, detail=lambda task: f"its busiest pipe works {percent(busiest[task])} of the time"
    )
    if found := judge.weigh(costs):
        yield found.finding(
            f"Vector kernels that keep no pipe half busy take {found.amount}.",
            lambda change: change.scale_tasks(rows, busiest[rows] / REACHABLE_RATIO),
        )


RULE = Rule(
    code="slow-vector",
    topic="kernels",
    title="Vector kernels leave their pipes idle",
    trigger="Vector kernels of 20 µs or more whose `vec`, `mte2` and `mte3` ratios are all under 0.5 take 3% of "
    "kernel time. Casts, copies and layout conversions have their own rules.",
    saving="Those kernels shrink until their busiest pipe has a ratio of 0.7.",
    remedy="Give the operator larger, contiguous inputs, or tune it with `msprof op`.",
    fired_on_real_files=True,
    inspect=_inspect,
)
