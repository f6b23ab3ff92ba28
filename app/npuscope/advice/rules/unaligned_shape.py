from collections.abc import Iterable, Iterator
from math import gcd, prod

import numpy as np

from npuscope.advice.kernels import MATMULS, kernel_costs, kernels_where, of_type, shapes_of, tensors_of, with_tensors
from npuscope.advice.measuring import kernel_judge
from npuscope.advice.needs import SHAPES
from npuscope.advice.rule import Finding, Rule
from npuscope.schema.data_types import BITS, data_type_named
from npuscope.schema.json_values import Row
from npuscope.storage.profile import Profile

ROW_BITS, ATTENTION_SIZE = 512 * 8, 128


def _unaligned_rows(tensors: Row) -> list[str]:
    facts = (tensors[f"input_{fact}"] or [] for fact in ("formats", "data_types", "shapes"))
    operands = list(zip(*facts, strict=False))[:2]
    rows = [
        (shape[-1], BITS.get(data_type_named(kind) or ""))
        for format, kind, shape in operands
        if format == "ND" and shape
    ]
    return _misfits(("the last size", size, ROW_BITS // gcd(ROW_BITS, bits)) for size, bits in rows if bits)


def _unaligned_heads(tensors: Row) -> list[str]:
    """The first output is batch, heads, sequence and 8. The query's other elements are the head's size."""
    (query, *_), (maxima, *_) = (tensors[f"{side}_shapes"] or [[]] for side in ("input", "output"))
    if len(maxima) != 4 or min(maxima) <= 0:
        return []
    sizes = {"the sequence length": maxima[2], "the head size": prod(query) // prod(maxima[:3])}
    return _misfits((what, size, ATTENTION_SIZE) for what, size in sizes.items())


def _misfits(sizes: Iterable[tuple[str, int, int]]) -> list[str]:
    return [f"{what} {size} is not a multiple of {multiple}" for what, size, multiple in sizes if size % multiple]


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge = kernel_judge(profile, SHAPES)
    matmuls, attention = (
        with_tensors(profile, kernels_where(profile, of_type(profile, types)), test)
        for types, test in ((MATMULS, _unaligned_rows), ("FlashAttentionScore", _unaligned_heads))
    )
    rows = np.append(matmuls, attention)

    def detail(task: int) -> str:
        misfits = (_unaligned_rows if task in matmuls else _unaligned_heads)(tensors_of(profile, task))
        return "; ".join(filter(None, [shapes_of(profile, task), *dict.fromkeys(misfits)]))

    if found := judge.weigh(kernel_costs(profile, rows, detail=detail)):
        yield found.finding(
            f"Matmuls or attention with sizes that do not fit the cube's tiles take {found.amount}.",
            lambda change: change.scale_tasks(rows, 0.8),
        )


RULE = Rule(
    code="unaligned-shape",
    topic="kernels",
    title="Shapes are not aligned",
    trigger="These take 3% of kernel time: matmuls with an ND operand whose last size is not a multiple of 512 bytes, "
    "and attention whose head size or sequence length is not a multiple of 128.",
    saving="Those kernels take 0.8 of the time. That factor is a guess.",
    remedy="Pad the hidden, vocabulary or sequence size: rows to a multiple of 512 bytes, and attention to a "
    "multiple of 128.",
    fired_on_real_files=True,
    inspect=_inspect,
)
