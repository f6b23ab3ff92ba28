"""Turns call stacks, which files record as one text each, into the tables of stacks and frames."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import contiguous, numbers, with_columns


def split_stacks(slices: pa.Table) -> tuple[pa.Table, dict[str, pa.Table]]:
    """The slices with a `stack` in place of their `call_stack`, and the two tables."""
    texts = contiguous(slices["call_stack"])
    lines = pc.split_pattern(pc.replace_substring(texts.dictionary, "\n", ";"), ";")
    names = pc.ascii_trim_whitespace(lines.values)
    is_frame = numbers(pc.binary_length(names)) > 0
    frames = names.filter(is_frame).dictionary_encode()
    offsets = np.append(0, np.cumsum(is_frame))[numbers(lines.offsets)]
    stacks = pa.ListArray.from_arrays(offsets.astype(np.int32), frames.indices)
    return with_columns(slices.drop_columns("call_stack"), stack=texts.indices), {
        "stacks": pa.table({"id": np.arange(len(stacks)), "frames": stacks}),
        "frames": pa.table({"id": np.arange(len(frames.dictionary)), "name": frames.dictionary}),
    }
