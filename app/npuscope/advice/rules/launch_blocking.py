from collections.abc import Iterator

from npuscope.advice.blocked_launches import blocks_on_launches, runs_set_to_block
from npuscope.advice.host import stalls, synchronising_calls
from npuscope.advice.measuring import host_judge
from npuscope.advice.needs import LINKS, RUNTIME_CALLS
from npuscope.advice.rule import Evidence, Finding, Rule
from npuscope.advice.settings import ranks_of
from npuscope.storage.profile import Profile

_SET = "`ASCEND_LAUNCH_BLOCKING=1` makes the host wait after every launch"
_SEEN = "The host waits for the device after at least half of its launches"
_IF_UNSET = "Unset `ASCEND_LAUNCH_BLOCKING`. If it is not set, remove the call that synchronises after each operator."


def _inspect(profile: Profile) -> Iterator[Finding]:
    runs = runs_set_to_block(profile)
    judge = host_judge(profile) if runs else host_judge(profile, LINKS, RUNTIME_CALLS)
    costs = stalls(profile, synchronising_calls(profile))
    costs = costs.keeping(blocks_on_launches(profile)[costs.device])
    if found := judge.weigh(costs, least_share=0):
        yield found.finding(
            f"{_SET if runs else _SEEN}, which leaves the device idle for {found.amount}.",
            lambda change: change.scale_slices(costs.costly_slices(), 0),
            None if runs else _IF_UNSET,
        )
    elif runs:
        yield Finding(message=f"{_SET}.", evidence=Evidence(count=len(runs), ranks=ranks_of(profile, runs)))


RULE = Rule(
    code="launch-blocking",
    topic="host",
    title="The host waits after every launch",
    trigger="`ASCEND_LAUNCH_BLOCKING` is 1, or a synchronising call follows half of 20 or more launches. It then "
    "replaces `sync-stall`.",
    saving="The host does not wait in those calls. Unknown if they were not recorded.",
    remedy="Unset `ASCEND_LAUNCH_BLOCKING`.",
    fired_on_real_files=False,
    inspect=_inspect,
)
