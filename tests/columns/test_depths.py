from itertools import pairwise

import numpy as np
import pytest

from npuscope.columns.depths import call_tree, lay_out


def depths_of(slices, tracks=None):
    starts, durations = np.array(slices, np.int64).T
    order, depths = lay_out(np.array(tracks or [0] * len(slices)), starts, durations)
    return depths[np.argsort(order)].tolist()


def nested(random, start, end, depth):
    while end - start > 1 and random.random() < 0.8:
        first = int(random.integers(start, end))
        start = int(random.integers(first + 1, end + 1))
        yield first, start - first, depth
        yield from nested(random, first, start, depth + 1)


@pytest.mark.parametrize("seed", range(30))
def test_nested_slices_lie_one_row_under_their_parent(seed):
    random = np.random.default_rng(seed)
    tree = [(0, 10**6, 0), *nested(random, 0, 10**6, 1)]
    assert depths_of([item[:2] for item in tree]) == [item[2] for item in tree]


@pytest.mark.parametrize("seed", range(60))
def test_rows_never_overlap_and_have_no_gaps(seed):
    random = np.random.default_rng(seed)
    length = int(random.integers(1, 200))
    tracks, starts = random.integers(0, 4, length), random.integers(0, 300, length)
    durations = random.integers(0, random.choice([3, 30, 200]), length)
    order, depths = lay_out(tracks, starts, durations)
    assert sorted(order) == list(range(length))
    laid = list(zip(tracks[order], depths, starts[order], (starts + durations)[order], strict=True))
    assert laid == sorted(laid)
    for before, after in pairwise(laid):
        if before[:2] == after[:2]:
            assert before[3] <= after[2]
        else:
            assert after[1] == (before[1] + 1 if before[0] == after[0] else 0)
    for track in set(tracks):
        spans = [(start, max(end, start + 1)) for its_track, _, start, end in laid if its_track == track]
        most_at_once = max(sum(start <= point < end for start, end in spans) for point, _ in spans)
        assert max(depth for its_track, depth, *_ in laid if its_track == track) < 2 * most_at_once


@pytest.mark.parametrize("seed", range(60))
def test_parents_and_crossings_equal_a_search_of_all_pairs(seed):
    random = np.random.default_rng(seed)
    length = int(random.integers(0, 80))
    tracks, starts = random.integers(0, 3, length, np.int32), random.integers(0, 100, length)
    durations = random.integers(0, random.choice([3, 30, 200]), length)
    tree, ends = call_tree(tracks, starts, durations), starts + durations
    crossers = dict(zip(*tree.crossings, strict=True))
    for track in set(tracks):
        rows = sorted(np.flatnonzero(tracks == track), key=lambda row: (starts[row], -durations[row]))
        for place, row in enumerate(rows):
            assert tree.parents[row] == [-1, *(other for other in rows[:place] if ends[other] >= ends[row])][-1]
            crossing = [other for other in rows[place + 1 :] if starts[other] < ends[row] < ends[other]]
            assert crossers.get(row) == (crossing[0] if crossing else None)
            assert tree.uncrossed[row] == (starts[crossing[0]] if crossing else ends[row]) - starts[row]


def test_back_to_back_slices_and_instants_share_a_row():
    assert depths_of([(0, 5), (5, 0), (5, 5), (10, 1)]) == [0, 0, 0, 0]


def test_a_long_staircase_of_crossing_slices_takes_few_rows():
    assert max(depths_of([(step * 10, 15) for step in range(10_000)])) <= 3
