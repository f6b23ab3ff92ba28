from collections.abc import Iterator

from npuscope.advice.memory import failures
from npuscope.advice.rule import Finding, Rule
from npuscope.storage.profile import Profile


def _inspect(profile: Profile) -> Iterator[Finding]:
    for failure in failures(profile, "limit"):
        yield failure.finding(
            f"{failure.opening('because a limit on the process refused it')} The device still had "
            f"{failure.size('device_free')} free, and the allocator held {failure.size('reserved')}."
        )


RULE = Rule(
    code="oom-limit",
    topic="memory",
    title="Out of memory: a limit refused the request",
    trigger="A request failed although the driver had at least 20 MiB more than it asked for.",
    saving="None: the memory is there, but the process may not use it.",
    remedy="Raise or remove the fraction given to `set_per_process_memory_fraction`.",
    fired_on_real_files=False,
    inspect=_inspect,
)
