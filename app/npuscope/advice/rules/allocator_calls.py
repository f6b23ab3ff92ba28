from collections.abc import Iterator

from npuscope.advice.devices import is_gpu_trace
from npuscope.advice.host import idle_under, slices_of
from npuscope.advice.measuring import host_judge
from npuscope.advice.needs import LINKS, RUNTIME_CALLS
from npuscope.advice.rule import Finding, Rule
from npuscope.step_time.causes import Cause
from npuscope.storage.profile import Profile

_REMEDY = (
    "Set `PYTORCH_{}_ALLOC_CONF=expandable_segments:True`, and remove `empty_cache()` from the loop. "
    "Profile after the warm-up steps."
)


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge, calls = host_judge(profile, LINKS, RUNTIME_CALLS), slices_of(profile, Cause.ALLOCATION)
    costs = idle_under(profile, calls)
    if found := judge.weigh(costs):
        yield found.finding(
            f"The device is idle while the host allocates or frees its memory, for {found.amount}.",
            lambda change: change.scale_slices(calls, 0),
            _REMEDY.format("CUDA" if is_gpu_trace(profile) else "NPU"),
        )


RULE = Rule(
    code="allocator-calls",
    topic="host",
    title="Allocating memory stalls the device",
    trigger="The device is idle under calls such as `aclrtMalloc` and `aclrtFree` for 3% of the step.",
    saving="Those calls take no time.",
    remedy=_REMEDY.format("NPU"),
    fired_on_real_files=True,
    inspect=_inspect,
)
