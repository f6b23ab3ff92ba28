"""The call stacks of framework operators, and their shapes and types as `args` that equal calls share."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import TEXT, Ints, json_objects, matches, null_where, numbers, take, text
from npuscope.columns.joins import distinct_rows, first_of_group, row_of, spread
from npuscope.decoders.database.labels import Labels
from npuscope.decoders.database.sqlite import Rows
from npuscope.decoders.fields import UNNAMED
from npuscope.schema.args import pack_args
from npuscope.schema.vocabulary import INPUT_SHAPES, INPUT_TYPES

_FRAME_SEPARATOR = ";\r\n"


def operator_args(calls: Rows, labels: Labels) -> tuple[pa.Array, pa.Table]:
    """Each call's row in ARGS, and that table."""
    shapes, types = labels(calls["inputShapes"]), labels(calls["inputDtypes"])
    # Some releases of torch_npu fill each of the two columns with the other's values.
    if matches(types, r"^[\d,;\s]*$").sum() > matches(shapes, r"^[\d,;\s]*$").sum():
        shapes, types = types, shapes
    columns = {INPUT_SHAPES: shapes, INPUT_TYPES: types}
    described = np.flatnonzero(numbers(shapes.is_valid()) | numbers(types.is_valid()))
    combination, firsts = distinct_rows(numbers(shapes)[described], numbers(types)[described])
    rows = np.full(len(shapes), -1, np.int32)
    rows[described] = combination
    objects = json_objects({key: column.take(described[firsts]) for key, column in columns.items()})
    return null_where(rows, rows < 0), pack_args(objects)


def call_stacks(calls: Rows, frames: Rows, labels: Labels) -> pa.Array:
    """Each call's stack as text. Every call has a chain of frames of its own, so equal chains are found by a hash."""
    ids, depths, lines = (numbers(frames[name]) for name in ("id", "stackDepth", "stack"))
    if not len(ids):
        return pa.nulls(len(calls["callchainId"]), TEXT)
    steps = np.diff(ids)
    if not ((steps > 0) | ((steps == 0) & (np.diff(depths) >= 0))).all():
        order = np.lexsort((depths, ids))
        ids, depths, lines = ids[order], depths[order], lines[order]
    begins = np.flatnonzero(first_of_group(ids))
    codes, examples = distinct_rows(np.add.reduceat(_scrambled(lines, depths), begins))

    lengths = np.diff(begins, append=len(ids))[examples]
    offsets = np.append(0, np.cumsum(lengths))
    chain, depth = spread(lengths)
    texts = labels(pa.array(lines[begins[examples][chain] + depth])).cast(pa.large_string()).fill_null(UNNAMED)
    joined = pc.binary_join(
        pa.LargeListArray.from_arrays(offsets, texts), pa.scalar(_FRAME_SEPARATOR, pa.large_string())
    )
    return take(text(codes, joined), row_of(pa.array(ids[begins]), calls["callchainId"]))


def _scrambled(lines: Ints, depths: Ints) -> Ints:
    """64 well-mixed bits per frame, so that two different chains do not add up alike."""
    mixed = ((depths << 40) + lines + 1).view(np.uint64)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed *= np.uint64(factor)
        mixed ^= mixed >> np.uint64(31)
    return mixed.view(np.int64)
