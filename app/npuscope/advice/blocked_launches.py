"""Finds the devices whose host waits after every launch."""

import numpy as np

from npuscope.advice.devices import devices_of
from npuscope.advice.host import spans, synchronising_calls, threads
from npuscope.advice.settings import runs_with
from npuscope.columns.arrays import Mask
from npuscope.columns.joins import adjacent_pairs
from npuscope.storage.profile import Profile

LEAST_LAUNCHES = 20


def runs_set_to_block(profile: Profile) -> list[int]:
    return runs_with(profile, "ASCEND_LAUNCH_BLOCKING", "1")


def blocks_on_launches(profile: Profile) -> Mask:
    """For each device: the variable is set, or a synchronising call follows half of its launches."""

    def compute() -> Mask:
        devices, launch_of = devices_of(profile), profile.numbers("tasks", "launch")
        kernels = devices.kernels[launch_of[devices.kernels] >= 0]
        launches, examples = np.unique(launch_of[kernels], return_index=True)
        calls = np.append(launches, synchronising_calls(profile))
        is_wait = np.arange(len(calls)) >= len(launches)
        followed, _ = adjacent_pairs(threads(profile, calls), spans(profile, calls)[0], is_wait)
        device = devices.of_task[kernels[examples]]
        total, waited = (np.bincount(some, minlength=len(devices.run)) for some in (device, device[followed]))
        is_set: Mask = np.isin(devices.run, runs_set_to_block(profile))
        return is_set | ((total >= LEAST_LAUNCHES) & (2 * waited >= total))

    return profile.remember("blocked launches", compute)
