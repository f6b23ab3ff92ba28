from collections.abc import Iterator

from npuscope.advice.host import idle_under, slices_of
from npuscope.advice.measuring import host_judge
from npuscope.advice.needs import FRAMEWORK, LINKS
from npuscope.advice.rule import Finding, Rule
from npuscope.step_time.causes import Cause
from npuscope.storage.profile import Profile


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge, loads = host_judge(profile, LINKS, FRAMEWORK), slices_of(profile, Cause.DATA_LOADING)
    if found := judge.weigh(idle_under(profile, loads)):
        yield found.finding(
            f"The device waits for the DataLoader for {found.amount}.", lambda change: change.scale_slices(loads, 0)
        )


RULE = Rule(
    code="data-loader",
    topic="host",
    title="Data loading stalls the device",
    trigger="The device is idle under `enumerate(DataLoader)` ranges for 3% of the step.",
    saving="Those ranges take no time.",
    remedy="Raise `num_workers`, set `pin_memory=True`, and keep the data unpacked on a fast disk.",
    fired_on_real_files=True,
    inspect=_inspect,
)
