import re
from collections.abc import Iterator

import numpy as np

from npuscope.advice.kernels import kernel_costs, of_type
from npuscope.advice.measuring import kernel_judge
from npuscope.advice.rule import Finding, Rule
from npuscope.advice.wording import listed
from npuscope.columns.arrays import Ints, text
from npuscope.columns.groups import group_by
from npuscope.columns.joins import spread
from npuscope.columns.sorting import first_of_group, sort_order
from npuscope.storage.profile import Profile

_LETTERS = {
    "p": "Pows|Square",
    "e": "ReduceMeanD?",
    "a": "Adds?",
    "r": "Rsqrt",
    "m": "Mul",
    "n": "Neg",
    "c": "ConcatD",
    "w": "Swish",
    "M": r"MatMul(V\d)?",
    "B": r"BatchMatMul(V\d)?",
    "s": r"Softmax(V\d)?",
}
"""Each kernel becomes one letter, or `x`, so that a regular expression can find the sequences. Capitals are matmuls."""
_SEQUENCES = {
    "npu_rms_norm": "pearm",
    "npu_rotary_mul": "n[a-z]{0,2}?cma",
    "npu_swiglu": "wM?m",
    "npu_fusion_attention": "B[a-z]{0,4}?s[a-z]{0,4}B",
}
_PATTERN = re.compile("|".join(f"({sequence})" for sequence in _SEQUENCES.values()).encode())


def _sequences(profile: Profile, kernels: Ints) -> tuple[Ints, Ints, Ints]:
    """The kernels that a fused operator would replace, each one's sequence, and that sequence's kind."""
    letters = np.full(len(profile.tables["tasks"]), ord("x"), np.uint8)
    for letter, types in _LETTERS.items():
        letters[of_type(profile, types)] = ord(letter)
    streams = [profile.numbers("tasks", name)[kernels] for name in ("run", "device_id", "stream_id")]
    order = sort_order(*streams)
    breaks = np.flatnonzero(first_of_group(*(column[order] for column in streams)))
    rows, line = np.insert(kernels[order], breaks, -1), np.insert(letters[kernels[order]], breaks, ord("|"))
    found = [(*match.span(), match.lastindex) for match in _PATTERN.finditer(line.tobytes())]
    firsts, stops, kinds = np.array(found, np.int64).reshape(-1, 3).T
    sequence, places = spread(stops - firsts)
    places += firsts[sequence]
    is_replaced = line[places] != ord("M")
    return rows[places[is_replaced]], sequence[is_replaced], kinds[sequence[is_replaced]] - 1


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge = kernel_judge(profile)
    rows, sequence, kinds = _sequences(profile, judge.devices.kernels)
    costs = kernel_costs(
        profile, rows, detail=lambda _: "the kernels that it would replace", names=text(kinds, list(_SEQUENCES))
    )
    if found := judge.weigh(costs):
        same = group_by(sequence)
        removed = np.delete(rows, same.rows_holding(costs.ns, same.maxima(costs.ns)))
        counts = np.bincount(kinds[same.first_rows()], minlength=len(_SEQUENCES)).tolist()
        figures = {name: count for name, count in zip(_SEQUENCES, counts, strict=True) if count}
        yield found.finding(
            f"Sequences of kernels that one fused operator could replace take {found.amount}.",
            lambda change: change.scale_tasks(removed, 0),
            f"Call {listed([f'`torch_npu.{name}`' for name in figures])} in their place.",
            figures,
        )


RULE = Rule(
    code="unfused-ops",
    topic="kernels",
    title="Separate operators could be one fused operator",
    trigger="These sequences of kernels on one stream take 3% of kernel time: RMS norm (Pows or Square, ReduceMean, "
    "Add, Rsqrt, Mul), rotary embedding (Neg, ConcatD, Mul, Add), SwiGLU (Swish, Mul) and attention "
    "(BatchMatMul, Softmax, BatchMatMul). A few other kernels may lie between them.",
    saving="Only the longest kernel of each sequence stays.",
    remedy="Call `npu_rms_norm`, `npu_rotary_mul`, `npu_swiglu` or `npu_fusion_attention` of `torch_npu`.",
    fired_on_real_files=False,
    inspect=_inspect,
)
