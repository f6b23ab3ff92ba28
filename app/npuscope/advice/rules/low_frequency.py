from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from npuscope.advice.devices import Devices
from npuscope.advice.kernels import kernel_costs, stated
from npuscope.advice.measuring import kernel_judge
from npuscope.advice.needs import Need
from npuscope.advice.rule import Finding, Rule
from npuscope.columns.arrays import Ints
from npuscope.columns.groups import Groups
from npuscope.columns.joins import latest, lookup
from npuscope.services.tasks import starts_and_ends
from npuscope.storage.profile import Profile

LEAST_DROP = 0.05


def _samples(profile: Profile, devices: Devices) -> tuple[Ints, Ints]:
    """Each sample of the AI Core's clock, and its device. Of several dies, the first stands for the chip."""
    clocks = [track for track in profile.tracks if track.name.startswith("AI Core Freq") and track.kind == "counter"]
    of_device = {(track.run, track.device_id): track for track in reversed(clocks)}
    places = zip(devices.run.tolist(), devices.device_id.tolist(), strict=True)
    tracks = (of_device.get((run, device), of_device.get((run, None))) for run, device in places)
    rows = [np.arange(*track.bounds) if track else np.arange(0) for track in tracks]
    return np.concatenate(rows), np.repeat(np.arange(len(rows)), list(map(len, rows)))


_CLOCK = Need(
    "The AI Core's clock was not recorded",
    "Upload the trace, database or raw files of an Ascend 910B or later.",
    lambda profile, devices: np.isin(np.arange(len(devices.run)), _samples(profile, devices)[1]),
)


def _clocks(profile: Profile, devices: Devices) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each device's mean MHz while kernels run, and its rated MHz.

    The chip slows down when it is idle, and a kernel can start just before the sample that shows it awake. So a
    kernel takes the clock at its middle.
    """
    rows, device = _samples(profile, devices)
    times, mhz = (profile.numbers("counters", name)[rows] for name in ("at_ns", "value"))
    highest, known = Groups(device, devices.run).maxima(np.nan_to_num(mhz).clip(0, 1e6)), stated(profile, "core_mhz")
    rated = np.maximum(np.where(known > 0, known, highest), 1).astype(np.float64)
    own, (starts, ends) = devices.of_task[devices.kernels], starts_and_ends(profile, devices.kernels)
    seen = lookup(mhz, latest(device, times, own, (starts + ends) // 2), 0)
    weights = (ends - starts) * (seen > 0)
    cycles, time = (np.bincount(own, values, len(rated)) for values in (weights * np.nan_to_num(seen), weights))
    return np.where(time > 0, cycles / np.maximum(time, 1), rated), rated


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge = kernel_judge(profile, _CLOCK)
    (mean, rated), devices = _clocks(profile, judge.devices), judge.devices
    speeds = mean / rated
    rows = devices.kernels[speeds[devices.of_task[devices.kernels]] <= 1 - LEAST_DROP]
    factors, slowest = speeds[devices.of_task[rows]], speeds.argmin()
    if found := judge.weigh(kernel_costs(profile, rows, 1 - factors), least_share=0):
        yield found.finding(
            f"The AI Core runs at {mean[slowest]:,.0f} MHz and not {rated[slowest]:,.0f}, which costs {found.amount}.",
            lambda change: change.scale_tasks(rows, factors),
            figures={"lowest_mean_mhz": round(mean[slowest]), "rated_mhz": round(rated[slowest])},
        )


RULE = Rule(
    code="low-frequency",
    topic="kernels",
    title="The AI Core's clock is throttled",
    trigger="While kernels run, the mean clock is 5% under the rated one. If the capture does not state that, it is "
    "the highest that was seen.",
    saving="The kernels run at the rated clock.",
    remedy="Check the card's temperature and power with `npu-smi info`.",
    fired_on_real_files=False,
    inspect=_inspect,
)
