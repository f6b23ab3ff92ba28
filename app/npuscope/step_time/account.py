"""Gives every instant of every device one cause."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints
from npuscope.columns.joins import rows_of
from npuscope.columns.sorting import first_of_group, sort_order
from npuscope.step_time.causes import Cause
from npuscope.step_time.graph import ON_LANE, Graph
from npuscope.step_time.segments import Axis, Codes, Segments, joined, painted
from npuscope.step_time.work import Devices


class DeviceTime(NamedTuple):
    """Holds no part of the graph, so that it can be kept without it."""

    axis: Axis
    devices: Devices
    segments: Segments

    def by_cause(self, runs: NDArray[Any], device_ids: NDArray[Any], starts: Ints, ends: Ints) -> Ints:
        """A row for each window of a device, and a column for each cause."""
        devices = self.devices.find(runs, device_ids)
        windows, starts, ends, causes = self.segments.split(
            *(self.axis.points(devices, side) for side in (starts, ends))
        )
        totals = np.zeros(len(devices) * len(Cause), np.int64)
        np.add.at(totals, windows * len(Cause) + causes, ends - starts)
        return totals.reshape(len(devices), len(Cause))

    def stretches(self, cause: Cause) -> tuple[Ints, Ints, Ints]:
        """The device, start and end of each stretch in which work with this cause is what counts."""
        rows = np.flatnonzero(self.segments.causes[:-1] == cause)
        starts, ends = self.segments.starts[rows], self.segments.starts[rows + 1]
        return self.axis.groups(starts), self.axis.times(starts), self.axis.times(ends)


def device_time(graph: Graph) -> DeviceTime:
    """Running work explains its own time. Idle time goes to whatever the next task, or the period's end, waited for."""
    work, collectives, bounds, axis = graph.work, graph.collectives, graph.periods.bounds, graph.host.axis
    starts, ends = axis.points(work.devices, work.starts), axis.points(work.devices, work.ends)
    releases = starts.copy()
    releases[collectives.work] += collectives.waits
    layers = [(cause, work.causes == cause) for cause in (Cause.COMPUTE, Cause.TRANSFER, Cause.COPY)]
    waiting = Cause.PEER_WAIT, starts[collectives.work], releases[collectives.work]
    busy = painted([*((cause, releases[rows], ends[rows]) for cause, rows in layers), waiting], Cause.UNKNOWN)

    # An idle stretch ends where a task starts or at a bound. A bound counts as work that takes no time.
    marks = axis.points(bounds.devices, bounds.times)
    order = sort_order(np.append(starts, marks))
    nodes = np.append(graph.nodes["starts"] + np.arange(len(starts)), graph.nodes["bounds"] + np.arange(len(marks)))
    starts, ends, nodes = np.append(starts, marks)[order], np.append(ends, marks)[order], nodes[order]
    idle_from = np.roll(np.maximum.accumulate(ends), 1)
    rows = np.flatnonzero((starts > idle_from) & ~first_of_group(axis.groups(starts)))
    pieces = graph.walk_back(nodes[rows], idle_from[rows], starts[rows])

    causes = np.where(pieces.nodes < 0, np.int8(Cause.UNKNOWN), graph.causes[pieces.nodes])
    on_lanes = rows_of(pieces, causes == ON_LANE)
    lane_starts, lane_ends = graph.lane_spans(on_lanes)
    windows, cuts, _, lane_causes = graph.lanes.segments.split(lane_starts, lane_ends)
    points = [busy.starts, pieces.starts[causes != ON_LANE], cuts + (on_lanes.starts - lane_starts)[windows]]
    causes = np.concatenate([busy.causes, causes[causes != ON_LANE], lane_causes])
    return DeviceTime(axis, graph.devices, _overlaid(np.concatenate(points), causes))


def _overlaid(starts: Ints, causes: Codes) -> Segments:
    """Of the segments that start at one point, the last holds."""
    order = sort_order(starts)
    order = order[np.roll(first_of_group(starts[order]), -1)]
    return joined(starts[order], causes[order])
