"""Keeps the `args` of slices, and reads chosen members of them back."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, numbers, text
from npuscope.columns.decimals import scaled_integers
from npuscope.columns.sorting import inverse, sort_order
from npuscope.decoders.trace.members import MemberReader, Members, json_array, labels
from npuscope.schema.args import Args, pack_args, unpack_block

_BLOCKS_PER_JOB = 8

Mapper = Callable[..., Iterator[Any]]
"""The built-in `map`, or that of a pool of processes."""


class Wanted(NamedTuple):
    """Keys of `args`, by the type to read them as."""

    integers: tuple[str, ...]
    texts: tuple[str, ...] = ()


def keep_args(events: Members, rows: Ints) -> tuple[Ints, pa.Table]:
    """An ARGS table, and each event's row there or -1."""
    has_args = events.begins_with("args", "{", rows)
    objects = events.raw("args", rows[has_args])
    return np.where(has_args, np.cumsum(has_args, dtype=np.int32) - 1, -1), pack_args(objects)


def members_of(args: Args, rows: Ints, wanted: Wanted, mapper: Mapper) -> pa.Table:
    """The wanted members of some rows, as columns. A row of -1 gives nulls."""
    block_of = np.searchsorted(args.first_rows, rows, "right") - 1
    order = sort_order(block_of)
    cuts = np.searchsorted(block_of[order], np.arange(len(args.first_rows)))
    # A slice would be pickled with the whole table behind it, so each block is taken.
    jobs = [
        (args.blocks.take([block]), rows[order[cuts[block] : cuts[block + 1]]] - args.first_rows[block])
        for block in np.flatnonzero(np.diff(cuts)).tolist()
    ]
    groups = [jobs[first : first + _BLOCKS_PER_JOB] for first in range(0, len(jobs), _BLOCKS_PER_JOB)]
    nothing = _columns(pa.array(["{}"] * int(cuts[0]), pa.string()), wanted)
    found = pa.concat_tables([nothing, *mapper(partial(_read_members, wanted), groups)])
    return found.combine_chunks().take(inverse(order, len(order)))


def _read_members(wanted: Wanted, blocks: list[tuple[pa.Table, Ints]]) -> pa.Table:
    return _columns(pa.concat_arrays([unpack_block(block).take(rows) for block, rows in blocks]), wanted)


def _columns(objects: pa.Array, wanted: Wanted) -> pa.Table:
    members = _reader((*wanted.integers, *wanted.texts)).read(json_array(objects))
    columns = {key: scaled_integers(members.unquoted(key, members.all_rows), 0) for key in wanted.integers}
    for key in wanted.texts:
        coded = members.raw(key, members.all_rows).dictionary_encode()
        columns[key] = text(numbers(coded.indices), labels(coded.dictionary))
    return pa.table(columns)


_reader = cache(MemberReader)
