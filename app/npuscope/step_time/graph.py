"""The dependency graph. A node is an instant, and an edge says that one instant had to precede another."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints
from npuscope.columns.intervals import BEFORE, FOREVER
from npuscope.step_time.causes import Cause
from npuscope.step_time.collectives import Collectives, Waits, add_peer_edges, collectives_of
from npuscope.step_time.crossings import crossings
from npuscope.step_time.edges import EdgeList, Edges, Kind
from npuscope.step_time.host import Host, host_of
from npuscope.step_time.lanes import LaneBuilder, Lanes
from npuscope.step_time.loops import walk_back
from npuscope.step_time.periods import Periods, add_bound_edges, periods_of
from npuscope.step_time.segments import Axis, Codes
from npuscope.step_time.work import Devices, Work, devices_of, previous_on_stream, work_of
from npuscope.storage.profile import Profile

ON_LANE = -1
"""The cause of a lane's node, which its lane's segments give."""


class Pieces(NamedTuple):
    """The edges that some walks went back along, each cut to the time that it explains."""

    nodes: Ints
    """The edge's target, or -1 where nothing explains the time."""
    starts: Ints
    ends: Ints
    reached: Ints
    """The node's time. Like the others, it is on the clock of the walk's first node."""


class Graph(NamedTuple):
    devices: Devices
    work: Work
    collectives: Collectives
    host: Host
    lanes: Lanes
    periods: Periods
    nodes: dict[str, int]
    """The first node of each sort. `starts` and `ends` follow the work, and `releases` the collectives."""
    causes: Codes
    """For each node, the cause of the edges into it."""
    edges: Edges

    @property
    def tasks_are_linked(self) -> bool:
        return bool((self.causes == Cause.DEVICE_LATENCY).any())

    def work_at(self, nodes: Ints) -> Ints:
        """The work that each node starts, releases or ends, or -1."""
        places, count, released = nodes - self.nodes["starts"], len(self.work.tasks), self.collectives.work
        rows = np.where((places >= 0) & (places < 2 * count), places % max(count, 1), -1)
        is_release = (places >= 2 * count) & (places < 2 * count + len(released))
        rows[is_release] = released[places[is_release] - 2 * count]
        return rows

    def walk_back(self, nodes: Ints, starts: Ints, ends: Ints) -> Pieces:
        """Goes from each node, which is at its window's end, along binding edges to the window's start."""
        given = self.edges.previous, self.edges.spans, nodes.copy(), ends.copy(), starts.copy()
        pieces = np.empty((walk_back(*given, np.empty((0, 4), np.int64)), 4), np.int64)
        walk_back(*given, pieces)
        return Pieces(*pieces.T)

    def lane_spans(self, pieces: Pieces) -> tuple[Ints, Ints]:
        """Where pieces that end at a lane's nodes lie on that lane."""
        shifts = self.lanes.points[pieces.nodes] - pieces.reached
        return pieces.starts + shifts, pieces.ends + shifts


def build_graph(profile: Profile, waits: Waits) -> Graph:
    devices = devices_of(profile)
    work = work_of(profile, devices)
    host = host_of(profile, devices, work, Axis((profile.manifest.duration_ns or 0) + 3))
    collectives, periods = collectives_of(profile, devices, work, waits, host.axis), periods_of(profile, devices, host)
    builder = LaneBuilder(profile, host, work, periods.bounds.marks)
    lanes, launch_points, runs = builder.lanes, builder.launch_points, devices.runs.astype(np.int32)

    meeting_runs = np.empty(int(collectives.meetings.max(initial=-1)) + 1, np.int32)
    meeting_runs[collectives.meetings] = runs[work.devices[collectives.work]]
    sorts = {
        "lanes": (host.run_of_lane.astype(np.int32)[host.axis.groups(lanes.points)], ON_LANE),
        "starts": (runs[work.devices], np.where(launch_points < 0, Cause.UNKNOWN, Cause.DEVICE_LATENCY)),
        "ends": (runs[work.devices], work.causes),
        "releases": (runs[work.devices[collectives.work]], Cause.PEER_WAIT),
        "meetings": (meeting_runs, Cause.PEER_WAIT),
        "bounds": (runs[periods.bounds.devices], Cause.UNKNOWN),
        "origins": (runs, Cause.UNKNOWN),
    }
    nodes = dict(zip(sorts, accumulate((len(own) for own, _ in sorts.values()), initial=0), strict=False))
    causes = np.concatenate([np.full(len(own), cause, np.int8) for own, cause in sorts.values()])

    edges, origins = EdgeList(), np.full(len(runs), FOREVER)
    builder.add_edges(edges, nodes["ends"])
    del builder
    ready = _add_start_edges(edges, host, lanes, work, launch_points, nodes)
    if len(work.tasks):
        awaited, waiting = crossings(profile, devices, host, work, ready)
        edges.add(
            Kind.CROSS, nodes["ends"] + awaited, nodes["starts"] + waiting, work.starts[waiting] - work.ends[awaited]
        )
    sources, durations = nodes["starts"] + np.arange(len(work.tasks)), work.ends - work.starts
    sources[collectives.work] = nodes["releases"] + np.arange(len(collectives.work))
    durations[collectives.work] -= collectives.waits
    edges.add(Kind.WORK, sources, nodes["ends"] + np.arange(len(work.tasks)), durations)
    np.minimum.at(origins, periods.devices, periods.starts)
    add_peer_edges(edges, work, collectives, nodes, origins * (origins != FOREVER))
    add_bound_edges(edges, profile, host, lanes, work, periods, nodes)
    resolved = edges.resolve(np.concatenate([own for own, _ in sorts.values()]))
    return Graph(devices, work, collectives, host, lanes, periods, nodes, causes, resolved)


def _add_start_edges(
    edges: EdgeList, host: Host, lanes: Lanes, work: Work, launch_points: Ints, nodes: dict[str, int]
) -> Ints:
    """A task starts after its stream's previous work and after its launch. Returns the later of the two times.

    The device's clock can put a task before its launch. That edge keeps its negative lag, and nothing is shifted.
    """
    ready, previous = np.full(len(work.tasks), BEFORE), previous_on_stream(work.streams)
    rows = np.flatnonzero(previous >= 0)
    ready[rows] = work.ends[previous[rows]]
    edges.add(Kind.STREAM, nodes["ends"] + previous[rows], nodes["starts"] + rows, work.starts[rows] - ready[rows])
    rows = np.flatnonzero(launch_points >= 0)
    launches = lanes.nodes(launch_points[rows])
    times = host.axis.times(lanes.points[launches])
    edges.add(Kind.LAUNCH, launches, nodes["starts"] + rows, work.starts[rows] - times)
    ready[rows] = np.maximum(ready[rows], times)
    return ready
