from collections.abc import Iterator

from npuscope.advice.kernels import LONG_NS, kernel_costs, kernels_where
from npuscope.advice.measuring import kernel_judge
from npuscope.advice.needs import LEVEL_1, Need, kernels_have
from npuscope.advice.rule import Finding, Rule
from npuscope.columns.arrays import matches
from npuscope.storage.profile import Profile

_CORE_COLUMNS = "task_type", "runtime_type"
_CORES = Need("The kernels' cores were not recorded", LEVEL_1, kernels_have(*_CORE_COLUMNS))


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge = kernel_judge(profile, _CORES)
    by_core, by_launch = (matches(profile.tables["tasks"][name], "^(KERNEL_)?AI_?CPU$") for name in _CORE_COLUMNS)
    rows = kernels_where(profile, by_core | by_launch, LONG_NS)
    if found := judge.weigh(kernel_costs(profile, rows), least_share=0):
        yield found.finding(
            f"Kernels that run on the AI CPU, and not on an AI Core, take {found.amount}.",
            lambda change: change.scale_tasks(rows, 0),
        )


RULE = Rule(
    code="aicpu",
    topic="kernels",
    title="Operators fall back to the AI CPU",
    trigger="Any kernel of 20 µs or more runs on the AI CPU, unless it only drives a collective.",
    saving="Those kernels take no time.",
    remedy="Use a data type that the AI Core runs, such as float32 in place of float64, or an equivalent operator, "
    "such as a mask in place of indexing.",
    fired_on_real_files=True,
    inspect=_inspect,
)
