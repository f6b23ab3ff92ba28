from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from npuscope.advice.devices import Gaps, devices_of, is_gpu_trace
from npuscope.advice.host import blocking_copies, gap_costs, scaled_gaps, slices_of, spans, windows
from npuscope.advice.measuring import host_judge
from npuscope.advice.needs import LINKS
from npuscope.advice.rule import Finding, Rule
from npuscope.advice.settings import runs_with
from npuscope.advice.wording import duration
from npuscope.columns.arrays import Ints
from npuscope.columns.groups import Groups
from npuscope.columns.joins import rows_of
from npuscope.columns.sorting import sort_order
from npuscope.step_time.causes import Cause
from npuscope.storage.profile import Profile

LEAST_SHARE = 0.1
_WITH_OWN_RULES = Cause.DATA_LOADING, Cause.SYNCHRONISATION, Cause.COMPILE, Cause.ALLOCATION, Cause.GARBAGE_COLLECTION

_UNSLOWED = "Profile again without `with_stack` and `record_shapes`, which slow the host."
_QUEUE = "Set `TASK_QUEUE_ENABLE=2` and bind cores with `CPU_AFFINITY_CONF`."
_FEWER = "Launch less from Python: use a larger batch, fused operators or a captured graph."


def _late_gaps(profile: Profile) -> Gaps:
    """The gaps that began before the host had finished asking for the task that ends them."""
    gaps = devices_of(profile).gaps
    gaps = rows_of(gaps, gaps.task >= 0)
    launches, operators = (profile.numbers("tasks", link)[gaps.task] for link in ("launch", "operator"))
    links = launches if is_gpu_trace(profile) else np.where(operators >= 0, operators, launches)
    return rows_of(gaps, (links >= 0) & (gaps.start < spans(profile, links)[1]))


def _dispatching(profile: Profile, gaps: Gaps) -> tuple[Ints, Ints, Ints, Ints]:
    """The parts of the gaps under no call that has a rule of its own: each one's gap, device, start and end."""
    calls = [blocking_copies(profile), *(slices_of(profile, cause) for cause in _WITH_OWN_RULES)]
    others = windows(profile, np.concatenate(calls))
    device = np.concatenate([gaps.device, gaps.device, others.device, others.device])
    times = np.concatenate([gaps.start, gaps.end, others.start, others.end])
    counts = [len(gaps.device)] * 2 + [len(others.device)] * 2
    order = sort_order(device, times)
    begun, ended, covering = (
        np.cumsum(np.repeat(weights, counts)[order]) for weights in ([1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, -1])
    )
    device, times = device[order], times[order]
    free = np.flatnonzero((begun > ended) & (covering == 0) & (np.roll(times, -1) > times))
    return begun[free] - 1, device[free], times[free], times[free + 1]


def _remedy(profile: Profile) -> str:
    is_tuned = is_gpu_trace(profile) or runs_with(profile, "TASK_QUEUE_ENABLE", "2")
    steps = [_UNSLOWED] * bool(len(profile.tables["stacks"])) + [_QUEUE] * (not is_tuned)
    return " ".join([*steps, _FEWER])


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge, gaps = host_judge(profile, LINKS), _late_gaps(profile)
    costs = gap_costs(profile, gaps)
    if found := judge.weigh(costs, LEAST_SHARE):
        gap, device, starts, ends = _dispatching(profile, gaps)
        ordinary = replace(costs, ns=Groups(gap, costs.ns).sums(ends - starts))
        dispatch = found.per_step(device, ends - starts)
        message = f"The device waits for the host to launch its next task for {found.amount}."
        if dispatch < 0.95 * found.per_step(costs.device, costs.ns):
            message += (
                f" Of that, {duration(dispatch)} is ordinary host work. The rest is loading, copying, compiling,"
                " allocating, collecting garbage or synchronising, which this saving leaves out."
            )
        yield found.with_cases(ordinary).finding(
            message,
            lambda change: change.scale_gaps(*scaled_gaps(profile, device, starts, ends), 0),
            _remedy(profile),
            {"ordinary_host_work_ns": dispatch},
        )


RULE = Rule(
    code="host-bound",
    topic="host",
    title="The host launches work too slowly",
    trigger="Gaps that began before the host had finished asking for the next task take 10% of the step.",
    saving="Those gaps are removed, except for the time under calls that have a rule of their own.",
    remedy=f"{_UNSLOWED} {_QUEUE} {_FEWER}",
    fired_on_real_files=True,
    inspect=_inspect,
)
