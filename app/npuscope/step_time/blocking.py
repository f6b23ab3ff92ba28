"""The host calls that waited: for the device to finish, or for room in a stream or in the task queue."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints
from npuscope.columns.joins import appended, lookup, rows_of
from npuscope.columns.sorting import sort_order
from npuscope.step_time.causes import Cause
from npuscope.step_time.edges import Kind
from npuscope.step_time.host import Host
from npuscope.step_time.queues import Queue
from npuscope.step_time.segments import covered, disjoint, holding
from npuscope.step_time.work import Finished, Work

LONG_CALL_NS = 50_000
FULL_STREAM_TASKS = 512
FULL_QUEUE_ITEMS = 4000
"""torch_npu's queue has 4,096 places."""


class Blocking(NamedTuple):
    """In order, and none overlaps another. Times are points on their lanes."""

    starts: Ints
    ends: Ints
    calls: Ints
    kinds: NDArray[np.int8]
    """The kind of the lane's edge across the call."""
    awaited: Ints
    """The work whose end woke it, or for a full queue the dequeue. -1 if there is none."""

    def to_start(self, points: Ints) -> Ints:
        """A blocking call is one stretch, so whatever happens inside it moves to its start."""
        rows = holding(self.starts, self.ends, points)
        return np.where(rows < 0, points, lookup(self.starts, rows))


def blocking_calls(host: Host, work: Work, queue: Queue) -> Blocking:
    finished = Finished(work, host.process_of_device[work.devices], host.axis)
    found = _synchronising(host, work, queue, finished)
    for more in (_at_full_queue(host, queue), _at_full_stream(host, work, finished)):
        rows, starts, _ = disjoint(more.starts, more.ends)
        more = rows_of(more, rows)._replace(starts=starts)
        more = rows_of(more, covered(found.starts, found.ends, more.starts, more.ends) == 0)
        found = appended(found, more)
        found = rows_of(found, sort_order(found.starts))
    return found


def _synchronising(host: Host, work: Work, queue: Queue, finished: Finished) -> Blocking:
    """If another thread of the lane launches during a call, the lane was not blocked until that launch ended."""
    calls = host.slices_of(Cause.SYNCHRONISATION)
    starts, ends = host.spans(calls)
    launches = np.concatenate([work.calls, queue.enqueues])
    launches = launches[launches >= 0]
    launches = launches[host.lanes(launches) >= 0]
    if len(launches) and len(calls):
        launch_starts, launch_ends = host.spans(launches)
        order = sort_order(launch_starts)
        last = order[launch_starts[order].searchsorted(ends) - 1]
        own, others = (host.thread_of_track[host.tracks[rows]] for rows in (calls, launches[last]))
        is_shared = (launch_starts[last] >= starts) & (launch_starts[last] < ends) & (own != others)
        starts = np.where(is_shared, launch_ends[last], starts)
    rows, starts, ends = disjoint(starts, ends)
    times = host.axis.times(ends)
    awaited = finished.last_done(host.process_of_lane[host.axis.groups(ends)], times, times)
    return Blocking(starts, ends, calls[rows], np.full(len(rows), Kind.ACROSS_SYNCHRONISATION, np.int8), awaited)


def _at_full_stream(host: Host, work: Work, finished: Finished) -> Blocking:
    """A long runtime call that starts with many tasks outstanding, and sees one end. A graph's tasks take no places."""
    calls = host.on_lanes(host.is_runtime_call & (host.durations > LONG_CALL_NS))
    processes, times = host.process_of_lane[host.lanes(calls)], host.starts[calls]
    own, points = host.process_of_device[work.devices][~work.in_graph], host.axis.points(processes, times)
    launched, ended = (np.sort(host.axis.points(own, side[~work.in_graph])) for side in (work.launched, work.ends))
    is_full = launched.searchsorted(points) - ended.searchsorted(points, "right") >= FULL_STREAM_TASKS
    calls, processes, times = calls[is_full], processes[is_full], times[is_full]
    awaited = finished.last_done(processes, times + host.durations[calls], times)
    found = Blocking(*host.spans(calls), calls, np.full(len(calls), Kind.ACROSS_FULL_STREAM, np.int8), awaited)
    found = rows_of(found, lookup(work.ends, awaited) > times)
    # CANN's calls nest, and the innermost is the one that waited.
    found = rows_of(found, sort_order(found.starts, -found.ends))
    return rows_of(found, np.append(found.ends[1:] > found.ends[:-1], True)[: len(found.ends)])


def _at_full_queue(host: Host, queue: Queue) -> Blocking:
    """An enqueue that starts behind a full queue, and sees a dequeue end."""
    rows = np.flatnonzero(queue.enqueues >= 0)
    calls = queue.enqueues[rows]
    asked = host.axis.points(host.axis.groups(queue.starts[rows]), host.starts[calls])
    done_before, done_after = (queue.ends.searchsorted(at, "right") for at in (asked, asked + host.durations[calls]))
    waited = (rows - done_before >= FULL_QUEUE_ITEMS) & (done_after > done_before)
    calls, awaited = calls[waited], np.minimum(done_after, rows)[waited] - 1
    return Blocking(*host.spans(calls), calls, np.full(len(calls), Kind.ACROSS_FULL_QUEUE, np.int8), awaited)
