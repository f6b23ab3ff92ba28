"""The critical path: the chain of binding edges that leads to the end of a device's last step."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints
from npuscope.columns.joins import appended, innermost, lookup, rows_of, spread
from npuscope.columns.sorting import first_of_group, sort_order
from npuscope.step_time.causes import Cause
from npuscope.step_time.graph import ON_LANE, Graph, Pieces
from npuscope.step_time.segments import Codes, covered, holding, union


class Path(NamedTuple):
    """Rows in order of period and time. They tile each period."""

    periods: Ints
    starts: Ints
    ends: Ints
    causes: Codes
    runs: Ints
    """Where it ran, which is another run while the path follows a late peer."""
    tasks: Ints
    host_slices: Ints
    lanes: Ints
    offsets: Ints
    """What to add to its times to get those on its own run's clock."""


def critical_path(graph: Graph, wanted: Ints) -> Path:
    """The path within these periods.

    Each walk starts at the end of the last of the consecutive steps. One from a step's own end would blame its last
    kernels, which the next step's host work may hide.
    """
    periods, axis = graph.periods, graph.host.axis
    starts, ends = axis.points(periods.devices, periods.starts), axis.points(periods.devices, periods.ends)
    is_last = periods.end_bounds != np.append(periods.start_bounds[1:], -1)
    lasts = np.flatnonzero(is_last)
    wanted = wanted[sort_order(starts[wanted])]
    chains, firsts = np.unique(lasts[lasts.searchsorted(wanted)], return_index=True)
    pieces = graph.walk_back(graph.nodes["bounds"] + periods.end_bounds[chains], starts[wanted[firsts]], ends[chains])
    pieces = rows_of(pieces, sort_order(pieces.starts))

    firsts = pieces.ends.searchsorted(starts[wanted], "right")
    own, places = spread(np.maximum(pieces.starts.searchsorted(ends[wanted]) - firsts, 0))
    pieces, own = rows_of(pieces, firsts[own] + places), wanted[own]
    pieces = pieces._replace(starts=np.maximum(pieces.starts, starts[own]), ends=np.minimum(pieces.ends, ends[own]))
    causes = np.where(pieces.nodes < 0, np.int8(Cause.UNKNOWN), graph.causes[pieces.nodes])
    on_lane = causes == ON_LANE

    on_device = _on_device(graph, rows_of(pieces, ~on_lane), own[~on_lane], causes[~on_lane])
    path = appended(on_device, _on_host(graph, rows_of(pieces, on_lane), own[on_lane]))
    path = rows_of(path, sort_order(path.periods, path.starts))
    is_new = first_of_group(path.periods, path.causes, path.runs, path.tasks, path.host_slices, path.lanes)
    return rows_of(path, is_new)._replace(
        starts=axis.times(path.starts[is_new]), ends=axis.times(path.ends[np.roll(is_new, -1)])
    )


def _on_device(graph: Graph, pieces: Pieces, periods: Ints, causes: Codes) -> Path:
    work, rows, nothing = graph.work, graph.work_at(pieces.nodes), np.full(len(periods), -1)
    times = np.concatenate([work.starts, work.ends, work.starts[graph.collectives.work] + graph.collectives.waits])
    times = lookup(times, np.where(rows < 0, -1, pieces.nodes - graph.nodes["starts"]))
    offsets = np.where(rows < 0, 0, times - graph.host.axis.times(pieces.ends) - (pieces.reached - pieces.ends))
    runs = graph.devices.runs[np.where(rows < 0, graph.periods.devices[periods], lookup(work.devices, rows))]
    return Path(periods, pieces.starts, pieces.ends, causes, runs, lookup(work.tasks, rows), nothing, nothing, offsets)


def _on_host(graph: Graph, pieces: Pieces, periods: Ints) -> Path:
    """Cuts pieces of lanes where a slice starts or ends. A stretch belongs to the open slice that started last."""
    host, lanes, blocking = graph.host, graph.lanes, graph.lanes.blocking
    starts, ends = graph.lane_spans(pieces)
    shifts, visited = pieces.starts - starts, union(starts, ends)
    times = host.axis.times(np.concatenate(visited))
    is_near = (host.starts <= times.max(initial=-1)) & (host.starts + host.durations >= times.min(initial=1 << 62))
    slices = host.on_lanes(is_near & (host.durations > 0))
    slices = slices[covered(*visited, *host.spans(slices)) > 0]
    slice_starts, slice_ends = host.spans(slices)

    cuts = np.sort(blocking.to_start(np.concatenate([slice_starts, slice_ends])))
    cuts = cuts[first_of_group(cuts)]
    firsts = cuts.searchsorted(starts, "right")
    own, places = spread(cuts.searchsorted(ends) - firsts + 1)
    cuts, places = np.concatenate([[-1], cuts, [1 << 62]]), firsts[own] + places
    starts, ends = np.maximum(cuts[places], starts[own]), np.minimum(cuts[places + 1], ends[own])
    parts, starts, ends, causes = lanes.segments.split(starts, ends)
    own, one_group = own[parts], np.zeros(max(len(slices), len(parts)), np.int8)

    found = lookup(slices, innermost(one_group[: len(slices)], slice_starts, slice_ends, one_group[: len(ends)], ends))
    calls = holding(blocking.starts, blocking.ends, starts)
    found = np.where(calls < 0, found, lookup(blocking.calls, calls))
    # From an enqueue to its dequeue, the queue lane is waking up.
    nodes, own_lanes = pieces.nodes[own], host.axis.groups(ends)
    dequeues = lookup(lanes.dequeues, holding(lanes.dequeue_starts, lanes.dequeue_starts + 1, lanes.points[nodes]))
    found = np.where((dequeues >= 0) & (graph.edges.previous[nodes] != nodes - 1), dequeues, found)
    runs, no_tasks = host.run_of_lane[own_lanes], np.full(len(own), -1)
    offsets = host.axis.times(starts) - host.axis.times(starts + shifts[own])
    starts, ends = starts + shifts[own], ends + shifts[own]
    return Path(periods[own], starts, ends, causes, runs, no_tasks, found, own_lanes, offsets)
