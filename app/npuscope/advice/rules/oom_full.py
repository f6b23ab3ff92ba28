from collections.abc import Iterator

from npuscope.advice.memory import SHRINK, failures
from npuscope.advice.rule import Finding, Rule
from npuscope.storage.profile import Profile


def _inspect(profile: Profile) -> Iterator[Finding]:
    for failure in failures(profile, "full"):
        held = f"{failure.size('allocated')} was allocated and {failure.size('cache')} cached."
        if failure.row["device_free_bytes"] is None:
            opening = failure.opening("and the allocator's cache was too small for it")
            yield failure.finding(f"{opening} {held} {failure.capacity()}{failure.largest_kind()}")
            continue
        is_too_large = failure.row["size_bytes"] > failure.most_bytes
        cause = f"which is full: it is short by {failure.size('shortfall')}"
        yield failure.finding(
            f"{failure.opening('where it would not fit even alone' if is_too_large else cause)} "
            f"{held}{failure.largest_kind()} {failure.capacity()}",
            remedy=_TOO_LARGE if is_too_large else None,
        )


_TOO_LARGE = "Freeing this allocator's other tensors cannot help. Check this tensor's shape, or compute it in pieces."

RULE = Rule(
    code="oom-full",
    topic="memory",
    title="Out of memory: the device is full",
    trigger="A request failed, and no other `oom` rule explains it.",
    saving="None. The finding gives the shortfall, and the call stacks that held the most.",
    remedy=f"Shrink the largest holders by the shortfall. {SHRINK}",
    fired_on_real_files=True,
    inspect=_inspect,
)
