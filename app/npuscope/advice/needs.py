"""The inputs that the time rules need, and the switch that records each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from npuscope.advice.devices import Devices
from npuscope.columns.arrays import Mask, numbers
from npuscope.schema.vocabulary import Role
from npuscope.storage.profile import Profile

LEVEL_1 = "Profile at level 1: `profiler_level=ProfilerLevel.Level1` in torch_npu, or `msprof --task-time=l1`."
PIPES = (
    "Record the pipes at level 1: `aic_metrics=AiCMetrics.PipeUtilization` in torch_npu, or "
    "`msprof --ai-core=on --aic-metrics=PipeUtilization`."
)
HOST_SIDE = "Upload the whole output folder, with its trace, database or raw files, and not only the CSV files."


@dataclass(frozen=True)
class Need:
    lack: str
    """What is missing, as the start of a sentence."""
    switch: str | None
    is_met: Callable[[Profile, Devices], Mask]
    """For each device."""


def kernels_have(*columns: str) -> Callable[[Profile, Devices], Mask]:
    """The devices on which a kernel has a value in one of the columns."""

    def is_met(profile: Profile, devices: Devices) -> Mask:
        tasks = profile.tables["tasks"]
        known = [numbers(tasks[column].is_valid()) for column in columns if column in tasks.column_names]
        return devices.having(np.logical_or.reduce([np.zeros(len(tasks), np.bool_), *known]))

    return is_met


def runs_have(role: Role) -> Callable[[Profile, Devices], Mask]:
    return lambda profile, devices: np.isin(devices.run, [track.run for track in profile.tracks if track.role == role])


def _has_framework(profile: Profile, devices: Devices) -> Mask:
    return runs_have(Role.FRAMEWORK)(profile, devices) | kernels_have("operator")(profile, devices)


LINKS = Need("No kernel is linked to a call on the host", HOST_SIDE, kernels_have("launch", "operator"))
RUNTIME_CALLS = Need("The runtime's calls were not recorded", LEVEL_1, kernels_have("launch"))
FRAMEWORK = Need(
    "The framework's operators were not recorded",
    "Profile with `torch_npu.profiler`, with `ProfilerActivity.CPU` among its activities.",
    _has_framework,
)
SHAPES = Need("The kernels have no shapes or data types", LEVEL_1, kernels_have("input_data_types"))
