"""Changes how long some of the graph's edges take, and predicts the periods."""

from collections.abc import Collection
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints
from npuscope.columns.joins import spread
from npuscope.step_time.causes import HOST_CAUSES, Cause
from npuscope.step_time.edges import Kind
from npuscope.step_time.graph import Graph
from npuscope.step_time.loops import replay
from npuscope.step_time.segments import covered, disjoint, union
from npuscope.step_time.work import rows_in

Factors = float | NDArray[Any]
"""One factor, or one for each row. 0 removes the time, and 2 doubles it."""


class Change:
    """Starts as no change. Factors that meet on one edge multiply. Rows that the graph lacks are ignored.

    A synchronising call and a peer wait scale as a whole, the waiting included, so factor 0 means not waiting.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._factors, self._wholes = np.ones((2, len(graph.causes)))
        self.selected = 0
        """How many tasks and stretches of host time were scaled."""

    def scale_tasks(self, tasks: NDArray[Any], factors: Factors) -> Self:
        """Kernels, copies and the transfers of collectives."""
        rows = rows_in(self._graph.work, tasks)
        return self._scale(self._graph.nodes["ends"] + rows[rows >= 0], _each(factors, rows)[rows >= 0])

    def spare_tasks(self, tasks: NDArray[Any]) -> Self:
        """These tasks keep their recorded length, whatever was asked for them before."""
        rows = rows_in(self._graph.work, tasks)
        self._factors[self._graph.nodes["ends"] + rows[rows >= 0]] = 1
        return self

    def scale_waits(self, tasks: NDArray[Any], factors: Factors) -> Self:
        """The time that these collectives wait for their peers."""
        rows, collectives = rows_in(self._graph.work, tasks), self._graph.collectives.work
        places = collectives.searchsorted(rows)
        is_found = np.append(collectives, -2)[places] == rows
        return self._scale(self._graph.nodes["releases"] + places[is_found], _each(factors, rows)[is_found], whole=True)

    def scale_slices(self, slices: NDArray[Any], factors: Factors) -> Self:
        """All host time inside these slices. Where they nest, the outer one's factor holds."""
        on_lanes = self._graph.host.lanes(slices) >= 0
        rows, starts, ends = disjoint(*self._graph.host.spans(slices[on_lanes]))
        return self._scale_spans(starts, ends, _each(factors, slices)[on_lanes][rows])

    def scale_cause(self, cause: Cause, factor: float, runs: NDArray[Any] | None = None) -> Self:
        """All time with this cause, in all runs or in some."""
        return self.scale_causes([cause], factor, runs)

    def scale_causes(
        self,
        causes: Collection[Cause],
        factor: float,
        runs: NDArray[Any] | None = None,
        *,
        tasks: NDArray[Any] | None = None,
        slices: NDArray[Any] | None = None,
    ) -> Self:
        """The time with these causes. It can be limited to some tasks, or to the inside of some host slices."""
        graph, host, work = self._graph, self._graph.host, self._graph.work
        if slices is None:
            is_wanted = np.full(len(work.tasks), tasks is None)
            if tasks is not None:
                rows = rows_in(work, tasks)
                is_wanted[rows[rows >= 0]] = True
            if runs is not None:
                is_wanted &= np.isin(graph.devices.runs, runs)[work.devices]
            for cause in set(causes) - set(HOST_CAUSES):
                nodes = np.flatnonzero(graph.causes[: graph.nodes["meetings"]] == int(cause))
                self._scale(nodes[is_wanted[graph.work_at(nodes)]], factor, whole=cause == Cause.PEER_WAIT)
        if tasks is None and set(causes) & set(HOST_CAUSES):
            if slices is None:
                starts = np.arange(len(host.run_of_lane)) * host.axis.stride
                ends = starts + host.axis.stride - 1
            else:
                starts, ends = union(*host.spans(slices[host.lanes(slices) >= 0]))
            _, starts, ends, found = graph.lanes.segments.split(starts, ends)
            is_wanted = np.isin(found, list(causes))
            if runs is not None:
                is_wanted &= np.isin(host.run_of_lane, runs)[host.axis.groups(starts)]
            self._scale_spans(starts[is_wanted], ends[is_wanted], _each(factor, starts[is_wanted]))
        return self

    def scale_gaps(self, runs: NDArray[Any], device_ids: NDArray[Any], starts: Ints, ends: Ints, factor: float) -> Self:
        """The host time and the latency that lie in these windows of devices. Work and peer waits keep their length."""
        graph, host, work = self._graph, self._graph.host, self._graph.work
        devices = graph.devices.find(runs, device_ids)
        devices, starts, ends = devices[devices >= 0], starts[devices >= 0], ends[devices >= 0]
        processes = host.process_of_lane[host.axis.groups(graph.lanes.points)]
        for first, groups, node_groups, times in (
            (graph.nodes["lanes"], host.process_of_device[devices], processes, host.axis.times(graph.lanes.points)),
            (graph.nodes["starts"], devices, work.devices, work.starts),
        ):
            windows = union(host.axis.points(groups, starts), host.axis.points(groups, ends))
            spans, points = graph.edges.spans[first : first + len(times)], host.axis.points(node_groups, times)
            inside = covered(*windows, points - spans, points)
            rows = np.flatnonzero(inside > 0)
            self._scale(first + rows, 1 + (factor - 1) * (inside[rows] / spans[rows]))
        return self

    def periods(self) -> Ints:
        """The predicted length of each stored period."""
        edges, periods = self._graph.edges, self._graph.periods
        moves = np.empty(len(edges.order), np.int64)
        replay(edges.order, edges.firsts, edges.sources, edges.lags, edges.slacks, self._factors, self._wholes, moves)
        moves = moves[self._graph.nodes["bounds"] :]
        return np.maximum(periods.durations + moves[periods.end_bounds] - moves[periods.start_bounds], 0)

    def _scale(self, nodes: Ints, factors: Factors, whole: bool = False) -> Self:
        (self._wholes if whole else self._factors)[nodes] *= factors
        self.selected += len(nodes)
        return self

    def _scale_spans(self, starts: Ints, ends: Ints, factors: NDArray[np.float64]) -> Self:
        """Disjoint spans of the lanes. An edge that a span covers in part is scaled by that part."""
        lanes, axis = self._graph.lanes, self._graph.host.axis
        points = lanes.points
        firsts = np.maximum(points.searchsorted(starts, "right"), 1)
        spans, places = spread(np.maximum(np.minimum(points.searchsorted(ends) + 1, len(points)) - firsts, 0))
        nodes = firsts[spans] + places
        inside = np.minimum(points[nodes], ends[spans]) - np.maximum(points[nodes - 1], starts[spans])
        inside *= axis.groups(points[nodes]) == axis.groups(points[nodes - 1])
        added = np.bincount(nodes, inside * (factors[spans] - 1), len(points))
        is_touched = np.bincount(nodes[inside > 0], minlength=len(points)) > 0
        is_whole = np.zeros(len(points), np.bool_)
        is_whole[lanes.nodes(lanes.blocking.ends[lanes.blocking.kinds == Kind.ACROSS_SYNCHRONISATION])] = True
        for whole in (False, True):
            nodes = np.flatnonzero(is_touched & (is_whole == whole))
            self._scale(nodes, np.maximum(1 + added[nodes] / (points[nodes] - points[nodes - 1]), 0), whole)
        return self


def _each(factors: Factors, rows: NDArray[Any]) -> NDArray[np.float64]:
    return np.broadcast_to(np.asarray(factors, np.float64), len(rows))
