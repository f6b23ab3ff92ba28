"""Decimal text to exact integers. A float64 steps by 250 ns at today's Unix time, so times never pass through one."""

from decimal import ROUND_HALF_UP, Decimal, DecimalException

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.model.columns import Mask, numbers, whole

_LONGEST_PLAIN = 28
"""Characters that fit a 128-bit decimal at any scale we use."""
_INT64_LIMIT = 1 << 63


def scaled_integers(strings: pa.Array | pa.ChunkedArray, decimals: int) -> pa.Array:
    """Each number times 10**decimals, rounded half up: `"12.3456"` with 3 decimals is 12346.

    The result is an int64 array, null where the text is null, is not a number, or does not fit.
    """
    texts = whole(strings)
    if len(texts) == 0:
        return pa.array([], pa.int64())
    plain = _is_plain(texts)
    if not plain.all():
        texts = _spelled_plainly(texts, pa.array(~plain), decimals)
    options = pc.CastOptions(pa.decimal128(38, decimals + 1), allow_decimal_truncate=True)
    return _without_last_digit(pc.cast(texts, options=options))


def _is_plain(texts: pa.Array) -> Mask:
    """Digits and at most one point. Arrow's parser is only safe on these: it does not check exponents or length."""
    lengths = numbers(pc.binary_length(texts), 0)
    rest = pc.ascii_trim(texts, "0123456789")
    is_point = numbers(pc.equal(rest, "."), False)
    is_digits = numbers(pc.binary_length(rest)) == 0
    plain: Mask = (is_digits | is_point) & (lengths > is_point) & (lengths <= _LONGEST_PLAIN)
    return plain


def _spelled_plainly(texts: pa.Array, unusual: pa.Array, decimals: int) -> pa.Array:
    distinct = texts.filter(unusual).dictionary_encode()
    spellings = pa.array([_plain_spelling(label, decimals) for label in distinct.dictionary.to_pylist()], texts.type)
    return pc.replace_with_mask(texts, unusual, spellings.take(distinct.indices))


def _plain_spelling(label: str, decimals: int) -> str | None:
    try:
        rounded = Decimal(label).quantize(Decimal(1).scaleb(-decimals), ROUND_HALF_UP)
    except DecimalException:
        return None
    return f"{rounded:f}" if rounded.is_finite() and abs(rounded.scaleb(decimals)) < _INT64_LIMIT else None


def _without_last_digit(exact: pa.Array) -> pa.Array:
    """Divides 128-bit integers by ten, rounding, from their two halves."""
    halves = np.frombuffer(exact.buffers()[1], np.int64, 2 * len(exact), 16 * exact.offset)
    low, high = halves[0::2].view(np.uint64), halves[1::2]
    tens = low // np.uint64(10)
    spare = (low - tens * np.uint64(10)).view(np.int64)
    tens_in_high, spare_in_high = divmod(1 << 64, 10)
    result = high * tens_in_high + tens.view(np.int64) + (high * spare_in_high + spare + 5) // 10
    overflowed = (high >= 5) | (high < -5) | ((high > 0) & (result < 0))
    return pa.array(result, mask=overflowed | numbers(exact.is_null()))
