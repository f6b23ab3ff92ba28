from collections.abc import Iterator

from npuscope.advice.memory import failures
from npuscope.advice.rule import Finding, Rule
from npuscope.advice.wording import size
from npuscope.storage.profile import Profile


def _inspect(profile: Profile) -> Iterator[Finding]:
    for failure in failures(profile, "full"):
        held = f"{failure.size('allocated')} was allocated and {failure.size('cache')} cached."
        if (left := failure.row["device_free_bytes"]) is None:
            opening = failure.opening("and the allocator's cache was too small for it")
            yield failure.finding(f"{opening} {held} What the driver had left is not recorded.{failure.largest_kind()}")
            continue
        most = failure.row["reserved_bytes"] + left
        is_too_large = failure.row["size_bytes"] > most
        cause = f"which is full: it is short by {failure.size('shortfall')}"
        yield failure.finding(
            f"{failure.opening('where it would not fit even alone' if is_too_large else cause)} "
            f"{held}{failure.largest_kind()} The allocator could have {size(most)} in all. If the device is larger "
            "than that, the rest is held outside this allocator.",
            remedy=_TOO_LARGE if is_too_large else None,
        )


_TOO_LARGE = "Freeing other tensors cannot help. Check this tensor's shape, or compute it in pieces."

RULE = Rule(
    code="oom-full",
    topic="memory",
    title="Out of memory: the device is full",
    trigger="A request failed, and no other `oom` rule explains it.",
    saving="None. The finding gives the shortfall, and the call stacks that held the most.",
    remedy="Shrink the largest holders by the shortfall. For activations, use a smaller batch or checkpointing, or "
    "`torch.no_grad()` in inference. For parameters, gradients and optimizer state, shard them or lower their "
    "precision.",
    fired_on_real_files=True,
    inspect=_inspect,
)
