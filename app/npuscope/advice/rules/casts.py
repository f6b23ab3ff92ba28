from collections.abc import Iterator

from npuscope.advice.kernels import CAST_TYPES, kernel_costs, kernels_where, of_type
from npuscope.advice.measuring import kernel_judge
from npuscope.advice.rule import Finding, Rule
from npuscope.storage.profile import Profile


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge, rows = kernel_judge(profile), kernels_where(profile, of_type(profile, CAST_TYPES))
    if found := judge.weigh(kernel_costs(profile, rows)):
        yield found.finding(
            f"Casts between data types take {found.amount}.", lambda change: change.scale_tasks(rows, 0)
        )


RULE = Rule(
    code="casts",
    topic="kernels",
    title="Casts take a large share",
    trigger="Kernels of the type Cast take 3% of kernel time.",
    saving="Those kernels take no time.",
    remedy="Keep the tensor in one data type from one cast to the next, and cast constants once.",
    fired_on_real_files=True,
    inspect=_inspect,
)
