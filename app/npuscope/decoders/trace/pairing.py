"""The pairings and searches that a trace needs, over columns of integers. -1 means none throughout."""

import numpy as np

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.joins import last_reaching
from npuscope.columns.sorting import rows_by_key, sort_order


def flow_sources(flow: Ints, at: Ints, is_start: Mask, passes_on: Mask) -> Ints:
    """For each point that is not a start, the latest earlier point of its flow that starts it or passes it on.

    A point before every start of its flow takes the first start, as a device's clock can run behind its host's.
    """
    first_start = np.full(int(flow.max(initial=0)) + 1, np.iinfo(np.int64).min)
    first_start[flow[is_start]] = np.iinfo(np.int64).max
    np.minimum.at(first_start, flow[is_start], at[is_start])
    source = latest_before(flow, np.maximum(at, first_start[flow]), is_start | passes_on, is_start)
    source[is_start] = -1
    return source


def latest_before(group: Ints, at: Ints, is_candidate: Mask, wins_ties: Mask) -> Ints:
    """For each row, the last candidate before it in its group, by time, then `wins_ties`, then the order given."""
    order = sort_order(group, at, ~wins_ties)
    latest = np.maximum.accumulate(np.where(is_candidate[order], np.arange(len(order)), -1))[:-1]
    found = np.full(len(order), -1)
    found[order[1:]] = np.where(latest >= 0, order[latest], -1)
    found[group[found] != group] = -1
    return found


def bind_to_slices(lane: Ints, start: Ints, duration: Ints, point_lane: Ints, at: Ints, to_next: Mask) -> Ints:
    """For each point, the innermost slice of its lane that holds it, ends included: the latest, then the shortest.

    A slice of no length yields to a longer one with the same start. Where `to_next` is set, the point takes the first
    slice that starts at or after it instead.
    """
    bound = np.full(len(at), -1)
    slices_of = rows_by_key(lane)
    for its_lane, points in rows_by_key(point_lane).items():
        if (rows := slices_of.get(its_lane)) is None:
            continue
        rows = rows[sort_order(start[rows], duration[rows] > 0, -duration[rows])]
        starts, times = start[rows], at[points]
        holder = last_reaching(starts + duration[rows], np.searchsorted(starts, times, "right") - 1, times)
        following = to_next[points]
        holder[following] = np.searchsorted(starts, times[following])
        bound[points] = np.append(rows, -1)[holder]
    return bound
