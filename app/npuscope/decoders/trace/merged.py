"""Tells the ranks of a merged trace apart. Each rank counts its own ids, so they repeat from rank to rank."""

from collections.abc import Hashable, Sequence

import numpy as np

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.joins import distinct, distinct_rows, ordinals

_AGREEMENT = 0.9


def callers(ids: Ints, process: Ints, is_call: Mask, ranks: Sequence[Hashable]) -> Ints:
    """A code for each row, which a call shares with the rows that may answer it. The rows are in the file's order.

    If no two processes make calls with one id, any row may. Otherwise a process answers the one caller that has the
    same item in `ranks`, or failing that the one that its ids point to. If there is none, its rows answer nobody.
    """
    calling = np.flatnonzero(np.bincount(process[is_call])).tolist()
    if len(calling) <= 1:
        return np.zeros(len(ids), np.int64)
    ids = distinct(ids)[1]
    caller_of_id = np.zeros(len(ids), np.int64)
    caller_of_id[ids[is_call]] = process[is_call]
    if (caller_of_id[ids[is_call]] == process[is_call]).all():
        return np.zeros(len(ids), np.int64)
    by_rank: dict[Hashable, int] = {}
    for caller in calling:
        by_rank[ranks[caller]] = -1 if ranks[caller] in by_rank else caller
    named = np.array([by_rank.get(rank, -1) for rank in ranks])
    caller_of = np.where(named >= 0, named, _by_order(ids, process, is_call, len(ranks)))
    return np.where(is_call, process, caller_of[process])


def _by_order(ids: Ints, process: Ints, is_call: Mask, count: int) -> Ints:
    """Each process's caller, or -1. Where ranks follow one another, an id's first answer belongs to its first call."""
    calls, answers = np.flatnonzero(is_call), np.flatnonzero(~is_call)
    last_call = np.zeros(count, np.int64)
    last_call[process[calls]] = calls
    calls = calls[np.argsort(ids[calls], kind="stable")]
    earlier, later = calls[:-1], calls[1:]
    is_rival = (ids[earlier] == ids[later]) & (process[earlier] != process[later])
    is_in_order = not (is_rival & (last_call[process[earlier]] > later)).any()

    call_counts, answer_counts = (np.bincount(ids[rows], minlength=len(ids)) for rows in (calls, answers))
    made, answered = call_counts[ids[answers]], answer_counts[ids[answers]]
    tells = (made > 0) & (answered % np.maximum(made, 1) == 0) & (is_in_order | (made == 1))
    places = (np.cumsum(call_counts) - call_counts)[ids[answers]] + ordinals(ids[answers]) * made // answered
    voters, votes = process[answers[tells]], process[calls[places[tells]]]
    pair, examples = distinct_rows(voters, votes)
    wins = examples[np.bincount(pair) >= _AGREEMENT * np.bincount(voters)[voters[examples]]]
    caller_of = np.full(count, -1)
    caller_of[voters[wins]] = votes[wins]
    return caller_of
