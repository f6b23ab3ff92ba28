"""The FLOPs of Ascend kernels, from their recorded tensors. A multiply-add is 2, and a bias is not counted."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from npuscope.columns.arrays import Mask, equals, matches, numbers
from npuscope.importer.flops.tensors import Sizes, Tensor, Tensors


class Work(NamedTuple):
    flops: Sizes
    """NaN where the tensors are not those that the rule knows."""
    is_masked: Mask | bool = False
    """Attention with a mask, which may skip blocks. `flops` is then the count without skipping."""
    is_square: Mask | bool = False
    """Attention with as many queries as keys."""


class Rule(NamedTuple):
    op_types: tuple[str, ...]
    work: Callable[[Tensors, Tensors], Work]
    """From the inputs and the outputs."""
    factors: tuple[int, int] = (0, 1)
    """The two inputs that are multiplied. A gradient of a convolution also takes a list of sizes."""


class _Side(NamedTuple):
    size: Sizes
    block: Sizes
    """FRACTAL_NZ rounds the size up to its block."""

    def agrees(self, other: "_Side") -> Mask:
        return (self.size - self.block < other.size) & (other.size - other.block < self.size)


def _matrix(tensor: Tensor) -> tuple[_Side, _Side]:
    """Its rows and its columns."""
    is_blocked = matches(tensor.format, "^FRACTAL_NZ")
    across, down, height, width = map(tensor.size, range(-4, 0))
    return (
        _Side(np.where(is_blocked, down * height, height), np.where(is_blocked, height, 1)),
        _Side(np.where(is_blocked, across * width, width), np.where(is_blocked, width, 1)),
    )


def _product(inputs: Tensors, outputs: Tensors) -> Work:
    """Either input may be transposed, so the inner size is the one that both have besides the output's."""
    left, right, (rows, columns) = _matrix(inputs[0]), _matrix(inputs[1]), _matrix(result := outputs[0])
    fits, inner_sizes = [], []
    for (outer, inner), (other_outer, same) in product((left, left[::-1]), (right, right[::-1])):
        fits.append(outer.agrees(rows) & other_outer.agrees(columns) & inner.agrees(same))
        inner_sizes.append(np.minimum(inner.size, same.size))
    return Work(2 * result.elements * np.select(fits, inner_sizes, np.nan))


def _grouped_product(inputs: Tensors, outputs: Tensors) -> Work:
    """Each row meets one expert's weight. Rows that no group uses are counted too, as group sizes are not recorded."""
    rows, weights, result = inputs[0], inputs[1], outputs[0]
    height, width = (side.block for side in _matrix(weights))
    has_experts = weights.rank == np.where((height == 1) & (width == 1), 3, 5)
    fits = has_experts & (rows.rank == 2) & (result.rank == 2) & (rows.size(0) == result.size(0))
    return Work(np.where(fits, _product(inputs, outputs).flops, np.nan))


def _convolution(result: Tensor, weights: Tensor) -> Work:
    layouts = [(result.rank == 5) | equals(result.format, "NCHW"), equals(result.format, "NHWC")]
    positions = np.select(layouts, [result.size(2) * result.size(3), result.size(1) * result.size(2)], np.nan)
    return Work(2 * result.size(0) * positions * weights.elements)


def _attention(inputs: Tensors, statistics: Tensor, mask: int, passes: int) -> Work:
    """The softmax statistics give the sizes in any dense layout. Packed layouts have three sizes there."""
    query, key, value = inputs[0], inputs[1], inputs[2]
    batch, heads, queries = map(statistics.size, range(3))
    fits = (statistics.rank == 4) & (query.elements % (batch * heads * queries) == 0) & (key.rank == query.rank)
    fits &= numbers(pc.equal(key.shape, value.shape), False)
    # Another size of the query can equal its length by chance. The key then has to leave no doubt.
    lengths = [np.where(is_fit, key.size(axis), np.nan) for is_fit, axis in _layouts(query, batch, heads, queries)]
    keys = np.fmin.reduce(lengths)
    fits &= keys == np.fmax.reduce(lengths)
    return Work(np.where(fits, 2 * passes * query.elements * keys, np.nan), inputs[mask].rank > 0, queries == keys)


def _layouts(query: Tensor, batch: Sizes, heads: Sizes, queries: Sizes) -> list[tuple[Mask, int]]:
    """For SBH, BSH, BSND and BNSD: the queries that fit it, and the axis of their length."""
    first, second, third = map(query.size, range(3))
    has_three_axes = query.rank == 3
    return [
        (has_three_axes & (first == queries) & (second == batch), 0),
        (has_three_axes & (first == batch) & (second == queries), 1),
        (~has_three_axes & (first == batch) & (second == queries) & (third == heads), 1),
        (~has_three_axes & (first == batch) & (second == heads) & (third == queries), 2),
    ]


_PRODUCTS = ("MatMul", "MatMulV2", "MatMulV3", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
RULES = (
    Rule((*_PRODUCTS, "QuantBatchMatmulV3", "WeightQuantBatchMatmulV2"), _product),
    Rule(("GroupedMatmul",), _grouped_product),
    Rule(("Conv2D",), lambda inputs, outputs: _convolution(outputs[0], inputs[1])),
    Rule(("Conv2DBackpropInput",), lambda inputs, _: _convolution(inputs[2], inputs[1]), (1, 2)),
    Rule(("Conv2DBackpropFilter",), lambda inputs, outputs: _convolution(inputs[2], outputs[0]), (0, 2)),
    # The forward pass is two matrix products, and the backward pass five.
    Rule(("FlashAttentionScore",), lambda inputs, outputs: _attention(inputs, outputs[0], 6, 2)),
    Rule(("FlashAttentionScoreGrad",), lambda inputs, _: _attention(inputs, inputs[5], 4, 5)),
)
COUNTED_TYPES = tuple(op_type for rule in RULES for op_type in rule.op_types)
