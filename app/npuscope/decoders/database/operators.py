"""The shapes, types and call stacks of framework operators, as `args` shared between equal calls."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, json_objects, matches, null_where, numbers, take, text
from npuscope.columns.joins import distinct, first_of_group, row_of, spread
from npuscope.decoders.database.labels import Labels
from npuscope.decoders.database.sqlite import Rows
from npuscope.decoders.fields import UNNAMED
from npuscope.schema import tables
from npuscope.schema.args import pack_args

_FRAME_SEPARATOR = ";\r\n"


def operator_args(calls: Rows, frames: Rows, labels: Labels) -> tuple[pa.Array, pa.Table]:
    """Each call's row in ARGS, and that table."""
    shapes, types = labels(calls["inputShapes"]), labels(calls["inputDtypes"])
    # Some releases of torch_npu fill each of the two columns with the other's values.
    if matches(types, r"^[\d,;\s]*$").sum() > matches(shapes, r"^[\d,;\s]*$").sum():
        shapes, types = types, shapes
    chain_ids, stacks = _call_stacks(frames, labels)
    columns = {
        tables.INPUT_SHAPES: shapes,
        tables.INPUT_TYPES: types,
        tables.CALL_STACK: take(stacks, row_of(chain_ids, calls["callchainId"])),
    }
    described = np.flatnonzero(np.logical_or.reduce([numbers(column.is_valid()) for column in columns.values()]))
    combination = np.zeros(len(described), np.int64)
    for column in columns.values():
        combination, firsts = _distinct(combination * (len(column.dictionary) + 1) + numbers(column)[described] + 1)
    rows = np.full(len(shapes), -1, np.int32)
    rows[described] = combination
    objects = json_objects({key: column.take(described[firsts]) for key, column in columns.items()})
    return null_where(rows, rows < 0), pack_args(objects)


def _distinct(values: Ints) -> tuple[Ints, Ints]:
    """Each value's number among the distinct ones, and a position of each of those."""
    different, codes = distinct(values)
    positions = np.empty(len(different), np.int64)
    positions[codes] = np.arange(len(codes))
    return codes, positions


def _call_stacks(frames: Rows, labels: Labels) -> tuple[pa.Array, pa.Array]:
    """Chain ids, and the text of each. Every call has a chain of its own, so equal chains are found by a hash first."""
    ids, depths, lines = (numbers(frames[name]) for name in ("id", "stackDepth", "stack"))
    if not len(ids):
        return frames["id"], text(ids, [])
    steps = np.diff(ids)
    if not ((steps > 0) | ((steps == 0) & (np.diff(depths) >= 0))).all():
        order = np.lexsort((depths, ids))
        ids, depths, lines = ids[order], depths[order], lines[order]
    begins = np.flatnonzero(first_of_group(ids))
    codes, examples = _distinct(np.add.reduceat(_scrambled(lines, depths), begins))

    lengths = np.diff(begins, append=len(ids))[examples]
    offsets = np.append(0, np.cumsum(lengths))
    chain, depth = spread(lengths)
    texts = labels(pa.array(lines[begins[examples][chain] + depth])).cast(pa.large_string()).fill_null(UNNAMED)
    joined = pc.binary_join(
        pa.LargeListArray.from_arrays(offsets, texts), pa.scalar(_FRAME_SEPARATOR, pa.large_string())
    )
    return pa.array(ids[begins]), text(codes, joined)


def _scrambled(lines: Ints, depths: Ints) -> Ints:
    """64 well-mixed bits per frame, so that two different chains do not add up alike."""
    mixed = ((depths << 40) + lines + 1).view(np.uint64)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed *= np.uint64(factor)
        mixed ^= mixed >> np.uint64(31)
    return mixed.view(np.int64)
