import random
from itertools import pairwise

import numpy as np
import pytest

from npuscope.importer.task_details import pairs_in_order


def paired(keys, times, sides, tolerance):
    found = pairs_in_order(np.array(keys), np.array(times), np.array(sides), tolerance)
    return set(zip(*(rows.tolist() for rows in found), strict=True))


@pytest.mark.parametrize("seed", range(20))
def test_pairs_agree_with_brute_force(seed):
    rng = random.Random(seed)
    keys, times, sides = zip(
        *((rng.randrange(3), rng.randrange(200), rng.random() < 0.5) for _ in range(120)), strict=True
    )
    tolerance = rng.choice([1, 5, 20])
    ordered = sorted(range(120), key=lambda row: (keys[row], times[row]))
    clusters = [ordered[:1]]
    for before, row in pairwise(ordered):
        if keys[before] != keys[row] or times[row] - times[before] > tolerance:
            clusters.append([])
        clusters[-1].append(row)
    expected = {
        (one, other)
        for rows in clusters
        for one, other in zip(
            [row for row in rows if not sides[row]], [row for row in rows if sides[row]], strict=False
        )
        if abs(times[one] - times[other]) <= tolerance
    }
    assert expected
    assert paired(keys, times, sides, tolerance) == expected


def test_a_shift_longer_than_the_kernels_keeps_them_in_order():
    starts = [*range(0, 3000, 30), *range(70, 3070, 30)]
    assert paired([0] * 200, starts, [False] * 100 + [True] * 100, 200) == {(row, row + 100) for row in range(100)}
