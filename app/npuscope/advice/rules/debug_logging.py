from collections.abc import Iterator

from npuscope.advice.devices import is_gpu_trace
from npuscope.advice.rule import Evidence, Finding, NotApplicable, NotRun, Rule
from npuscope.advice.settings import RECORD_SETTINGS, has_settings, ranks_of, runs_with
from npuscope.schema.vocabulary import COMPUTE
from npuscope.services.tasks import of_kind
from npuscope.storage.profile import Profile


def _inspect(profile: Profile) -> Iterator[Finding]:
    if not of_kind(profile, COMPUTE).any() or is_gpu_trace(profile):
        raise NotApplicable
    if not has_settings(profile):
        raise NotRun("No environment variable was recorded.", RECORD_SETTINGS)
    if runs := runs_with(profile, "ASCEND_GLOBAL_LOG_LEVEL", "0", "1"):
        yield Finding(
            message="CANN writes debug or info logs, which slows every call on the host.",
            evidence=Evidence(count=len(runs), ranks=ranks_of(profile, runs)),
        )


RULE = Rule(
    code="debug-logging",
    topic="host",
    title="Verbose logging is on",
    trigger="`ASCEND_GLOBAL_LOG_LEVEL` is 0 or 1.",
    saving="Unknown: the profile does not show the time that logging takes.",
    remedy="Set `ASCEND_GLOBAL_LOG_LEVEL=3`, which logs only errors.",
    fired_on_real_files=False,
    inspect=_inspect,
)
