from collections.abc import Iterator

from npuscope.advice.kernels import LAYOUT_TYPES, kernel_costs, kernels_where, of_type
from npuscope.advice.measuring import kernel_judge
from npuscope.advice.rule import Finding, Rule
from npuscope.storage.profile import Profile

_FOR_TRANSDATA = "For TransData in PyTorch, set `torch_npu.npu.config.allow_internal_format = False` and measure again."
_FOR_TRANSPOSE = "For Transpose, keep tensors in the order that the next operator reads."


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge, rows = kernel_judge(profile), kernels_where(profile, of_type(profile, LAYOUT_TYPES))
    if found := judge.weigh(kernel_costs(profile, rows)):
        is_transdata = of_type(profile, "TransData")[rows]
        remedies = {_FOR_TRANSDATA: is_transdata.any(), _FOR_TRANSPOSE: not is_transdata.all()}
        yield found.finding(
            f"Kernels that only change a tensor's layout take {found.amount}.",
            lambda change: change.scale_tasks(rows, 0),
            " ".join(remedy for remedy, applies in remedies.items() if applies),
        )


RULE = Rule(
    code="layout-conversion",
    topic="kernels",
    title="Tensors are converted between layouts",
    trigger="Kernels of the types TransData and Transpose take 3% of kernel time.",
    saving="Those kernels take no time.",
    remedy=f"{_FOR_TRANSDATA} {_FOR_TRANSPOSE}",
    fired_on_real_files=True,
    inspect=_inspect,
)
