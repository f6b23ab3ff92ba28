from collections.abc import Iterator

from npuscope.advice.blocked_launches import blocks_on_launches
from npuscope.advice.host import stalls, synchronising_calls
from npuscope.advice.measuring import host_judge
from npuscope.advice.needs import LINKS
from npuscope.advice.rule import Finding, Rule
from npuscope.storage.profile import Profile


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge = host_judge(profile, LINKS)
    costs = stalls(profile, synchronising_calls(profile))
    costs = costs.keeping(~blocks_on_launches(profile)[costs.device])
    if found := judge.weigh(costs):
        yield found.finding(
            f"The host waits for the device to finish, so the device then has nothing to run for {found.amount}.",
            lambda change: change.scale_slices(costs.costly_slices(), 0),
        )


RULE = Rule(
    code="sync-stall",
    topic="host",
    title="Synchronising leaves the device idle",
    trigger="Gaps that begin during a synchronising call or an `.item()`, and in which that call returns, take 3% of "
    "the step. A long call costs nothing while the device is busy, or if it was idle already.",
    saving="The host does not wait in those calls.",
    remedy="Keep the value on the device, and read it only every few steps. Look for `.item()`, `synchronize()`, and "
    "prints or `if` tests of tensors.",
    fired_on_real_files=True,
    inspect=_inspect,
)
