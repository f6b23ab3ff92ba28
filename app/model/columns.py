"""Column operations shared by decoders and services."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

TEXT = pa.dictionary(pa.int32(), pa.string())


def as_column(values: Any, kind: pa.DataType) -> pa.Array:
    if not isinstance(values, pa.Array | pa.ChunkedArray):
        values = pa.array(values, pa.string() if kind == TEXT else None if isinstance(values, np.ndarray) else kind)
    if kind == TEXT and not pa.types.is_dictionary(values.type):
        values = values.cast(pa.string()).dictionary_encode()
    return values.cast(kind)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The column in one piece, copied only if it has several."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def numbers(column: pa.Array | pa.ChunkedArray, null: float = -1) -> NDArray[Any]:
    """A numeric column as a read-only numpy array with `null` in the holes. A text column gives its codes."""
    array = whole(column)
    if pa.types.is_dictionary(array.type):
        array = array.indices
    result: NDArray[Any] = (array.fill_null(null) if array.null_count else array).to_numpy(zero_copy_only=False)
    return result


def null_where(values: NDArray[Any], missing: Mask) -> pa.Array:
    return pa.array(values, mask=missing)


def text(codes: NDArray[Any], labels: Sequence[str | None] | pa.Array) -> pa.Array:
    """The text column `labels[codes]`. A negative code or a label of None gives null; labels may repeat."""
    distinct = (labels if isinstance(labels, pa.Array) else pa.array(labels, pa.string())).dictionary_encode()
    return distinct.take(null_where(codes, codes < 0)).cast(TEXT)


def repeated_text(label: str | None, length: int) -> pa.Array:
    return text(np.zeros(length, np.int32), [label])


def matching(column: pa.Array | pa.ChunkedArray, test: Callable[[pa.Array], pa.Array]) -> Mask:
    """The rows of a text column that pass `test`, which sees each distinct label once. Nulls never pass."""
    array = as_column(whole(column), TEXT)
    passes = np.append(numbers(test(array.dictionary), False), False)
    result: Mask = passes.take(numbers(array))
    return result


def json_objects(columns: Mapping[str, pa.Array | pa.ChunkedArray]) -> pa.Array:
    """One JSON object per row, from text and integer columns. Nulls are left out."""
    members = []
    for key, column in columns.items():
        values = whole(column)
        if pa.types.is_integer(values.type):
            encoded = values.cast(pa.large_string())
        else:
            coded = as_column(values, TEXT)
            quoted = [orjson.dumps(label) for label in coded.dictionary.to_pylist()]
            encoded = pa.array(quoted, pa.large_string()).take(coded.indices)
        members.append(_joined(f",{orjson.dumps(key).decode()}:", encoded).fill_null(""))
    return _joined("{", pc.utf8_ltrim(_joined(*members), ","), "}")


def _joined(*pieces: pa.Array | str) -> pa.Array:
    wide = [pa.scalar(piece, pa.large_string()) if isinstance(piece, str) else piece for piece in (*pieces, "")]
    return pc.binary_join_element_wise(*wide)
