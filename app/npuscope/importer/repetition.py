"""Finds steps from the repetition in a device's kernel names. Layers repeat too, and must not pass for steps."""

from collections.abc import Iterator
from functools import cache
from hashlib import shake_128
from itertools import groupby, islice
from math import isqrt
from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.groups import group_by
from npuscope.columns.joins import distinct, distinct_rows, spread
from npuscope.columns.sorting import group_starts, sort_order

FEWEST_PIECES, SHORTEST_CYCLE = 3, 8
ALIKE, COVERED, SAME_LENGTH = 0.9, 0.7, 0.1
FEWEST_LAYERS = 8
"""A cycle this many times as long as another is the step, and the other is a layer."""
_MOST_TRIED, _MOST_OF_A_LENGTH = 256, 8
"""Judging an anchor can cost a pass over all kernels. Anchors of one length cut alike, so a few stand for the rest."""
_MOST_TIMED = 101


class Cuts(NamedTuple):
    firsts: Ints
    """The first kernel of each step. Kernels before the first step belong to none."""
    is_regular: Mask


class _Anchor(NamedTuple):
    """A name or a pair of names to cut before, with the commonest piece between two such cuts."""

    cuts: Ints
    cycle: int
    """Where one such piece begins."""
    length: int
    most_regular: int
    """How many pieces have about that length."""


def repeating_steps(names: Ints, idle: Ints) -> Cuts | None:
    """From each kernel's name as a code, and the idle time before it. None if no cut is sure enough."""
    if len(names) < FEWEST_PIECES:
        return None
    sequence, exact = _Sequence(distinct(names)[1]), _exact_length(names)
    ranked = sorted(sequence.anchors(), key=lambda anchor: (anchor.length, -anchor.most_regular, anchor.cuts[0]))
    anchors = [
        one for _, same in groupby(ranked, lambda anchor: anchor.length) for one in islice(same, _MOST_OF_A_LENGTH)
    ]

    @cache
    def regular_count(place: int) -> int:
        """0 if the anchor is no candidate."""
        cuts = _from_the_start(anchors[place].cuts)
        is_regular = sequence.regular(cuts, anchors[place])
        covered = np.diff(cuts, append=len(names))[is_regular].sum()
        return int(is_regular.sum()) if is_regular.sum() >= FEWEST_PIECES and covered >= COVERED * len(names) else 0

    def first_length(least: float, longest_first: bool = False) -> int | None:
        places = [place for place, anchor in enumerate(anchors) if anchor.length >= least]
        tried = islice(reversed(places) if longest_first else places, _MOST_TRIED)
        lengths = [*islice((anchors[place].length for place in tried if regular_count(place)), 1)]
        return (max if longest_first else min)([*lengths, *[exact] * (exact >= max(least, 1))], default=None)

    if not (shortest := first_length(0)):
        return None
    length = first_length(FEWEST_LAYERS * shortest) or first_length(0, longest_first=True) or shortest
    if abs(exact - length) <= SAME_LENGTH * length:
        return Cuts(np.arange(0, len(names), exact), np.ones(len(names) // exact, np.bool_))
    near = [place for place, anchor in enumerate(anchors) if abs(anchor.length - length) <= SAME_LENGTH * length]
    near.sort(key=lambda place: (-anchors[place].most_regular, anchors[place].cuts[0]))
    best = max(near[:_MOST_TRIED], key=lambda place: (regular_count(place), -anchors[place].cuts[0]))
    if not regular_count(best) or sequence.marks_layers(anchors[best]):
        return None
    return sequence.moved_to_idle_time(anchors[best], idle)


def _exact_length(names: Ints) -> int:
    """The shortest piece of which the whole is enough exact copies, or 0."""
    count = len(names)
    small = [size for size in range(1, isqrt(count) + 1) if count % size == 0]
    for size in sorted({*small, *(count // size for size in small)}):
        if size * FEWEST_PIECES <= count and names[size] == names[0] and np.array_equal(names[size:], names[:-size]):
            return size
    return 0


class _Sequence:
    def __init__(self, names: Ints) -> None:
        self._names, self._width = names, int(names.max()) + 1
        # Sums of random words are equal for pieces that hold the same names, in whatever order.
        words = np.frombuffer(shake_128().digest(8 * self._width), np.uint64)
        self._sums = np.append(np.uint64(0), np.cumsum(words[names]))

    def anchors(self) -> Iterator[_Anchor]:
        """Those that could be candidates, going by the lengths of their pieces."""
        names = self._names
        yield from self._anchors(names, np.arange(len(names)))
        pairs = group_by(names[:-1], names[1:])
        # A pair that always follows from its first name cuts as that name does.
        differs = np.flatnonzero(pairs.sizes[pairs.of_row] < np.bincount(names[:-1])[names[:-1]])
        yield from self._anchors(pairs.of_row[differs], differs)

    def regular(self, cuts: Ints, anchor: _Anchor) -> Mask:
        """Whether the piece from each cut to the next, or to the end, is nearly the anchor's cycle."""
        stops = np.append(cuts[1:], len(self._names))
        rows = np.flatnonzero(_is_about(stops - cuts, anchor.length))
        shared, _ = self._compared(cuts[rows], stops[rows], anchor)
        is_regular = np.zeros(len(cuts), np.bool_)
        is_regular[rows] = shared >= ALIKE * np.maximum((stops - cuts)[rows], anchor.length)
        return is_regular

    def marks_layers(self, anchor: _Anchor) -> bool:
        """Other work lies at both ends of a model's layers, and so also between two passes through them."""
        is_foreign, cuts = self._cycle(anchor)[self._names] == 0, anchor.cuts
        shared, foreign = self._compared(cuts[:-1], cuts[1:], anchor)
        at_both_ends = is_foreign[: cuts[0]].any() and is_foreign[cuts[-1] :].any()
        return bool(at_both_ends or ((shared == anchor.length) & (foreign > 0)).any())

    def moved_to_idle_time(self, anchor: _Anchor, idle: Ints) -> Cuts:
        """The host prepares the next step while the device waits."""
        cuts, length, count = anchor.cuts, anchor.length, len(self._names)
        whole = cuts[:-1][np.diff(cuts) == length]
        timed = whole[:: -(-len(whole) // _MOST_TIMED)]
        offsets = np.arange(length)
        moves = np.where(offsets > length // 2, offsets - length, offsets)
        place = np.lexsort((np.abs(moves), -np.median(idle[timed[:, None] + offsets], axis=0)))[0]
        cuts = cuts + moves[place]
        cuts = _from_the_start(cuts[cuts < count])
        is_regular = self.regular(cuts, anchor)
        # The capture can begin in the middle of a step.
        has_start = is_regular[0] or self._names[0] == self._names[timed[0] + place]
        return Cuts(cuts[not has_start :], is_regular[not has_start :])

    def _anchors(self, keys: Ints, positions: Ints) -> Iterator[_Anchor]:
        is_frequent = np.bincount(keys)[keys] >= FEWEST_PIECES
        if not is_frequent.any():
            return
        order = sort_order(keys[is_frequent])
        keys, cuts, count = keys[is_frequent][order], positions[is_frequent][order], len(self._names)
        firsts = group_starts(keys)
        bounds = np.append(firsts, len(cuts))
        owner, lasts = np.repeat(np.arange(len(firsts)), np.diff(bounds)), bounds[1:] - 1
        stops = np.append(cuts[1:], count)
        stops[lasts] = count
        salted = self._sums[stops] - self._sums[cuts] + owner.astype(np.uint64)
        _, same = distinct(salted)
        votes = np.bincount(same)[same]
        votes[lasts] = 0  # It does not end at a cut.
        winners = np.flatnonzero(votes == np.maximum.reduceat(votes, firsts)[owner])
        winners = winners[group_starts(owner[winners])]
        lengths, heads = (stops - cuts)[winners], cuts[firsts]
        is_near, is_head_near = _is_about(stops - cuts, lengths[owner]), _is_about(heads, lengths)
        pieces = np.add.reduceat(is_near, firsts, dtype=np.int64) + is_head_near
        covered = np.add.reduceat((stops - cuts) * is_near, firsts) + heads * is_head_near
        for one in np.flatnonzero(
            (lengths >= SHORTEST_CYCLE) & (pieces >= FEWEST_PIECES) & (covered >= COVERED * count)
        ):
            yield _Anchor(cuts[bounds[one] : bounds[one + 1]], cuts[winners[one]], int(lengths[one]), int(pieces[one]))

    def _cycle(self, anchor: _Anchor) -> Ints:
        return np.bincount(self._names[anchor.cycle : anchor.cycle + anchor.length], minlength=self._width)

    def _compared(self, firsts: Ints, stops: Ints, anchor: _Anchor) -> tuple[Ints, Ints]:
        """For each piece, how many kernels it shares with the cycle, and how many have names that the cycle lacks."""
        same, examples = distinct_rows((self._sums[stops] - self._sums[firsts]).view(np.int64))
        pieces, places = spread((stops - firsts)[examples])
        cells, counts = np.unique(
            pieces * self._width + self._names[firsts[examples][pieces] + places], return_counts=True
        )
        pieces, allowed = cells // self._width, self._cycle(anchor)[cells % self._width]
        shared, foreign = (
            np.bincount(pieces, weights, len(examples)).astype(np.int64)[same]
            for weights in (np.minimum(counts, allowed), counts * (allowed == 0))
        )
        return shared, foreign


def _from_the_start(cuts: Ints) -> Ints:
    return np.append(0, cuts[cuts > 0])


def _is_about(lengths: Ints, wanted: Ints | int) -> Mask:
    is_about: Mask = np.minimum(lengths, wanted) >= ALIKE * np.maximum(lengths, wanted)
    return is_about
