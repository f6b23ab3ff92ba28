"""Predicts one real step from the graph of another.

The graph takes the other step's work durations, peer waits and host time between matching calls. It keeps its own
structure and latencies, so idle time, queueing and blocking are predicted.
"""

import difflib
import functools
from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import numbers
from npuscope.services.step_graph import graph_of
from npuscope.step_time.edges import Kind
from npuscope.step_time.lanes import LaneBuilder
from npuscope.step_time.queues import queue_of
from npuscope.step_time.replay import Change

NO_CONSTRAINT = 1 << 60


class Step(NamedTuple):
    period: int
    """Its row in the table of periods."""
    period_ns: int
    work_names: tuple
    work_edges: np.ndarray
    durations: np.ndarray
    releases: np.ndarray
    waits: np.ndarray
    calls: list
    """For each lane, the names and nodes of its calls, and the lane's own work up to each."""


@functools.cache
def steps_of(profile):
    graph = graph_of(profile)
    host, lanes, work, edges, periods = graph.host, graph.lanes, graph.work, graph.edges, graph.periods
    queue, blocking = queue_of(profile, host), lanes.blocking
    synchronising = [side[blocking.kinds == Kind.ACROSS_SYNCHRONISATION] for side in (blocking.starts, blocking.ends)]
    launches = LaneBuilder(profile, host, work, periods.bounds.marks).launch_points
    enqueues = host.spans(queue.enqueues[queue.enqueues >= 0])[0]
    names = np.array(profile.tables["tasks"]["name"].to_pylist())[work.tasks]
    others = [enqueues, queue.starts, queue.ends, *synchronising, periods.bounds.marks]
    calls = np.concatenate([launches, *others])
    labels = np.append(names, [f"call {sort}" for sort, points in enumerate(others) for _ in points])
    calls, labels = np.sort(calls), labels[np.argsort(calls, kind="stable")]
    call_lanes, call_times = host.axis.groups(calls), host.axis.times(calls)

    nodes = np.arange(len(lanes.points))
    is_work = np.diff(host.axis.groups(lanes.points), prepend=-1) == 0
    is_work[lanes.nodes(np.append(synchronising[1], queue.starts))] = False
    worked = np.cumsum(edges.lags.take(edges.firsts[nodes]) * is_work)
    task_steps, found = numbers(profile.tables["tasks"]["step"])[work.tasks], []
    for row, (device, step) in enumerate(zip(periods.devices, periods.steps, strict=True)):
        first, last = host.axis.times(periods.bounds.marks[[periods.start_bounds[row], periods.end_bounds[row]]])
        own_lanes = []
        for lane in np.flatnonzero(host.process_of_lane == host.process_of_device[device]):
            is_own = (call_lanes == lane) & (call_times >= first) & (call_times <= last)
            own = lanes.nodes(calls[is_own])
            own_lanes.append((tuple(labels[is_own]), own, worked[own] - worked[own[0]]))
        rows = np.flatnonzero((work.devices == device) & (task_steps == step))
        rows = rows[np.lexsort((work.starts[rows], work.stream_ids[rows]))]
        work_edges = edges.firsts[graph.nodes["ends"] + rows]
        places = np.flatnonzero(np.isin(graph.collectives.work, rows))
        waits = graph.nodes["releases"] + places, graph.collectives.waits[places]
        durations = tuple(names[rows]), work_edges, edges.lags[work_edges]
        found.append(Step(row, int(periods.durations[row]), *durations, *waits, own_lanes))
    return found


@functools.cache
def matched(own, other):
    """The positions that match, in order. Two runs can choose different kernels for one operator."""
    if len(own) == len(other):
        return np.arange(len(own)), np.arange(len(own))
    blocks = difflib.SequenceMatcher(None, own, other, autojunk=False).get_matching_blocks()
    return np.array([(first + place, second + place) for first, second, size in blocks for place in range(size)]).T


def predicted(profile, steps, others):
    """The periods of the profile's steps, each with the durations of another. What has no match joins the next."""
    graph = graph_of(profile)
    firsts, slacks = graph.edges.firsts, graph.edges.slacks.copy()
    for own, other in zip(steps, others, strict=True):
        mine, theirs = matched(own.work_names, other.work_names)
        added = np.cumsum(other.durations)[theirs] - np.cumsum(own.durations)[mine]
        slacks[own.work_edges[mine]] = -np.diff(added, prepend=0)
        for release, wait, other_wait in zip(own.releases, own.waits, other.waits, strict=True):
            slacks[firsts[release] : firsts[release + 1]] = NO_CONSTRAINT
            slacks[firsts[release]] = wait - other_wait
        for (names, nodes, worked), (other_names, _, other_worked) in zip(own.calls, other.calls, strict=True):
            mine, theirs = matched(names, other_names)
            nodes, added = nodes[mine], other_worked[theirs] - worked[mine]
            distinct = np.flatnonzero(np.append(np.diff(nodes) > 0, True))
            slacks[firsts[nodes[distinct[:-1]] + 1]] -= np.diff(added[distinct])
    periods = Change(graph._replace(edges=graph.edges._replace(slacks=slacks))).periods()
    return [int(periods[own.period]) for own in steps]
