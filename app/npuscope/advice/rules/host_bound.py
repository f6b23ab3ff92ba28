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
from npuscope.columns.intervals import BEFORE
from npuscope.columns.joins import latest, lookup, rows_of
from npuscope.columns.sorting import sort_order
from npuscope.services.account import device_time_of
from npuscope.services.step_graph import graph_of
from npuscope.step_time.causes import Cause
from npuscope.storage.profile import Profile

LEAST_SHARE = 0.1
_WITH_OWN_RULES = Cause.DATA_LOADING, Cause.SYNCHRONISATION, Cause.COMPILE, Cause.ALLOCATION, Cause.GARBAGE_COLLECTION

_UNSLOWED = "Profile again without `with_stack` and `record_shapes`, which slow the host."
_QUEUE = "Set `TASK_QUEUE_ENABLE=2` and bind cores with `CPU_AFFINITY_CONF`."
_FEWER = "Launch fewer kernels from Python: use a larger batch, fused operators or a captured graph."


def _late(profile: Profile, gaps: Gaps) -> Gaps:
    """The gaps that began before the host had finished asking for the task that ends them."""
    gaps = rows_of(gaps, gaps.task >= 0)
    return rows_of(gaps, gaps.start < _asked_until(profile, gaps.task))


def _asked_until(profile: Profile, tasks: Ints) -> Ints:
    launches, operators = (profile.numbers("tasks", link)[tasks] for link in ("launch", "operator"))
    links = launches if is_gpu_trace(profile) else np.where(operators >= 0, operators, launches)
    return np.where(links >= 0, spans(profile, links)[1], BEFORE)


def _behind_peer_waits(profile: Profile) -> Gaps:
    """The time in which the device only waits for a peer, and the host has yet to ask for its next task.

    It would be a gap if the peer came sooner, as it does when its own gaps are gone.
    """
    work, devices = graph_of(profile).work, devices_of(profile)
    device, starts, ends = device_time_of(profile).stretches(Cause.PEER_WAIT)
    tasks = lookup(work.tasks, latest(work.devices, -work.starts, device, -starts - 1))
    waits = _late(profile, Gaps(lookup(devices.of_task, tasks), starts, ends, tasks))
    waits = rows_of(waits, waits.device >= 0)
    waits = rows_of(waits, sort_order(waits.device, waits.start))
    return waits._replace(end=np.minimum(waits.end, _asked_until(profile, waits.task)))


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
    judge = host_judge(profile, LINKS)
    gaps = _late(profile, judge.devices.gaps)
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
        _, *hidden = _dispatching(profile, _behind_peer_waits(profile))
        removed = scaled_gaps(profile, *map(np.append, (device, starts, ends), hidden))
        yield found.with_cases(ordinary).finding(
            message,
            lambda change: change.scale_gaps(*removed, 0),
            _remedy(profile),
            {"ordinary_host_work_ns": dispatch},
        )


RULE = Rule(
    code="host-bound",
    topic="host",
    title="The host launches work too slowly",
    trigger="Gaps that began before the host had finished asking for the next task take 10% of the step.",
    saving="Those gaps are removed, and so is the same lateness while the device only waits for a peer. The time"
    " under calls that have a rule of their own stays.",
    remedy=f"{_UNSLOWED} {_QUEUE} {_FEWER}",
    fired_on_real_files=True,
    inspect=_inspect,
)
