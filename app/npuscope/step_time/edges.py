"""Collects the graph's edges, and then decides which of them bind and how long each must take."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints
from npuscope.columns.groups import Groups
from npuscope.columns.sorting import sort_order
from npuscope.step_time import loops

Rows = NDArray[np.int32]
ALWAYS, NEVER = -(1 << 62), 1 << 62


class Kind(IntEnum):
    LANE = 0
    INTO_DEQUEUE = 1
    INTO_DRAINED = 2
    ACROSS_SYNCHRONISATION = 3
    ACROSS_FULL_STREAM = 4
    ACROSS_FULL_QUEUE = 5
    STREAM = 6
    LAUNCH = 7
    WORK = 8
    OWN_START = 9
    ABSENT = 10
    BOUND = 11
    # The rest are inferred from times or from the order of calls, so one of them can close a cycle.
    ENQUEUE = 12
    DRAIN = 13
    WAKE_SYNCHRONISATION = 14
    WAKE_FULL_STREAM = 15
    WAKE_FULL_QUEUE = 16
    CROSS = 17
    PEER = 18


_STATED_LAGS = (Kind.OWN_START, Kind.PEER, Kind.BOUND)
"""The kinds that have no typical lag."""


class Edges(NamedTuple):
    """In order of target. Node n's are `firsts[n]:firsts[n + 1]`."""

    firsts: Rows
    sources: Rows
    lags: Ints
    """The least time from the source to the target."""
    slacks: Ints
    """The recorded distance beyond that. It is 0 for a binding edge."""
    order: Rows
    """The nodes, each after its sources."""
    previous: Rows
    """For each node, where the way back along binding edges leads, or -1."""
    spans: Ints
    """For each node, the recorded distance from there."""
    dropped: int
    """How many edges were left out, because each closed a cycle."""


class EdgeList:
    """Of a node's edges, the one from the latest source binds. On a tie, it is the one that was added first."""

    def __init__(self) -> None:
        self._columns: list[list[NDArray[Any]]] = [[], [], [], []]
        self._priorities: list[tuple[Ints, int]] = []
        self._lags: list[tuple[int, Ints]] = []
        self._count = 0

    def add(
        self,
        kind: Kind | NDArray[Any],
        sources: NDArray[Any],
        targets: NDArray[Any],
        distances: Ints,
        lags: Ints | None = None,
    ) -> Ints:
        """Returns the edges' numbers. `lags` hold where an edge does not bind."""
        kinds = np.full(len(sources), kind, np.int8)
        given: list[NDArray[Any]] = [sources.astype(np.int32), targets.astype(np.int32), distances, kinds]
        for column, values in zip(self._columns, given, strict=True):
            column.append(values)
        if lags is not None:
            self._lags.append((self._count, lags))
        self._count += len(sources)
        return np.arange(self._count - len(sources), self._count)

    def binds(self, edges: Ints, when: int) -> None:
        """Overrules the distances: these edges bind ALWAYS, or NEVER while there is another."""
        self._priorities.append((edges, when))

    def resolve(self, run_of_node: Rows) -> Edges:
        count = len(run_of_node)
        sources, targets, distances, kinds = (np.concatenate(self._columns.pop(0)) for _ in range(4))
        rows = sort_order(targets)
        firsts, sources = _firsts(targets, count), sources[rows]
        order, scratch = np.empty(count, np.int32), (firsts.copy(), np.empty(count, np.int32), np.zeros(count, bool))
        if dropped := loops.sort_nodes(firsts, sources, (kinds >= int(Kind.ENQUEUE))[rows], *scratch, order):
            rows, sources = rows[sources >= 0], sources[sources >= 0]
            firsts = _firsts(targets[rows], count)
        del scratch

        values = distances.copy()
        for edges, when in self._priorities:
            values[edges] = when
        least = np.empty(count, np.int32)
        loops.find_least(firsts, values[rows], least)
        bound = np.flatnonzero(least >= 0)
        binding, binds = least[bound].astype(np.int64), np.zeros(len(kinds), np.bool_)
        binds[chosen := rows[binding]] = True

        values[:] = 0
        for first, lags in self._lags:
            values[first : first + len(lags)] = lags
        _set_typical_lags(values, kinds, run_of_node.take(targets), distances, binds)
        lags, distances = np.where(binds, distances, np.minimum(values, distances))[rows], distances[rows]

        # An absent rank has no nodes, so the way back leads to this rank's own arrival: the node's first edge.
        ways = np.where(kinds[chosen] == int(Kind.ABSENT), firsts[bound], binding)
        previous, spans = np.full(count, -1, np.int32), np.zeros(count, np.int64)
        previous[bound], spans[bound] = sources[ways], distances[ways]
        return Edges(firsts, sources, lags, distances - lags, order, previous, spans, dropped)


def _firsts(targets: Rows, count: int) -> Rows:
    firsts = np.zeros(count + 1, np.int32)
    np.cumsum(np.bincount(targets, minlength=count), out=firsts[1:])
    return firsts


def _set_typical_lags(lags: Ints, kinds: NDArray[np.int8], runs: Rows, distances: Ints, binds: NDArray[Any]) -> None:
    """The lower median of the binding edges of the same kind and run, since lags differ 100 times between machines."""
    codes = runs.astype(np.int64) * len(Kind) + kinds
    is_needed = np.zeros((int(runs.max(initial=0)) + 1, len(Kind)), np.bool_)
    is_needed.flat[codes[~binds]] = True
    is_needed[:, _STATED_LAGS] = False
    rows = np.flatnonzero(is_needed.ravel()[codes])
    samples = rows[binds[rows]]
    sizes = np.bincount(codes[samples], minlength=is_needed.size)
    ordered = np.append(Groups(codes[samples], sizes).ascending(np.maximum(distances[samples], 0)), 0)
    medians = ordered[np.where(sizes > 0, np.cumsum(sizes) - sizes + (sizes - 1) // 2, -1)]
    lags[rows] = medians[codes[rows]]
