from collections.abc import Iterator

from npuscope.advice.kernels import COPY_TYPES, kernel_costs, kernels_where, of_type
from npuscope.advice.measuring import kernel_judge
from npuscope.advice.rule import Finding, Rule
from npuscope.storage.profile import Profile


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge, rows = kernel_judge(profile), kernels_where(profile, of_type(profile, COPY_TYPES))
    if found := judge.weigh(kernel_costs(profile, rows)):
        yield found.finding(
            f"Kernels that only copy, slice or join tensors take {found.amount}.",
            lambda change: change.scale_tasks(rows, 0),
        )


RULE = Rule(
    code="device-copies",
    topic="kernels",
    title="Tensors are copied on the device",
    trigger="Kernels of the types TensorMove, Slice, StridedSlice, AsStrided, ViewCopy and ConcatD take 3% of kernel "
    "time.",
    saving="Those kernels take no time.",
    remedy="Remove `clone`, `contiguous` and `cat` of strided views, or write into a buffer that is allocated once.",
    fired_on_real_files=True,
    inspect=_inspect,
)
