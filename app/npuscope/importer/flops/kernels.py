"""The FLOPs of Ascend kernels, from their recorded tensors. A multiply-add is 2, and a bias is not counted."""

from collections.abc import Callable
from functools import lru_cache
from itertools import starmap, zip_longest
from math import prod
from typing import NamedTuple

from npuscope.schema.data_types import data_type_named
from npuscope.schema.json_values import LARGEST_JSON_INTEGER
from npuscope.schema.tensor_sizes import packed_size

_MOST_SIZES = 16


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    """Empty for a scalar, and for an optional tensor that was not given."""
    format: str
    data_type: str | None


class Work(NamedTuple):
    flops: int
    is_masked: bool = False
    """Attention with a mask, which may skip blocks. `flops` is then the count without skipping."""
    is_square: bool = False
    """Attention with as many queries as keys."""


class _Matrix(NamedTuple):
    batch: int
    """How many the tensor holds."""
    sizes: tuple[int, int]
    blocks: tuple[int, int] = (1, 1)
    """FRACTAL_NZ rounds each size up to its block."""


def tensors(shapes: str | None, formats: str | None, data_types: str | None) -> list[Tensor]:
    """Raises ValueError for a size that is unknown."""
    columns = (shapes or "").split(";"), (formats or "").split(";"), (data_types or "").split(";")
    return list(starmap(_tensor, zip_longest(*columns, fillvalue="")))


@lru_cache(maxsize=1 << 15)
def _tensor(shape: str, format: str, data_type: str) -> Tensor:
    sizes = tuple(map(int, shape.split(","))) if shape.strip() else ()
    if min(sizes, default=0) < 0 or len(sizes) > _MOST_SIZES:
        raise ValueError(shape)
    return Tensor(sizes, format, data_type_named(data_type))


def work_of(op_type: str, inputs: list[Tensor], outputs: list[Tensor]) -> Work | None:
    try:
        work = _RULES[op_type](inputs, outputs)
    except (IndexError, ValueError, ZeroDivisionError):  # The tensors are not those that the rule knows.
        return None
    return work if work and 0 < work.flops <= LARGEST_JSON_INTEGER else None


def bytes_of(all_tensors: list[Tensor]) -> int | None:
    sizes = [packed_size(prod(one.shape), one.data_type or "") for one in all_tensors if one.shape]
    total = sum(filter(None, sizes))
    return None if None in sizes or total > LARGEST_JSON_INTEGER else total


def factors(op_type: str, inputs: list[Tensor]) -> list[Tensor]:
    """The two inputs that are multiplied. A gradient of a convolution also takes a list of sizes."""
    places = {"Conv2DBackpropInput": (1, 2), "Conv2DBackpropFilter": (0, 2)}.get(op_type, (0, 1))
    return [inputs[place] for place in places]


def _matrix(tensor: Tensor) -> _Matrix:
    if tensor.format.startswith("FRACTAL_NZ"):
        *leading, across, down, height, width = tensor.shape
        return _Matrix(prod(leading), (down * height, across * width), (height, width))
    *leading, rows, columns = tensor.shape
    return _Matrix(prod(leading), (rows, columns))


def _other_sizes(matrix: _Matrix, known: int, known_block: int) -> list[tuple[int, int]]:
    """For each side of the matrix that has the known size, the other side's size and block."""
    return [
        (matrix.sizes[1 - side], matrix.blocks[1 - side])
        for side in (0, 1)
        if _agree(matrix.sizes[side], matrix.blocks[side], known, known_block)
    ]


def _agree(one: int, one_block: int, other: int, other_block: int) -> bool:
    return one - one_block < other and other - other_block < one


def _product(inputs: list[Tensor], outputs: list[Tensor]) -> Work | None:
    """Either input may be transposed, so the inner size is the one that both have besides the output's."""
    left, right, result = _matrix(inputs[0]), _matrix(inputs[1]), _matrix(outputs[0])
    for inner in _other_sizes(left, result.sizes[0], result.blocks[0]):
        for same in _other_sizes(right, result.sizes[1], result.blocks[1]):
            if _agree(*inner, *same):
                return Work(2 * result.batch * prod(result.sizes) * min(inner[0], same[0]))
    return None


def _grouped_product(inputs: list[Tensor], outputs: list[Tensor]) -> Work | None:
    """Each row meets one expert's weight. Rows that no group uses are counted too, as group sizes are not recorded."""
    rows, weights, result = _matrix(inputs[0]), _matrix(inputs[1]), _matrix(outputs[0])
    has_experts = len(inputs[1].shape) == (3 if weights.blocks == (1, 1) else 5)
    if not has_experts or len(inputs[0].shape) != 2 or len(outputs[0].shape) != 2 or rows.sizes[0] != result.sizes[0]:
        return None
    return _product(inputs, outputs)


def _convolution(result: Tensor, weights: Tensor) -> Work | None:
    if len(result.shape) == 5 or result.format == "NCHW":
        positions = result.shape[2] * result.shape[3]
    elif result.format == "NHWC":
        positions = result.shape[1] * result.shape[2]
    else:
        return None
    return Work(2 * result.shape[0] * positions * prod(weights.shape)) if weights.shape else None


def _attention(inputs: list[Tensor], statistics: Tensor, mask: int, passes: int) -> Work | None:
    """The softmax statistics give the sizes in any dense layout. Packed layouts have three sizes there."""
    (batch, heads, queries, _), (query, key, value) = statistics.shape, (one.shape for one in inputs[:3])
    depth, rest = divmod(prod(query), batch * heads * queries)
    if rest or key != value or len(key) != len(query):
        return None
    # Another size of the query can equal its length by chance. The key then has to leave no doubt.
    lengths = {key[axis] for axis in _sequence_axes(query, batch, heads, queries)}
    if len(lengths) != 1:
        return None
    keys = lengths.pop()
    is_masked = len(inputs) > mask and bool(inputs[mask].shape)
    return Work(2 * passes * batch * heads * queries * keys * depth, is_masked, queries == keys)


def _sequence_axes(query: tuple[int, ...], batch: int, heads: int, queries: int) -> list[int]:
    """Where the query's length is, in each of the layouts SBH, BSH, BSND and BNSD that fits."""
    if len(query) == 3:
        layouts = [((queries, batch), 0), ((batch, queries), 1)]
        return [axis for sizes, axis in layouts if query[:2] == sizes]
    return [axis for sizes, axis in (((batch, queries, heads), 1), ((batch, heads, queries), 2)) if query[:3] == sizes]


_RULES: dict[str, Callable[[list[Tensor], list[Tensor]], Work | None]] = {
    **dict.fromkeys(("MatMul", "MatMulV2", "MatMulV3", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"), _product),
    **dict.fromkeys(("QuantBatchMatmulV3", "WeightQuantBatchMatmulV2"), _product),
    "GroupedMatmul": _grouped_product,
    "Conv2D": lambda inputs, outputs: _convolution(outputs[0], inputs[1]),
    "Conv2DBackpropInput": lambda inputs, _: _convolution(inputs[2], inputs[1]),
    "Conv2DBackpropFilter": lambda inputs, outputs: _convolution(inputs[2], outputs[0]),
    # The forward pass is two matrix products, and the backward pass five.
    "FlashAttentionScore": lambda inputs, outputs: _attention(inputs, outputs[0], 6, 2),
    "FlashAttentionScoreGrad": lambda inputs, _: _attention(inputs, inputs[5], 4, 5),
}
COUNTED_TYPES = tuple(_RULES)
