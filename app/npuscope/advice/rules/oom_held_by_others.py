from collections.abc import Iterator

from npuscope.advice.memory import failures
from npuscope.advice.rule import Finding, Rule
from npuscope.storage.profile import Profile


def _inspect(profile: Profile) -> Iterator[Finding]:
    for failure in failures(profile, "held-by-others"):
        yield failure.finding(
            f"{failure.opening('because something outside the allocator took memory')} It was short by "
            f"{failure.size('shortfall')}, and {failure.size('lost')} that the allocator held earlier is no longer "
            "to be had from the driver.",
            failure.row["lost_bytes"],
        )


RULE = Rule(
    code="oom-held-by-others",
    topic="memory",
    title="Out of memory: others hold the memory",
    trigger="A request failed, and would have fitted in memory that the allocator gave back and could not get again.",
    saving="At most the largest amount reserved so far, less what was reserved and what the driver had left.",
    remedy="Look for other processes on the device with `npu-smi info`. In this one, look at HCCL's buffers "
    "(`HCCL_BUFFSIZE`, for each group) and at the operators' workspaces.",
    fired_on_real_files=False,
    inspect=_inspect,
)
