"""The host's threads, merged into lanes, and what each stretch of a lane is spent on.

A thread that has dequeues is a queue lane. The other threads of a process that mark steps, enqueue, launch or
synchronise are its program lane: the forward thread sleeps while the autograd thread runs, so time orders them.
Lane p is the program lane of process p, and the queue lanes follow.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, Mask, equals, matches, numbers
from npuscope.columns.joins import distinct_rows, lookup
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import DEQUEUE, ENQUEUE, GPU_CALLS, Role
from npuscope.step_time.causes import HOST_NAMES, SCALAR_READ, Cause
from npuscope.step_time.segments import Axis
from npuscope.step_time.work import Devices, Work
from npuscope.storage.profile import Profile

_STEP_MARK = r"ProfilerStep#"


class Host(NamedTuple):
    axis: Axis
    tracks: NDArray[np.int32]
    """The track of each slice, as `starts` and `durations` are its times."""
    starts: Ints
    durations: Ints
    lane_of_track: Ints
    """-1 for a track that is on no lane."""
    thread_of_track: Ints
    process_of_lane: Ints
    run_of_lane: Ints
    process_of_device: Ints
    slices_by_cause: dict[Cause, Ints]
    is_runtime_call: Mask
    has_runtime_calls: bool
    """False if any run launches work without them, as a trace of level 0 does."""

    def lanes(self, slices: NDArray[Any]) -> Ints:
        return self.lane_of_track.take(self.tracks.take(slices))

    def spans(self, slices: NDArray[Any]) -> tuple[Ints, Ints]:
        """The starts and ends of slices on lanes, as points."""
        starts = self.axis.points(self.lanes(slices), self.starts[slices])
        return starts, starts + self.durations[slices]

    def on_lanes(self, is_wanted: Mask) -> Ints:
        rows = np.flatnonzero(is_wanted)
        return rows[self.lanes(rows) >= 0]

    def slices_of(self, cause: Cause) -> Ints:
        return self.slices_by_cause[cause]


def host_of(profile: Profile, devices: Devices, work: Work, axis: Axis) -> Host:
    slices = profile.tables["slices"]
    tracks, names = numbers(slices["track"]), slices["name"]
    operators = numbers(profile.tables["tasks"]["operator"])[work.tasks]
    callers = np.concatenate([work.calls, operators])
    links = tracks[callers[callers >= 0]], np.tile(work.devices, 2)[callers >= 0]
    _, examples = distinct_rows(*links)
    process_of_track, process_of_device = _processes(profile.tracks, devices, *(side[examples] for side in links))

    threads: dict[tuple[int, str], int] = {}
    places = zip(process_of_track.tolist(), profile.tracks, strict=True)
    thread_of_track = np.array([threads.setdefault((own, track.name), len(threads)) for own, track in places], int)

    def threads_with(rows: NDArray[Any]) -> Mask:
        """For each track, whether its thread has one of these slices."""
        return (np.bincount(thread_of_track[tracks[rows]], minlength=len(threads)) > 0).take(thread_of_track)

    is_collector = np.array([track.role == Role.GARBAGE_COLLECTION for track in profile.tracks], np.bool_)
    by_cause = _by_cause(names, is_collector[tracks])
    run_of_track = numbers(profile.tables["tracks"]["run"])
    is_call = _is_runtime_call(profile)
    has_calls = np.bincount(run_of_track[tracks[is_call]], minlength=len(profile.runs)) > 0
    reads = np.flatnonzero(matches(names, SCALAR_READ))
    reads = reads[~has_calls[run_of_track[tracks[reads]]]]
    synchronising = by_cause[Cause.SYNCHRONISATION] = np.append(by_cause[Cause.SYNCHRONISATION], reads)

    drivers = np.flatnonzero(equals(slices["category"], ENQUEUE) | matches(names, _STEP_MARK))
    in_program = threads_with(np.concatenate([drivers, synchronising, callers[callers >= 0]])) | is_collector
    lane_of_track = np.where(in_program, process_of_track, -1)
    in_queue = threads_with(equals(slices["category"], DEQUEUE)) & (process_of_track >= 0) & ~is_collector
    queue_lanes, examples = distinct_rows(thread_of_track[in_queue])
    processes = int(process_of_device.max(initial=-1)) + 1
    lane_of_track[in_queue] = processes + queue_lanes
    process_of_lane = np.append(np.arange(processes), process_of_track[in_queue][examples])
    run_of_process = np.empty(processes, np.int64)
    run_of_process[process_of_device] = devices.runs
    return Host(
        axis=axis,
        tracks=tracks,
        starts=numbers(slices["start_ns"]),
        durations=numbers(slices["duration_ns"]),
        lane_of_track=lane_of_track,
        thread_of_track=thread_of_track,
        process_of_lane=process_of_lane,
        run_of_lane=run_of_process[process_of_lane],
        process_of_device=process_of_device,
        slices_by_cause={cause: rows[lane_of_track[tracks[rows]] >= 0] for cause, rows in by_cause.items()},
        is_runtime_call=is_call,
        has_runtime_calls=bool(has_calls[run_of_track[links[0]]].all() and has_calls.any()),
    )


def _is_runtime_call(profile: Profile) -> Mask:
    slices = profile.tables["slices"]
    is_cann = np.array([track.role == Role.CANN for track in profile.tracks], np.bool_)
    return is_cann.take(numbers(slices["track"])) | equals(slices["category"], *GPU_CALLS)


def _by_cause(names: pa.ChunkedArray, is_collection: Mask) -> dict[Cause, Ints]:
    rows = np.flatnonzero(matches(names, "|".join(HOST_NAMES.values())))
    found = {cause: rows[matches(names.take(rows), pattern)] for cause, pattern in HOST_NAMES.items()}
    collections = np.union1d(found[Cause.GARBAGE_COLLECTION], np.flatnonzero(is_collection))
    return found | {Cause.GARBAGE_COLLECTION: collections}


def _processes(
    tracks: list[Track], devices: Devices, launching: NDArray[Any], launched: NDArray[Any]
) -> tuple[Ints, Ints]:
    """The process of each track, or -1, and of each device.

    A run is one process unless it is a merged trace. Headings that launch to one device belong together, as do the
    devices that one heading launches to. Any other heading of the host joins the run's first process that launches.
    """
    parents: dict[Hashable, Hashable] = {}

    def root(member: Hashable) -> Hashable:
        while member in parents:
            member = parents[member]
        return member

    first_device: dict[int, int] = {}
    for track, device in zip((tracks[row] for row in launching), launched.tolist(), strict=True):
        first_device.setdefault(track.run, device)
        if (heading := root((track.run, track.process))) != root(device):
            parents[heading] = root(device)
    for device, run in enumerate(devices.runs.tolist()):
        first_device.setdefault(run, device)
    process_of_device, _ = distinct_rows(np.array([root(device) for device in range(len(devices.runs))], np.int64))

    def device_of(track: Track) -> Any:
        if track.kind != "slices" or track.holds_tasks or track.device_id is not None:
            return -1
        heading = track.run, track.process
        return root(heading) if heading in parents else first_device.get(track.run, -1)

    return lookup(process_of_device, np.array(list(map(device_of, tracks)), np.int64)), process_of_device
