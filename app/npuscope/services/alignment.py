"""A view of a profile in which all ranks' times are on one clock."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from pydantic import Field

from npuscope.columns.arrays import Ints, numbers, with_columns
from npuscope.columns.groups import group_by
from npuscope.columns.joins import find, lookup
from npuscope.services.communication.analysis import Analysis, analysis_of
from npuscope.services.communication.pieces import by_row
from npuscope.services.communication.windows import party_of
from npuscope.services.paging import Query
from npuscope.storage.profile import Profile


class ClockChoice(Query):
    aligned: bool = Field(False, description="Puts all ranks on one clock, by the `shift_ns` of `/clocks`.")


def as_asked(profile: Profile, query: object) -> Profile:
    return on_one_clock(profile) if isinstance(query, ClockChoice) and query.aligned else profile


class Shifts(NamedTuple):
    """What is subtracted from times: their clock's offset, and what makes the earliest event start at 0."""

    of_party: Ints
    of_track: Ints
    duration_ns: int


def shifts_of(profile: Profile) -> Shifts:
    return profile.remember("clock shifts", lambda: _shifts(profile))


def _shifts(profile: Profile) -> Shifts:
    analysis = analysis_of(profile)
    offsets = analysis.matches.offsets.offset
    if not offsets.any():
        return Shifts(offsets, np.zeros(len(profile.tracks), np.int64), profile.manifest.duration_ns or 0)
    of_track = np.append(offsets, 0)[_parties_of_tracks(profile, analysis)]
    starts, durations = profile.numbers("slices", "start_ns"), profile.numbers("slices", "duration_ns")
    samples, earliest, latest = profile.numbers("counters", "at_ns"), [], []
    for track, offset in zip(profile.tracks, of_track, strict=True):
        bounds = np.array(track.bounds)
        times, lasts = samples if track.kind == "counter" else starts, bounds[1:] - 1
        earliest.append(times[bounds[:-1]].min() - offset)
        latest.append((times[lasts] + (0 if track.kind == "counter" else durations[lasts])).max() - offset)
    return Shifts(offsets + min(earliest), of_track + min(earliest), int(max(latest) - min(earliest)))


def _parties_of_tracks(profile: Profile, analysis: Analysis) -> Ints:
    """Whose clock each track is on, or -1.

    A host process is on that of the first device that it gives work to, since a merged trace can hold several hosts.
    """
    layout, runs = analysis.layout, profile.numbers("tracks", "run")
    party_runs, firsts = np.unique(layout.of_parties("run")[: layout.captured_count], return_index=True)
    of_run = lookup(firsts, find((party_runs,), (runs,)))
    if len(firsts) == layout.captured_count:
        return of_run
    names = np.unique([track.process for track in profile.tracks], return_inverse=True)[1]
    processes, drivers = group_by(runs, names), []
    of_task = party_of(analysis, profile.numbers("tasks", "run"), profile.numbers("tasks", "device_id"))
    for calls in (profile.numbers("tasks", name) for name in ("launch", "operator")):
        is_known = (calls >= 0) & (of_task >= 0)
        callers = processes.of_row[profile.numbers("slices", "track")[calls[is_known]]]
        drivers.append(by_row(callers, len(processes.sizes)).minima(of_task[is_known]))
    driven = np.minimum(*drivers)[processes.of_row]
    own = party_of(analysis, runs, profile.numbers("tracks", "device_id"))
    return np.select([own >= 0, driven < layout.captured_count], [own, driven], of_run)


def on_one_clock(profile: Profile) -> Profile:
    """Only slices and counters move. A track moves as a whole, so its order and its indexes still hold."""

    def view() -> Profile:
        shifts, moved = shifts_of(profile), {}
        for name, time in (("slices", "start_ns"), ("counters", "at_ns")):
            table = profile.tables[name]
            moved[name] = with_columns(table, **{time: numbers(table[time]) - shifts.of_track[numbers(table["track"])]})
        aligned = profile.with_tables(**moved)
        aligned.manifest = replace(profile.manifest, duration_ns=shifts.duration_ns)
        return aligned

    return profile.remember("on one clock", view)
