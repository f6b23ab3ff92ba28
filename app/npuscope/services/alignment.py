"""A view of a profile in which all ranks' times are on one clock."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from pydantic import Field

from npuscope.columns.arrays import Ints, numbers, with_columns
from npuscope.services.communication.analysis import analysis_of
from npuscope.services.paging import Query
from npuscope.storage.profile import Profile


class ClockChoice(Query):
    aligned: bool = Field(False, description="Puts all ranks on one clock, by the `shift_ns` of `/clocks`.")


def as_asked(profile: Profile, query: object) -> Profile:
    return on_one_clock(profile) if isinstance(query, ClockChoice) and query.aligned else profile


class Shifts(NamedTuple):
    of_run: Ints
    """What is subtracted from each run's times: its clock's offset, and what makes the earliest event start at 0."""
    duration_ns: int


def shifts_of(profile: Profile) -> Shifts:
    return profile.remember("clock shifts", lambda: _shifts(profile))


def _shifts(profile: Profile) -> Shifts:
    analysis, offsets = analysis_of(profile), np.zeros(len(profile.runs), np.int64)
    runs, firsts = np.unique(analysis.layout.of_parties("run")[: analysis.layout.captured_count], return_index=True)
    offsets[runs] = analysis.matches.offsets.offset[firsts]
    if not offsets.any():
        return Shifts(offsets, profile.manifest.duration_ns or 0)
    starts, durations = profile.numbers("slices", "start_ns"), profile.numbers("slices", "duration_ns")
    samples, earliest, latest = profile.numbers("counters", "at_ns"), [], []
    for track in profile.tracks:
        bounds, offset = np.array(track.bounds), offsets[track.run]
        times, lasts = samples if track.kind == "counter" else starts, bounds[1:] - 1
        earliest.append(times[bounds[:-1]].min() - offset)
        latest.append((times[lasts] + (0 if track.kind == "counter" else durations[lasts])).max() - offset)
    return Shifts(offsets + min(earliest), int(max(latest) - min(earliest)))


def on_one_clock(profile: Profile) -> Profile:
    """Only slices and counters move. A track belongs to one run, so its order and its indexes still hold."""

    def view() -> Profile:
        shifts, moved = shifts_of(profile), {}
        of_track = shifts.of_run[profile.numbers("tracks", "run")]
        for name, time in (("slices", "start_ns"), ("counters", "at_ns")):
            table = profile.tables[name]
            moved[name] = with_columns(table, **{time: numbers(table[time]) - of_track[numbers(table["track"])]})
        aligned = profile.with_tables(**moved)
        aligned.manifest = replace(profile.manifest, duration_ns=shifts.duration_ns)
        return aligned

    return profile.remember("on one clock", view)
