"""How long each device's steps took, which is what its waits are measured against."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, numbers
from npuscope.columns.groups import group_by
from npuscope.columns.joins import find
from npuscope.services.communication.analysis import Analysis
from npuscope.services.communication.pieces import by_row
from npuscope.storage.profile import Profile

NOTABLE_SHARE, LEAST_NOTABLE_NS = 0.05, 1_000_000


class Windows(NamedTuple):
    """One item for each captured party."""

    total: Ints
    steps: Ints

    @property
    def bars(self) -> Ints:
        """Less waiting than this is noise."""
        return np.maximum((self.total * NOTABLE_SHARE).astype(np.int64), LEAST_NOTABLE_NS)


def party_of(analysis: Analysis, runs: Ints, devices: Ints) -> Ints:
    layout = analysis.layout
    return find([layout.of_parties(name)[: layout.captured_count] for name in ("run", "device_id")], (runs, devices))


def step_windows(profile: Profile, analysis: Analysis) -> Windows:
    """From the first kernel or collective of each step to the last, as in `/steps`."""
    count = analysis.layout.captured_count
    kernels = np.flatnonzero(profile.numbers("tasks", "is_computing")) if count else np.arange(0)
    runs, devices, steps, starts, durations = (
        np.append(profile.numbers("tasks", name)[kernels], numbers(analysis.calls[name]))
        for name in ("run", "device_id", "step", "start_ns", "duration_ns")
    )
    same = group_by(runs, devices, steps)
    rows, lengths = same.first_rows(), same.maxima(starts + durations) - same.minima(starts)
    summaries = profile.tables["summary_steps"]
    stated = sum(sign * numbers(summaries[name], 0) for name, sign in SUMMARY_PARTS.items())
    found = find((numbers(summaries["run"]), numbers(summaries["step"])), (runs[rows], steps[rows]))
    lengths = np.maximum(lengths, np.append(stated, 0)[found])
    parties = by_row(party_of(analysis, runs[rows], devices[rows]) % (count + 1), count + 1)
    counts = (steps[rows] >= 0) | (parties.maxima(steps[rows]) < 0)[parties.of_row]
    return Windows(parties.sums(lengths * counts)[:count], parties.sums(counts)[:count])


SUMMARY_PARTS = {"computing_ns": 1, "communication_ns": 1, "overlap_ns": -1, "free_ns": 1}
"""How the times in a summary add up to its step."""
