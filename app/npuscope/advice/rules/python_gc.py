from collections.abc import Iterator

import numpy as np

from npuscope.advice.devices import Devices, is_gpu_trace
from npuscope.advice.host import idle_under, slices_of
from npuscope.advice.measuring import host_judge
from npuscope.advice.needs import LINKS, Need
from npuscope.advice.rule import Finding, NotApplicable, Rule
from npuscope.columns.arrays import Mask
from npuscope.step_time.causes import Cause
from npuscope.storage.profile import Profile


def _has_records(profile: Profile, devices: Devices) -> Mask:
    """All ranks run one script, so a record on any rank shows that the switch was on."""
    return np.full(len(devices.run), len(slices_of(profile, Cause.GARBAGE_COLLECTION)) > 0)


_RECORDS = Need(
    "No garbage collection was recorded",
    "Set `gc_detect_threshold=1` in torch_npu's `_ExperimentalConfig`.",
    _has_records,
)


def _inspect(profile: Profile) -> Iterator[Finding]:
    if not len(profile.tables["periods"]):
        raise NotApplicable
    pauses = slices_of(profile, Cause.GARBAGE_COLLECTION)
    if not len(pauses) and is_gpu_trace(profile):
        raise NotApplicable
    judge = host_judge(profile, LINKS, _RECORDS)
    if found := judge.weigh(idle_under(profile, pauses)):
        yield found.finding(
            f"The device is idle while Python collects garbage, for {found.amount}.",
            lambda change: change.scale_slices(pauses, 0),
        )


RULE = Rule(
    code="python-gc",
    topic="host",
    title="Python's garbage collector stalls the device",
    trigger="The device is idle under garbage collections for 3% of the step.",
    saving="Those collections take no time.",
    remedy="Raise the thresholds with `gc.set_threshold`, or call `gc.disable()` and collect at the same step on "
    "every rank.",
    fired_on_real_files=False,
    inspect=_inspect,
)
