"""Joins over integer columns. A result holds row numbers, with -1 for no row."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, Mask, numbers
from npuscope.columns.sorting import first_of_group, sort_order

Column = NDArray[Any]
Columns = TypeVar("Columns", bound=tuple[Any, ...])


def rows_of(columns: Columns, rows: Column) -> Columns:
    """Some rows of a named tuple of columns."""
    return type(columns)(*(column[rows] for column in columns))


def appended(columns: Columns, more: Columns) -> Columns:
    """Two named tuples of columns, one under the other."""
    return type(columns)(*map(np.append, columns, more))


def lookup(values: Column, rows: Column, missing: Any = -1) -> Column:
    """`values[rows]`, with `missing` where the row is -1."""
    return np.append(values, np.int64(-1) if missing == -1 else values.dtype.type(missing)).take(rows)


def distinct(values: Column) -> tuple[Column, Ints]:
    """The different values in order of appearance, and each row's place among them."""
    encoded = pa.array(np.ascontiguousarray(values)).dictionary_encode()
    return encoded.dictionary.to_numpy(), encoded.indices.to_numpy().astype(np.int64)


def key(*columns: Column) -> Ints:
    """One integer per row that compares as the row's tuple of values does."""
    packed, span = np.empty(len(columns[0]), np.int64), 1
    if not len(packed):
        return packed
    for column in columns:
        lowest = column.min()
        width = int(column.max()) - int(lowest) + 1
        if width == 1:
            continue
        if span * width >> 62 and span > len(packed):
            packed, span = _ranks(packed)
        if span * width >> 62:
            (column, width), lowest = _ranks(column), np.int64(0)
        if span == 1:
            np.subtract(column, lowest.astype(np.int64), out=packed, dtype=np.int64, casting="unsafe")
        else:
            packed *= width
            np.add(packed, column, out=packed, dtype=np.int64, casting="unsafe")
            packed -= lowest.astype(np.int64)
        span *= width
    return packed if span > 1 else np.zeros_like(packed)


def _ranks(column: Column) -> tuple[Ints, int]:
    values, ranks = np.unique(column, return_inverse=True)
    return ranks, len(values)


def shared_keys(*sides: Sequence[Column]) -> list[Ints]:
    """Keys for several tables, comparable between them."""
    packed = key(*(np.concatenate(pieces) for pieces in zip(*sides, strict=True)))
    return np.split(packed, np.cumsum([len(side[0]) for side in sides[:-1]]))


def find(table: Sequence[Column], queries: Sequence[Column]) -> Ints:
    """The last row of the table that equals each query."""
    if not len(table[0]):
        return np.full(len(queries[0]), -1)
    keys, wanted = shared_keys(table, queries)
    from_end = numbers(pc.index_in(pa.array(wanted), pa.array(keys[::-1])), len(keys))
    return len(keys) - 1 - from_end.astype(np.int64)


def latest(groups: Column, times: Column, query_groups: Column, query_times: Column) -> Ints:
    """The last row of each query's group at or before its time."""
    keys, wanted = shared_keys((groups, times), (query_groups, query_times))
    order = np.argsort(keys, kind="stable")
    rows = lookup(order, np.searchsorted(keys[order], wanted, "right") - 1)
    return np.where(lookup(groups, rows, 0) == query_groups, rows, -1)


def last_at_least(values: Column, limits: Ints, floors: Column) -> Ints:
    """For each query, the last index below its limit whose value reaches its floor. Quick where many have none."""
    has_one = lookup(np.maximum.accumulate(values), limits - 1, 0) >= floors
    return last_reaching(values, np.where(has_one, limits - 1, -1), floors)


def last_reaching(values: Ints, upto: Ints, floors: Ints) -> Ints:
    """The greatest index up to `upto` whose value reaches each query's floor.

    A miss is asked again of the pairwise maxima before it, which halves the array, so the cost is logarithmic.
    """
    found = upto.copy()
    missed = np.flatnonzero(upto >= 0)
    missed = missed[values[upto[missed]] < floors[missed]]
    found[missed] -= 1
    missed = missed[(found[missed] >= 0) & (values[found[missed]] < floors[missed])]
    if len(missed):
        even = len(values) - len(values) % 2
        pair = last_reaching(np.maximum(values[0:even:2], values[1:even:2]), (found[missed] - 1) // 2, floors[missed])
        found[missed] = np.where(pair < 0, -1, 2 * pair + (values[2 * pair + 1] >= floors[missed]))
    return found


def innermost(groups: Column, begins: Column, ends: Column, query_groups: Column, times: Column) -> Ints:
    """The span of each query's group with begin < time <= end that began last; of those, the shortest."""
    if not len(groups) or not len(times):
        return np.full(len(times), -1)
    begin_keys, end_keys, wanted = shared_keys((groups, begins), (groups, ends), (query_groups, times))
    order = np.lexsort((-end_keys, begin_keys))
    return lookup(order, last_at_least(end_keys[order], np.searchsorted(begin_keys[order], wanted), wanted))


def ordinals(groups: Column) -> Ints:
    """How many earlier rows have each row's group."""
    order = np.argsort(groups, kind="stable")
    positions = np.arange(len(order))
    result = np.empty_like(positions)
    result[order] = positions - np.maximum.accumulate(np.where(first_of_group(groups[order]), positions, 0))
    return result


def spread(counts: Column) -> tuple[Ints, Ints]:
    """For rows that hold `counts` items each: every item's row, and its place in that row."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (np.cumsum(counts, dtype=np.int64) - counts)[rows]


def adjacent_pairs(groups: Column, times: Column, is_end: Mask) -> tuple[Ints, Ints]:
    """The rows of each start that an end directly follows within its group, and of those ends. Starts win ties."""
    order = sort_order(groups, times, is_end)
    ends, group = is_end[order], groups[order]
    starts = np.flatnonzero(~ends[:-1] & ends[1:] & (group[:-1] == group[1:]))
    return order[starts], order[starts + 1]


def pair_begins_with_ends(group: Ints, times: Ints, is_begin: Mask) -> tuple[Ints, Ints]:
    """The rows of each begin and its end. An end closes its group's latest open begin; ties keep the file's order."""
    order = sort_order(group, times)
    group, is_begin = group[order], is_begin[order]
    # An end closes the begin that last rose through its level, so neighbours on one level of one group are a pair.
    level = np.cumsum(np.where(is_begin, 1, -1)) - is_begin
    by_level = sort_order(group, level)
    first, second = by_level[:-1], by_level[1:]
    is_pair = is_begin[first] & ~is_begin[second] & (level[first] == level[second]) & (group[first] == group[second])
    return order[first[is_pair]], order[second[is_pair]]


def distinct_rows(*columns: Column) -> tuple[Ints, Ints]:
    """A code for each row, equal where all the columns are, and one row of each code."""
    if not len(columns[0]):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    keys, codes = distinct(key(*columns))
    examples = np.empty(len(keys), np.int64)
    examples[codes] = np.arange(len(codes))
    return codes, examples


def row_of(keys: pa.Array, wanted: pa.Array) -> Ints:
    """For each wanted key, the first row of `keys` that has it, or -1. Null is no key."""
    known = np.flatnonzero(numbers(keys.is_valid()))
    if not len(known):
        return np.full(len(wanted), -1)
    # Ids come nearly in order, which suits a search better than a hash table.
    order = known[sort_order(numbers(keys)[known])]
    ordered, ids = numbers(keys)[order], numbers(wanted)
    places = np.minimum(ordered.searchsorted(ids), len(order) - 1)
    return np.where((ordered[places] == ids) & numbers(wanted.is_valid()), order[places], -1)
