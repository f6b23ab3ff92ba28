import numpy as np
import pytest

from npuscope.columns.range_maxima import build_index, largest_rows


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("length", [1, 5, 16, 17, 31, 32, 33, 100, 1000, 4097, 40_000])
@pytest.mark.parametrize("spread", [2, 10**9, 0.001])
def test_matches_a_scan(length, spread, sign):
    random = np.random.default_rng(length)
    values = random.integers(0, spread, length) if spread > 1 else random.random(length) * spread
    firsts = random.integers(0, length, 300)
    stops = np.minimum(firsts + 1 + random.integers(0, random.choice([20, 50, length], 300)), length)
    expected = [first + (sign * values[first:stop]).argmax() for first, stop in zip(firsts, stops, strict=True)]
    assert largest_rows(values, build_index(sign * values), firsts, stops, sign).tolist() == expected
