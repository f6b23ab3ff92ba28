from collections.abc import Iterator

from npuscope.advice.memory import SHRINK, failures
from npuscope.advice.rule import Finding, Rule
from npuscope.storage.profile import Profile


def _inspect(profile: Profile) -> Iterator[Finding]:
    for failure in failures(profile, "limit"):
        figures = f"The driver reported {failure.size('device_free')} free, and the allocator held "
        figures += f"{failure.size('reserved')}."
        if failure.is_nearly_full:
            yield failure.finding(
                f"{failure.opening('which is nearly full')} {figures} Either a limit on the process refused the "
                f"request, or the driver could not give out the last of its memory.{failure.largest_kind()}",
                remedy=f"Shrink the largest holders. {SHRINK} If a limit is set, raising it gains little.",
            )
        else:
            yield failure.finding(f"{failure.opening('most likely because of a limit on the process')} {figures}")


RULE = Rule(
    code="oom-limit",
    topic="memory",
    title="Out of memory: refused with memory still free",
    trigger="A request failed although the driver had at least 20 MiB more than it asked for.",
    saving="None: the memory is there, but the process may not use it.",
    remedy="Raise or remove the fraction given to `set_per_process_memory_fraction`.",
    fired_on_real_files=False,
    inspect=_inspect,
)
