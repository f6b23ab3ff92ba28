from collections.abc import Iterator
from math import prod

import numpy as np

from npuscope.advice.kernels import MATMULS, kernel_costs, kernels_where, of_type, with_tensors
from npuscope.advice.measuring import kernel_judge
from npuscope.advice.needs import SHAPES
from npuscope.advice.rule import Finding, Rule
from npuscope.schema.data_types import BITS, data_type_named
from npuscope.schema.json_values import Row
from npuscope.storage.profile import Profile

ROW_BITS, ATTENTION_SIZE = 512 * 8, 128


def _has_unaligned_rows(tensors: Row) -> bool:
    facts = (tensors[f"input_{fact}"] or [] for fact in ("formats", "data_types", "shapes"))
    return any(
        format == "ND" and shape and shape[-1] * (BITS.get(data_type_named(kind) or "") or 0) % ROW_BITS
        for format, kind, shape in list(zip(*facts, strict=False))[:2]
    )


def _has_unaligned_heads(tensors: Row) -> bool:
    """The first output is batch, heads, sequence and 8. The query's other elements are the head's size."""
    (query, *_), (maxima, *_) = (tensors[f"{side}_shapes"] or [[]] for side in ("input", "output"))
    if len(maxima) != 4 or min(maxima) <= 0:
        return False
    return bool(maxima[2] % ATTENTION_SIZE or prod(query) // prod(maxima[:3]) % ATTENTION_SIZE)


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge = kernel_judge(profile, SHAPES)
    tests = {MATMULS: _has_unaligned_rows, "FlashAttentionScore": _has_unaligned_heads}
    rows = np.concatenate(
        [with_tensors(profile, kernels_where(profile, of_type(profile, types)), test) for types, test in tests.items()]
    )
    if found := judge.weigh(kernel_costs(profile, rows)):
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
