"""The JSON arguments of slices and tasks, in compressed blocks.

They are most of a trace's bytes, shrink about thirtyfold, and are read a row at a time.
"""

import functools
from collections.abc import Callable, Hashable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, contiguous, numbers
from npuscope.columns.batches import split_by_size
from npuscope.limits import MIB
from npuscope.schema import tables
from npuscope.schema.privacy import public_texts
from npuscope.schema.text import to_text

BLOCK_ROWS = 8192
BLOCK_BYTES = 4 * MIB
KEPT_BLOCKS = 8
_CODEC = pa.Codec("zstd", 1)


def pack_args(objects: pa.Array | pa.ChunkedArray) -> pa.Table:
    """The ARGS table of some JSON objects, without their private text."""
    objects = public_texts(contiguous(objects).cast(pa.large_string()))
    blocks: dict[str, list[object]] = {name: [] for name in tables.ARGS.names}
    sizes = np.maximum(numbers(pc.binary_length(objects), 0), BLOCK_BYTES // BLOCK_ROWS)
    for block in split_by_size(sizes, BLOCK_BYTES):
        first, rows = block.start, block.stop - block.start
        offsets = np.frombuffer(objects.buffers()[1], np.int64, rows + 1, 8 * (objects.offset + first))
        content = objects.buffers()[2][offsets[0] : offsets[-1]]
        blocks["rows"].append(rows)
        blocks["text_bytes"].append(content.size)
        blocks["lengths"].append(_CODEC.compress(np.diff(offsets), asbytes=True))
        blocks["text"].append(_CODEC.compress(content, asbytes=True))
    return pa.table(blocks, tables.ARGS)


def unpack_block(block: pa.Table) -> pa.Array:
    """The objects of a one-row ARGS table."""
    rows, text_bytes, lengths, text = block.to_pylist()[0].values()
    offsets = np.append(0, np.cumsum(np.frombuffer(_CODEC.decompress(lengths, 8 * rows), np.int64)))
    return pa.Array.from_buffers(
        pa.large_string(), rows, [None, pa.py_buffer(offsets), _CODEC.decompress(text, text_bytes)]
    )


class Args:
    """Reads an ARGS table by the row numbers that the `args` columns hold."""

    def __init__(
        self, blocks: pa.Table, remember: Callable[[Hashable, Callable[[], pa.Array]], pa.Array] | None = None
    ) -> None:
        """`remember` keeps unpacked blocks. Without it, the last few are kept here."""
        self.blocks = blocks
        self.first_rows = np.append(0, np.cumsum(numbers(blocks["rows"])))

        def unpacked(number: int) -> pa.Array:
            return unpack_block(blocks.slice(number, 1))

        def remembered(number: int) -> pa.Array:
            assert remember is not None
            return remember(("args", number), lambda: unpacked(number))

        self._block: Callable[[int], pa.Array] = remembered if remember else functools.lru_cache(KEPT_BLOCKS)(unpacked)

    def __len__(self) -> int:
        return int(self.first_rows[-1])

    def __getitem__(self, row: int) -> str:
        return to_text(self.take(np.array([row]))[0].as_buffer())

    def take(self, rows: Ints) -> pa.Array:
        """A row of -1 gives an empty object."""
        distinct, places = np.unique(np.append(rows, np.int64(-1)), return_inverse=True)
        bounds = distinct.searchsorted(self.first_rows)
        taken = [
            self._block(number).take(distinct[bounds[number] : bounds[number + 1]] - self.first_rows[number])
            for number in np.flatnonzero(np.diff(bounds)).tolist()
        ]
        return pa.concat_arrays([pa.array(["{}"], pa.large_string()), *taken]).take(places[:-1])

    def sizes(self, rows: Ints) -> Ints:
        """The length of each row's text, read without unpacking it. A row of -1 gives 0."""
        order = np.argsort(rows)
        bounds, sizes = rows[order].searchsorted(self.first_rows), np.zeros(len(rows), np.int64)
        for number in np.flatnonzero(np.diff(bounds)).tolist():
            first, stop = self.first_rows[number : number + 2].tolist()
            lengths = _CODEC.decompress(self.blocks["lengths"][number].as_buffer(), 8 * (stop - first))
            places = order[bounds[number] : bounds[number + 1]]
            sizes[places] = np.frombuffer(lengths, np.int64)[rows[places] - first]
        return sizes
