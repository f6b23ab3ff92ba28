"""The work of each device: its kernels, collectives and copies, with their streams and launches."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, Mask, equals, matches, numbers
from npuscope.columns.intervals import BEFORE
from npuscope.columns.joins import distinct_rows, find, latest, lookup
from npuscope.columns.sorting import first_of_group, inverse, sort_order
from npuscope.importer.steps import is_copy, is_in_graph
from npuscope.schema.vocabulary import COMMUNICATION
from npuscope.step_time.causes import Cause
from npuscope.step_time.loops import find_last_done
from npuscope.step_time.segments import Axis, Codes
from npuscope.storage.profile import Profile

_GRAPH_REPLAY = r"^(AscendCL@)?aclmdlRIExecute"
_GPU_GRAPH_LAUNCH = r"^(cuda|cu|hip)GraphLaunch"
_SAME_START_NS = 1000


class Devices(NamedTuple):
    """The devices that have tasks. In this package a device is a row here."""

    runs: Ints
    ids: Ints
    of_task: NDArray[np.int32]

    def find(self, runs: NDArray[Any], ids: NDArray[Any]) -> Ints:
        return find((self.runs, self.ids), (runs, ids))


class Work(NamedTuple):
    """In order of device and start."""

    tasks: Ints
    devices: NDArray[np.int32]
    streams: NDArray[np.int32]
    """Equal only within one device."""
    stream_ids: Ints
    starts: Ints
    ends: Ints
    causes: Codes
    calls: NDArray[np.int32]
    """The slice of its launch call, or -1."""
    launched: Ints
    """When its launch began, or BEFORE."""
    in_graph: Mask
    lacks_stream: Mask
    """A collective whose stream is not known. Those of a device count as one stream."""


def devices_of(profile: Profile) -> Devices:
    runs, ids = (numbers(profile.tables["tasks"][name]) for name in ("run", "device_id"))
    codes, examples = distinct_rows(runs, ids)
    return Devices(runs[examples].astype(np.int64), ids[examples].astype(np.int64), codes.astype(np.int32))


def work_of(profile: Profile, devices: Devices) -> Work:
    tasks, slices = profile.tables["tasks"], profile.tables["slices"]
    communicates, computes = equals(tasks["kind"], COMMUNICATION), numbers(tasks["is_computing"])
    copies = is_copy(tasks)
    copies[numbers(profile.tables["transfers"]["task"])] = False
    is_work = communicates | computes | copies
    rows = np.flatnonzero(is_work)
    rows = rows[sort_order(devices.of_task[rows])]
    starts, communicates = numbers(tasks["start_ns"])[rows], communicates[rows]
    causes = np.where(communicates, Cause.TRANSFER, np.where(computes[rows], Cause.COMPUTE, Cause.COPY))

    stream_ids = numbers(tasks["stream_id"])[rows]
    if len(unplaced := np.flatnonzero(communicates & (stream_ids < 0))):
        stream_ids[unplaced] = _streams_of_first_pieces(profile, devices, rows[unplaced], ~is_work)
    lacks_stream = communicates & (stream_ids < 0)
    streams, _ = distinct_rows(devices.of_task[rows], stream_ids - lacks_stream)

    calls, in_graph = numbers(tasks["launch"])[rows], is_in_graph(tasks)[rows]
    if in_graph.any():
        calls[in_graph] = _replay_calls(profile, numbers(tasks["run"])[rows[in_graph]], starts[in_graph])
    in_graph |= lookup(matches(slices["name"], _GPU_GRAPH_LAUNCH), calls, False)
    leads = numbers(tasks["launch_lead_ns"], BEFORE)[rows]
    without_call = np.where((leads == BEFORE) | in_graph, BEFORE, starts - leads)
    return Work(
        tasks=rows,
        devices=devices.of_task[rows],
        streams=streams.astype(np.int32),
        stream_ids=stream_ids,
        starts=starts,
        ends=starts + numbers(tasks["duration_ns"])[rows],
        causes=causes.astype(np.int8),
        calls=calls,
        launched=np.where(calls >= 0, numbers(slices["start_ns"])[calls], without_call),
        in_graph=in_graph,
        lacks_stream=lacks_stream,
    )


def rows_in(work: Work, tasks: NDArray[Any]) -> Ints:
    """The row of each task in the work, or -1."""
    places = inverse(work.tasks, int(max(work.tasks.max(initial=0), tasks.max(initial=0))) + 2)
    return places.take(tasks).astype(np.int64)


def previous_on_stream(streams: NDArray[Any]) -> Ints:
    """For rows in order of start, the row before each on its stream, or -1."""
    order = sort_order(streams)
    previous = np.empty(len(order), np.int64)
    previous[order] = np.where(first_of_group(streams[order]), -1, np.roll(order, 1))
    return previous


class Finished:
    """The work of groups of devices, in order of end."""

    def __init__(self, work: Work, groups: NDArray[Any], axis: Axis) -> None:
        ends = axis.points(groups, work.ends)
        self._axis, self._order = axis, sort_order(ends)
        self._ends, self._launched = ends[self._order], work.launched[self._order]
        self._streams = work.streams[self._order].astype(np.int64)
        self._stream_runs = np.maximum.accumulate(np.arange(len(ends)) * first_of_group(self._streams))

    def last_done(self, groups: NDArray[Any], deadlines: Ints, before: Ints, other_than: Ints | None = None) -> Ints:
        """The work that ended last by a deadline, of that launched before a time and not on a stream; or -1."""
        found = self._ends.searchsorted(self._axis.points(groups, deadlines), "right") - 1
        floors = self._ends.searchsorted(self._axis.points(groups, np.full(len(groups), -1)))
        streams = np.full(len(found), -1) if other_than is None else other_than.astype(np.int64)
        find_last_done(self._launched, self._streams, self._stream_runs, floors, before.copy(), streams, found)
        return lookup(self._order, found)


def _streams_of_first_pieces(profile: Profile, devices: Devices, collectives: Ints, is_other: Mask) -> Ints:
    """A collective starts when its first piece does, and files give only the piece a stream."""
    tasks = profile.tables["tasks"]
    starts, streams = numbers(tasks["start_ns"]), numbers(tasks["stream_id"])
    pieces = np.flatnonzero(is_other & (streams >= 0) & ~matches(tasks["name"], "^EVENT_"))
    wanted = starts[collectives]
    # Negated times find the first piece at or after the start.
    found = latest(devices.of_task[pieces], -starts[pieces], devices.of_task[collectives], 2 - wanted)
    first = lookup(pieces, found)
    return np.where((first >= 0) & (starts[first] <= wanted + _SAME_START_NS), streams[first], -1)


def _replay_calls(profile: Profile, runs: NDArray[Any], starts: Ints) -> Ints:
    """The call that a graph's task is linked to only captured it. The last replay before the task launched it."""
    slices = profile.tables["slices"]
    calls = np.flatnonzero(matches(slices["name"], _GRAPH_REPLAY))
    call_runs = numbers(profile.tables["tracks"]["run"])[numbers(slices["track"])[calls]]
    return lookup(calls, latest(call_runs, numbers(slices["start_ns"])[calls], runs, starts))
