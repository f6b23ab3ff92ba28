"""What the engine cannot do well by itself: unpack arguments, and walk up from a slice."""

from collections.abc import Callable, Hashable

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import contiguous, numbers
from npuscope.schema.args import Args
from npuscope.schema.text import to_text

_JSON = pa.json_(pa.large_string())


def args_reader(blocks: pa.Table) -> Callable[[pa.ChunkedArray], pa.Array]:
    """Turns row numbers into JSON. A block is unpacked when a query first reaches it."""
    unpacked: dict[Hashable, pa.Array] = {}

    def remember(key: Hashable, unpack: Callable[[], pa.Array]) -> pa.Array:
        if key not in unpacked:
            unpacked[key] = _as_valid_json(unpack())
        return unpacked[key]

    args = Args(blocks, remember)
    return lambda rows: pa.ExtensionArray.from_storage(_JSON, args.take(numbers(rows)))


def _as_valid_json(objects: pa.Array) -> pa.Array:
    """One malformed object would fail every query that reads it. It is shown as the API shows it."""
    listed = pa.LargeListArray.from_arrays([0, len(objects)], objects)
    if _is_json(b"[%b]" % pc.binary_join(listed, pa.scalar(",", objects.type))[0].as_buffer()):
        return objects
    texts = (to_text(one.as_buffer()) for one in objects)
    mended = [text if _is_json(text.encode()) else msgspec.json.encode({"unparsed": text}).decode() for text in texts]
    return pa.array(mended, objects.type)


def _is_json(content: bytes) -> bool:
    try:
        msgspec.json.decode(content.decode(), type=msgspec.Raw)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False
    return True


def ancestors(parents: pa.ChunkedArray, slices: pa.ChunkedArray) -> pa.Array:
    """For each slice, the slices around it, innermost first. A number that is no slice has none."""
    ids, parent_of = numbers(slices), contiguous(parents)
    rows = np.flatnonzero((ids >= 0) & (ids < len(parent_of)))
    ids, counts, levels = ids[rows], np.zeros(len(slices), np.int64), []
    while len(rows):
        ids = numbers(parent_of.take(ids))
        rows, ids = rows[ids >= 0], ids[ids >= 0]
        counts[rows] += 1
        levels.append((rows, ids))
    offsets = np.append(0, np.cumsum(counts))
    found = np.empty(offsets[-1], np.int32)
    for level, (rows, ids) in enumerate(levels):
        found[offsets[rows] + level] = ids
    return pa.LargeListArray.from_arrays(offsets, found)
