"""Finds the host task behind each device run, although task ids wrap and static graphs run many times."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.joins import Column, distinct, find, key, last_at_least, latest, lookup, ordinals, shared_keys
from npuscope.decoders.msprof import enums


class Flips(NamedTuple):
    """The moments at which streams began to reuse their task ids."""

    stream: Column
    tick: Ints
    number: Column
    task: Column


def batches(streams: Column, ticks: Ints, tasks: Column, flips: Flips) -> Ints:
    """How often each task's stream had flipped. A flip with task id k may be logged after the new tasks below k."""
    if not len(flips.tick) or not len(ticks):
        return np.zeros(len(ticks), np.int64)
    task_keys, flip_keys = shared_keys((streams, ticks), (flips.stream, flips.tick))
    order, flip_order = np.argsort(task_keys, kind="stable"), np.argsort(flip_keys, kind="stable")
    sorted_streams, flip_streams = streams[order], flips.stream[flip_order]
    places = np.searchsorted(task_keys[order], flip_keys[flip_order], "right")
    late_by = np.where(flips.number == enums.DESTROYED_STREAM, 0, flips.task)[flip_order]
    earliest = np.maximum(np.searchsorted(sorted_streams, flip_streams), np.append(0, places[:-1]))
    places = np.maximum(last_at_least(tasks[order], places, late_by) + 1, earliest)
    # A flip after its stream's last task shares its place with the next stream's first task, which it must not count.
    passed = np.searchsorted(places, np.arange(len(order)), "right")
    passed = np.minimum(passed, np.searchsorted(flip_streams, sorted_streams, "right"))
    result = np.empty(len(order), np.int64)
    result[order] = passed - np.searchsorted(flip_streams, sorted_streams)
    return result


def match_runs(
    host_keys: Ints, launched: Ints, repeats: Mask, run_keys: Ints, contexts: Ints, started: Ints, by_time: bool
) -> Ints:
    """The host task of each run. Both are in time order, and a key stands for a stream, task id and batch.

    The only task of a key takes all its runs if it `repeats`. Otherwise the k-th run of each context goes to the k-th
    task; or, where the counts differ and `by_time` is set, to the last task launched before it.
    """
    _, groups = distinct(np.append(host_keys, run_keys))
    host_groups, run_groups = groups[: len(host_keys)], groups[len(host_keys) :]
    only = np.full(len(groups), -1)
    only[host_groups] = np.arange(len(host_keys))
    found, task_counts = only[run_groups], np.bincount(host_groups, minlength=len(groups))[run_groups]
    shared = np.flatnonzero((task_counts > 1) | ~lookup(repeats, found, True))
    if len(shared):
        _, series = distinct(key(run_groups[shared], contexts[shared]))
        found[shared] = find((host_groups, ordinals(host_groups)), (run_groups[shared], ordinals(series)))
        if by_time:
            uneven = shared[np.bincount(series)[series] != task_counts[shared]]
            found[uneven] = latest(host_groups, launched, run_groups[uneven], started[uneven])
    return found
