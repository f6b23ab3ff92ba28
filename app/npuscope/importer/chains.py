"""Finds the host slice behind each task, and the chain of slices that enclose it."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, equals, numbers
from npuscope.columns.forests import with_ancestors
from npuscope.columns.intervals import FOREVER
from npuscope.columns.joins import distinct_rows, innermost, lookup, shared_keys
from npuscope.columns.sorting import first_of_group, inverse, rows_by_key, sort_order
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import ENQUEUE, TASK_QUEUE, Role


class Chains(NamedTuple):
    """A forest in which a node's ancestors are all the slices that enclose its own. A slice can have several nodes."""

    slices: Ints
    parents: Ints
    ends: Ints
    """The node of each slice that was asked for, or -1."""


def threads_of(tracks: list[Track]) -> Ints:
    """A thread has a track of the framework's, one of CANN's and one of user ranges, all under the same name."""
    threads: dict[tuple[int, str], int] = {}
    return np.array([threads.setdefault((track.run, track.name), len(threads)) for track in tracks], np.int64)


def asking_calls(stored: dict[str, pa.Table], tracks: list[Track]) -> Ints:
    """Each task's operator, or else its enqueue, or else its launch call. The queue's thread lags behind.

    What that thread launches before its first dequeue with an enqueue was asked for before the capture, and gets -1.
    """
    tasks, slices, flows = stored["tasks"], stored["slices"], stored["flows"]
    starts, launches, operators = numbers(slices["start_ns"]), numbers(tasks["launch"]), numbers(tasks["operator"])
    causes = np.where(operators >= 0, operators, launches).astype(np.int64)
    if len(rows := np.flatnonzero((operators < 0) & (launches >= 0))):
        queued, thread_of = flows.filter(equals(flows["kind"], TASK_QUEUE)), threads_of(tracks)
        dequeues, calls, track_of = numbers(queued["target"]), launches[rows], numbers(slices["track"])
        ends = starts[dequeues] + numbers(slices["duration_ns"])[dequeues]
        found = innermost(
            thread_of[track_of[dequeues]], starts[dequeues] - 1, ends, thread_of[track_of[calls]], starts[calls]
        )
        causes[rows] = np.where(found < 0, calls, lookup(numbers(queued["source"]), found))
        firsts = np.full(len(tracks), FOREVER)
        np.minimum.at(firsts, thread_of[track_of[dequeues]], starts[dequeues])
        first = firsts[thread_of[track_of[calls]]]
        causes[rows[(starts[calls] < first) & (first != FOREVER)]] = -1
    return causes


def links_of(stored: dict[str, pa.Table], tracks: list[Track], calls: Ints) -> Ints:
    """The innermost slice of the program's own thread behind each task, from its asking call. -1 if it has none."""
    slices, launches = stored["slices"], numbers(stored["tasks"]["launch"])
    track_of, starts, durations = (numbers(slices[name]) for name in ("track", "start_ns", "duration_ns"))
    links, rows = calls.copy(), np.flatnonzero(calls >= 0)
    # Kineto's launch call lies inside its operator, and Python frames can lie between the two.
    inner = rows[(launches[rows] >= 0) & (track_of[launches[rows]] == track_of[calls[rows]])]
    offsets = starts[launches[inner]] - starts[calls[inner]]
    inner = inner[(offsets >= 0) & (offsets + durations[launches[inner]] < durations[calls[inner]])]
    links[inner] = launches[inner]
    queued = rows[equals(slices["category"].take(calls[rows]), ENQUEUE)]
    links[queued] = numbers(slices["parent"].take(calls[queued]))

    # A CANN call with no operator, such as a graph's replay, can still lie in the Python code of its thread.
    python = {(track.run, track.name): track for track in tracks if track.role == Role.FRAMEWORK}
    direct = rows[np.array([track.role == Role.CANN for track in tracks], np.bool_)[track_of[calls[rows]]]]
    for number, places in rows_by_key(track_of[calls[direct]]).items():
        own, links[direct[places]] = calls[direct[places]], -1
        if track := python.get((tracks[number].run, tracks[number].name)):
            asked, around = _enclosing(slices, track, starts[own], starts[own] + durations[own])
            links[direct[places[asked]]] = around
    return links


def chains_of(slices: pa.Table, tracks: list[Track], wanted: Ints) -> Chains:
    """The chains of the wanted slices. -1 asks for none."""
    parent_of = numbers(slices["parent"])
    members = np.flatnonzero(with_ancestors(parent_of, wanted))
    node_of = inverse(members, len(slices) + 1).astype(np.int64)
    chains = Chains(members, node_of[parent_of[members]], node_of[wanted])
    return _through_crossings(slices, tracks, chains)


def _through_crossings(slices: pa.Table, tracks: list[Track], chains: Chains) -> Chains:
    """A slice inside two that cross has only the later one as its parent. It gets a chain of its own, with both."""
    track_of, starts, durations = (numbers(slices[name]) for name in ("track", "start_ns", "duration_ns"))
    uncrossed, members = numbers(slices["uncrossed_ns"]), chains.slices
    if not len(crossed := np.flatnonzero(uncrossed != durations)):
        return chains
    crossed_at, crossed_ends, firsts, lasts = shared_keys(
        *((track_of[crossed], starts[crossed] + lengths[crossed]) for lengths in (uncrossed, durations)),
        (track_of[members], starts[members]),
        (track_of[members], starts[members] + durations[members]),
    )
    # A parent hides a slice from its child only if that slice ends between the two.
    order = sort_order(crossed_at)
    reach = lookup(np.maximum.accumulate(crossed_ends[order]), crossed_at[order].searchsorted(firsts, "right") - 1)
    crossed_ends.sort()
    outlasted = crossed_ends.searchsorted(lasts)
    may_cross = (reach >= firsts) & (crossed_ends.searchsorted(firsts) < outlasted)
    nodes = np.flatnonzero(lookup(may_cross, chains.parents, False))
    nodes = nodes[outlasted[nodes] < outlasted[chains.parents[nodes]]]
    kinds, examples = distinct_rows(chains.parents[nodes], outlasted[nodes])
    children, above = members[nodes[examples]], members[chains.parents[nodes[examples]]]

    child_ends = starts[children] + durations[children]
    added, added_parents, innermost_added = [members], [chains.parents.copy()], np.empty(len(examples), np.int64)
    for track, own in rows_by_key(track_of[above]).items():
        asked, around = _enclosing(slices, tracks[track], starts[above[own]], child_ends[own])
        # What starts with the parent and is shorter lies inside it, and does not enclose its child.
        parent = above[own][asked]
        is_outside = (starts[around] < starts[parent]) | (durations[around] > durations[parent])
        kept = is_outside | ((durations[around] == durations[parent]) & (around <= parent))
        ids = sum(map(len, added)) + np.arange(np.count_nonzero(kept))
        added.append(around[kept])
        added_parents.append(np.where(first_of_group(asked[kept]), -1, ids - 1))
        innermost_added[own[asked[kept]]] = ids
    added_parents[0][nodes] = innermost_added[kinds]
    return Chains(np.concatenate(added), np.concatenate(added_parents), chains.ends)


def _enclosing(slices: pa.Table, track: Track, firsts: Ints, lasts: Ints) -> tuple[Ints, Ints]:
    """Pairs of a span's position and a slice of the track that encloses the span. By position, outermost first."""
    starts, durations = numbers(slices["start_ns"]), numbers(slices["duration_ns"])
    asked, around = [], []
    for first, stop in pairwise(track.bounds):
        rows = first + starts[first:stop].searchsorted(firsts, "right") - 1
        asked.append(np.flatnonzero((rows >= first) & (starts[rows] + durations[rows] >= lasts)))
        around.append(rows[asked[-1]])
    positions, rows = np.concatenate(asked), np.concatenate(around)
    order = sort_order(positions, starts[rows], -durations[rows], rows)
    return positions[order], rows[order]
