from collections.abc import Iterator

import numpy as np

from npuscope.advice.host import blocking_copies, calls_around, idle_under
from npuscope.advice.measuring import host_judge
from npuscope.advice.needs import FRAMEWORK, LINKS, RUNTIME_CALLS
from npuscope.advice.rule import Finding, Rule
from npuscope.columns.arrays import Ints
from npuscope.schema.vocabulary import OTHER
from npuscope.services.tasks import of_kind
from npuscope.storage.profile import Profile


def _transfers(profile: Profile, calls: Ints) -> Ints:
    """The copies on the device that these calls launched."""
    launches = profile.numbers("tasks", "launch")
    rows = np.flatnonzero(of_kind(profile, OTHER) & (launches >= 0))
    return rows[calls_around(profile, calls, launches[rows]) >= 0]


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge = host_judge(profile, LINKS, FRAMEWORK, RUNTIME_CALLS)
    costs = idle_under(profile, blocking_copies(profile))
    if found := judge.weigh(costs):
        calls = costs.costly_slices()
        yield found.finding(
            f"The device runs no kernel while the host waits for a copy, for {found.amount}.",
            lambda change: change.scale_slices(calls, 0).scale_tasks(_transfers(profile, calls), 0),
        )


RULE = Rule(
    code="blocking-copy",
    topic="host",
    title="A blocking copy stalls the device",
    trigger="For 3% of the step, the device is idle under `aten::copy_` calls in which the thread synchronises or "
    "copies synchronously.",
    saving="Those calls take no time, and their copies are hidden behind other work.",
    remedy="Copy from pinned memory with `non_blocking=True`, one step ahead.",
    fired_on_real_files=True,
    inspect=_inspect,
)
