import random
from decimal import ROUND_HALF_UP, Decimal

import pyarrow as pa
import pytest

from npuscope.columns.decimals import scaled_integers


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1736412474758637.410", 1736412474758637410),
        ("1736412474758637.411\t", 1736412474758637411),
        ("0.72003125", 720),
        ("0.0005", 1),
        (".5", 500),
        ("5.", 5000),
        ("-2.5", -2500),
        ("1.5e3", 1500000),
        ("1e-999", 0),
        ("0." + "1" * 90, 111),
        ("9223372036854775.807", 2**63 - 1),
        *((bad, None) for bad in (None, "", ".", "N/A", "1.2.3", "nan", "inf", "1e999", "9" * 27, "9" * 90)),
        ("9223372036854775.808", None),
        ("9223372036854775.8079", None),
    ],
)
def test_microseconds_become_exact_nanoseconds(text, expected):
    assert scaled_integers(pa.array(["1", text], pa.string()), 3).to_pylist() == [1000, expected]


@pytest.mark.parametrize("decimals", [0, 3, 6])
def test_agrees_with_python_decimals(decimals):
    rng = random.Random(decimals)
    texts = [
        f"{rng.choice(['', '', '-'])}{rng.randrange(10 ** rng.randint(1, 18 - decimals))}.{rng.randrange(10**8):08}"
        for _ in range(2000)
    ]
    expected = [int(Decimal(text).scaleb(decimals).quantize(1, ROUND_HALF_UP)) for text in texts]
    assert scaled_integers(pa.chunked_array([texts[:7], texts[7:]]), decimals).to_pylist() == expected
