import numpy as np
import pytest

from npuscope.columns.sorting import group_starts, inverse, ranked, sort_order


@pytest.mark.parametrize("seed", range(40))
def test_sort_order_is_the_stable_order_for_keys_of_any_width(seed):
    random = np.random.default_rng(seed)
    length = int(random.integers(0, 300))
    keys = []
    for bits in random.choice([1, 3, 20, 40, 63], random.integers(1, 5)).tolist():
        values = random.integers(-(1 << bits), (1 << bits) - 1, 8)
        keys.append(
            random.choice(values, length).astype(np.int32 if bits < 31 else random.choice([np.int64, np.uint64]))
        )
    rows = list(zip(*(key.tolist() for key in keys), strict=True))
    assert sort_order(*keys).tolist() == sorted(range(length), key=rows.__getitem__)


def test_a_wide_key_decides_the_ties_of_a_narrow_one():
    assert sort_order(np.array([0, 0, 40000]), np.array([1 << 50, 0, 5])).tolist() == [1, 0, 2]


@pytest.mark.parametrize("seed", range(40))
def test_ranked_is_a_slice_of_the_full_order(seed):
    random = np.random.default_rng(seed)
    keys = random.integers(0, random.choice([2, 10, 10**12]), random.integers(0, 200))
    first = int(random.integers(0, 210))
    stop = first + int(random.integers(1, 50))
    assert ranked(keys, first, stop).tolist() == np.argsort(keys, kind="stable")[first:stop].tolist()


def test_inverse_marks_rows_that_were_left_out():
    assert inverse(np.array([2, 0]), 4).tolist() == [1, -1, 0, -1]


def test_group_starts():
    assert group_starts(np.array([1, 1, 1, 2]), np.array([5, 5, 6, 6])).tolist() == [0, 2, 3]
    assert group_starts(np.array([])).tolist() == []
