"""The FLOPs of PyTorch operators, from the shapes and settings that Kineto records. A multiply-add is 2."""

from collections.abc import Callable
from math import prod

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, equals, joined_text, numbers
from npuscope.columns.groups import group_by
from npuscope.columns.joins import lookup
from npuscope.columns.sorting import group_starts, repeat_by_group, sort_order
from npuscope.schema.args import Args
from npuscope.schema.json_values import LARGEST_JSON_INTEGER
from npuscope.schema.vocabulary import COMPUTE, INPUT_SHAPES

Shapes = list[list[int]]

_BATCH_ROWS = 1 << 15
_SHAPES = rf'"{INPUT_SHAPES}"\s*:\s*(?P<json>\[[-0-9,\s\[\]]*\])'
_SETTINGS = r'"Concrete Inputs"\s*:\s*(?P<json>\[(?:\s*"[^"]*"\s*,?)*\s*\])'


def _product(left: list[int], right: list[int]) -> int:
    return 2 * prod(left) * right[-1]


def _convolution(shapes: Shapes, settings: list[str]) -> int | None:
    if settings[6] != "False":  # transposed
        return None
    (batch, _, *sizes), weight = shapes[:2]
    stated = [msgspec.json.decode(setting, type=list[int]) for setting in settings[3:6]]
    strides, paddings, dilations = (values * len(sizes) if len(values) == 1 else values for values in stated)
    axes = zip(sizes, weight[2:], strides, paddings, dilations, strict=True)
    positions = prod((size + 2 * pad - gap * (width - 1) - 1) // stride + 1 for size, width, stride, pad, gap in axes)
    return 2 * batch * prod(weight) * positions


def _convolution_backward(shapes: Shapes, settings: list[str]) -> int | None:
    if settings[7] != "False":
        return None
    (batch, _, *sizes), gradients = shapes[0], settings[10].strip("[]").replace(" ", "").split(",")[:2].count("True")
    return 2 * batch * prod(shapes[2]) * prod(sizes) * gradients


def _attention(shapes: Shapes, settings: list[str]) -> int | None:
    (batch, heads, queries, depth), (_, _, keys, value_depth) = shapes[0], shapes[2]
    whole = 2 * batch * heads * queries * keys * (depth + value_depth)
    return {"False": whole, "True": whole // 2}.get(settings[4])


_RULES: dict[str, Callable[[Shapes, list[str]], int | None]] = {
    **dict.fromkeys(("aten::mm", "aten::bmm"), lambda shapes, _: _product(shapes[0], shapes[1])),
    **dict.fromkeys(("aten::addmm", "aten::baddbmm"), lambda shapes, _: _product(shapes[1], shapes[2])),
    "aten::convolution": _convolution,
    "aten::convolution_backward": _convolution_backward,
    "aten::_scaled_dot_product_flash_attention": _attention,
}
COUNTED_OPERATORS = list(_RULES)


def flops_of_operator(name: str, shapes: str, settings: str) -> int | None:
    """From the JSON of `Input Dims` and of `Concrete Inputs`."""
    try:
        sizes = msgspec.json.decode(shapes, type=Shapes)
        flops = _RULES[name](sizes, msgspec.json.decode(settings, type=list[str]))
    except (ValueError, IndexError, ZeroDivisionError, msgspec.DecodeError):
        return None
    is_sound = flops and 0 < flops <= LARGEST_JSON_INTEGER and all(size > 0 for shape in sizes for size in shape)
    return flops if is_sound else None


def operator_flops(tasks: pa.Table, slices: pa.Table, args: Args, operators: Ints) -> Ints:
    """Each task's FLOPs, or -1. An operator's count is shared among its GPU kernels by their time."""
    flops, rows = np.full(len(tasks), -1), np.flatnonzero(operators >= 0)
    is_on_gpu = equals(tasks["runtime_type"].take(rows), "kernel", "Kernel")
    rows = rows[is_on_gpu & equals(tasks["kind"].take(rows), COMPUTE)]
    runs = numbers(tasks["run"])[rows]
    # A run records the shapes of all its operators or of none, and unpacking their arguments takes time.
    examples = rows[np.unique(runs, return_index=True)[1]]
    recorded = pc.match_substring_regex(args.take(numbers(slices["args"].take(operators[examples]))), _SHAPES)
    if not len(rows := rows[np.isin(runs, numbers(tasks["run"])[examples[numbers(recorded)]])]):
        return flops
    rows = rows[sort_order(numbers(slices["args"].take(operators[rows])), operators[rows])]
    firsts = group_starts(operators[rows])
    batches = np.split(operators[rows[firsts]], range(_BATCH_ROWS, len(firsts), _BATCH_ROWS))
    counts = repeat_by_group(np.concatenate([_count(slices, args, one) for one in batches]), firsts, len(rows))
    durations = np.maximum(numbers(tasks["duration_ns"])[rows], 1)
    same = group_by(operators[rows])
    shares = (counts * (durations / same.sums(durations)[same.of_row])).astype(np.int64)
    shares[firsts] += counts[firsts] - np.add.reduceat(shares, firsts)  # what rounding left over
    flops[rows] = np.where(counts < 0, -1, shares)
    return flops


def _count(slices: pa.Table, args: Args, operators: Ints) -> Ints:
    objects = args.take(numbers(slices["args"].take(operators)))
    shapes, settings = (pc.struct_field(pc.extract_regex(objects, one), 0) for one in (_SHAPES, _SETTINGS))
    names = slices["name"].take(operators).combine_chunks()
    cases = joined_text(names, "\0", shapes, "\0", settings.fill_null("[]")).dictionary_encode()
    counts = [flops_of_operator(*case.split("\0", 2)) or -1 for case in cases.dictionary.to_pylist()]
    return lookup(np.array(counts, np.int64), numbers(cases))
