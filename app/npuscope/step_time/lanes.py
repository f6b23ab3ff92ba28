"""The nodes and edges of the host's lanes.

A lane has a node only where another edge meets it. What happens between two nodes is looked up by time when it is
needed, so the graph's size follows the number of tasks, however many Python frames were traced.
"""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.intervals import BEFORE
from npuscope.columns.joins import latest, lookup
from npuscope.columns.sorting import first_of_group
from npuscope.step_time.blocking import Blocking, blocking_calls
from npuscope.step_time.causes import Cause
from npuscope.step_time.edges import NEVER, EdgeList, Kind
from npuscope.step_time.host import Host
from npuscope.step_time.queues import Queue, queue_of
from npuscope.step_time.segments import Segments, holding, painted
from npuscope.step_time.work import Work
from npuscope.storage.profile import Profile


class Lanes(NamedTuple):
    points: Ints
    """Node n is at `points[n]`, and the lane's edge into it covers the time since `points[n - 1]`."""
    segments: Segments
    blocking: Blocking
    dequeues: Ints
    dequeue_starts: Ints

    def nodes(self, points: Ints) -> Ints:
        return self.points.searchsorted(self.blocking.to_start(points))


class LaneBuilder:
    def __init__(self, profile: Profile, host: Host, work: Work, marks: Ints) -> None:
        """`marks` are further points that need a node."""
        self._host, self._work = host, work
        queue = self._queue = queue_of(profile, host)
        blocking = blocking_calls(host, work, queue)
        self.launch_points = _launch_points(host, work, queue)
        self._is_enqueued = queue.enqueues >= 0
        self._enqueued = host.spans(queue.enqueues[self._is_enqueued])[0]
        synchronises = blocking.kinds == Kind.ACROSS_SYNCHRONISATION
        self._drained, self._drains = _drains(host, queue, blocking.starts[synchronises])

        # Where another edge can bind in the lane's place, the lane's edge must be the one stretch before the node.
        contested = np.concatenate([queue.starts, self._drained])
        before = _stretch_starts(host, contested)
        self._follows_at_once = before == contested
        wanted = [marks, self.launch_points, self._enqueued, queue.ends, contested, before, _lane_starts(host)]
        points = np.concatenate([*map(blocking.to_start, wanted), blocking.starts, blocking.ends])
        points.sort()
        causes = {cause: host.spans(rows) for cause, rows in host.slices_by_cause.items()}
        causes[Cause.SYNCHRONISATION] = blocking.starts[synchronises], blocking.ends[synchronises]
        segments = painted(((cause, *causes[cause]) for cause in sorted(causes)), Cause.HOST_DISPATCH)
        self.lanes = Lanes(
            points[first_of_group(points) & (points >= 0)], segments, blocking, queue.slices, queue.starts
        )

    def add_edges(self, edges: EdgeList, first_end: int) -> None:
        """`first_end` is the node at which the first work ends."""
        lanes, queue, axis = self.lanes, self._queue, self._host.axis
        points, blocking, times = lanes.points, lanes.blocking, axis.times(lanes.points)
        contested = lanes.nodes(np.concatenate([queue.starts, self._drained]))
        is_dequeue, woken = np.arange(len(contested)) < len(queue.starts), lanes.nodes(blocking.ends)
        kinds = np.full(len(points), Kind.LANE, np.int8)
        kinds[contested[~self._follows_at_once]] = np.where(is_dequeue, Kind.INTO_DEQUEUE, Kind.INTO_DRAINED)[
            ~self._follows_at_once
        ]
        kinds[woken] = blocking.kinds
        later = np.flatnonzero(~first_of_group(axis.groups(points)))
        edges.add(kinds[later], later - 1, later, points[later] - points[later - 1])

        def add(kind: Kind, sources: Ints, chosen: Mask) -> None:
            added = edges.add(kind, sources, contested[chosen], times[contested[chosen]] - times[sources])
            edges.binds(added[self._follows_at_once[chosen]], NEVER)

        add(Kind.ENQUEUE, lanes.nodes(self._enqueued), np.append(self._is_enqueued, np.zeros(len(self._drains), bool)))
        add(Kind.DRAIN, lanes.nodes(self._drains), ~is_dequeue)
        for across, wake in (
            (Kind.ACROSS_SYNCHRONISATION, Kind.WAKE_SYNCHRONISATION),
            (Kind.ACROSS_FULL_STREAM, Kind.WAKE_FULL_STREAM),
            (Kind.ACROSS_FULL_QUEUE, Kind.WAKE_FULL_QUEUE),
        ):
            rows = np.flatnonzero((blocking.kinds == across) & (blocking.awaited >= 0))
            awaited = blocking.awaited[rows]
            if across == Kind.ACROSS_FULL_QUEUE:
                sources = lanes.nodes(queue.ends[awaited])
                edges.add(wake, sources, woken[rows], times[woken[rows]] - times[sources])
            else:
                edges.add(wake, first_end + awaited, woken[rows], times[woken[rows]] - self._work.ends[awaited])


def _stretch_starts(host: Host, points: Ints) -> Ints:
    """For each point, the last start of a slice before it, or the last end of one up to it."""
    if not len(points):
        return points
    starts, ends = (np.sort(side) for side in host.spans(host.on_lanes(np.ones(len(host.tracks), np.bool_))))
    found: Ints = np.maximum(
        lookup(starts, starts.searchsorted(points) - 1), lookup(ends, ends.searchsorted(points, "right") - 1)
    )
    return found


def _lane_starts(host: Host) -> Ints:
    """A lane's first slice is the first row of a track, or starts before the row above it."""
    may_be_first = first_of_group(host.tracks)
    may_be_first[1:] |= host.starts[1:] < host.starts[:-1]
    starts = np.sort(host.spans(host.on_lanes(may_be_first))[0])
    return starts[first_of_group(host.axis.groups(starts))]


def _launch_points(host: Host, work: Work, queue: Queue) -> Ints:
    """A task's own start, moved into its launch call if it lies outside; or -1.

    Without runtime calls only the instant is known. It is on the queue lane if a dequeue was running.
    """
    points = np.full(len(work.calls), -1)
    rows = np.flatnonzero(work.calls >= 0)
    rows = rows[host.lanes(work.calls[rows]) >= 0]
    starts, ends = host.spans(work.calls[rows])
    own = np.clip(starts + work.starts[rows] - work.launched[rows], starts, ends)
    points[rows] = np.where(np.isin(work.calls[rows], host.slices_of(Cause.SYNCHRONISATION)), starts, own)

    if len(rows := np.flatnonzero((work.calls < 0) & (work.launched != BEFORE))):
        lanes, times = host.process_of_device[work.devices[rows]], work.launched[rows]
        queue_lanes = host.axis.groups(queue.starts)
        dequeues = latest(host.process_of_lane[queue_lanes], host.axis.times(queue.starts), lanes, times)
        queued = host.axis.points(lookup(queue_lanes, dequeues, 0), times)
        is_queued = (dequeues >= 0) & (holding(queue.starts, queue.ends, queued) >= 0)
        points[rows] = np.where(is_queued, queued, host.axis.points(lanes, times))
    return points


def _drains(host: Host, queue: Queue, call_starts: Ints) -> tuple[Ints, Ints]:
    """torch_npu empties its queue before it synchronises. Gives those calls' starts, and the last dequeues' ends."""
    rows = np.flatnonzero(queue.enqueues >= 0)
    lanes, times = host.axis.groups(call_starts), host.axis.times(call_starts)
    last = latest(host.lanes(queue.enqueues[rows]), host.starts[queue.enqueues[rows]], lanes, times - 1)
    ends = lookup(queue.ends[rows], last)
    is_drained = (last >= 0) & (host.axis.times(ends) <= times)
    return call_starts[is_drained], ends[is_drained]
