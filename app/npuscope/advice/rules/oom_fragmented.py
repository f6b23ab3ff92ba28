from collections.abc import Iterator

from npuscope.advice.memory import EXPANDABLE, SHRINK, failures, is_expandable
from npuscope.advice.rule import Finding, Rule
from npuscope.advice.wording import size
from npuscope.storage.profile import Profile


def _inspect(profile: Profile) -> Iterator[Finding]:
    for failure in failures(profile, "fragmented"):
        driver = f" and {failure.size('device_free')} in the driver" if failure.row["device_free_bytes"] else ""
        cause = "because the free memory is fragmented"
        cause = "which is nearly full, with the rest in fragments" if failure.is_nearly_full else cause
        message = f"{failure.opening(cause)} There was enough in all: "
        message += f"{failure.size('cache')} unused in the allocator{driver}."
        if (hole := failure.largest_hole) is not None:
            message += f" The largest hole was {size(hole)}"
            message += "." if hole < failure.row["size_bytes"] else _OUT_OF_REACH
        message += f" {failure.size('allocated')} was allocated.{failure.largest_kind()} {failure.capacity()}"
        remedy = _ALREADY_EXPANDABLE if is_expandable(profile, failure.pool) else RULE.remedy
        if failure.is_nearly_full:
            remedy = f"Shrink the largest holders first. {SHRINK} {remedy}"
        yield failure.finding(message, failure.row["cache_bytes"], remedy)


_OUT_OF_REACH = ", but it serves another stream, private pool or size class."
_ALREADY_EXPANDABLE = (
    "Expandable segments are on already. Allocate long-lived tensors before short-lived ones, keep shapes the same "
    "from step to step, and allocate on fewer streams."
)


RULE = Rule(
    code="oom-fragmented",
    topic="memory",
    title="Out of memory: the free memory is fragmented",
    trigger="A request failed although the allocator's cache and the driver together had enough.",
    saving="At most the cache: what was reserved but not allocated.",
    remedy=f"Set {EXPANDABLE}.",
    fired_on_real_files=False,
    inspect=_inspect,
)
