from collections.abc import Iterator

from npuscope.advice.kernels import CUBE_TYPES, kernel_costs, kernels_where, of_type
from npuscope.advice.measuring import kernel_judge
from npuscope.advice.needs import SHAPES
from npuscope.advice.rule import Finding, Rule
from npuscope.columns.arrays import matches
from npuscope.storage.profile import Profile


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge = kernel_judge(profile, SHAPES)
    # The operands are among the first two inputs. A later one can be a float32 bias or scale of a narrower matmul.
    is_float32 = matches(profile.tables["tasks"]["input_data_types"], "^([^;]*;)?(DT_)?FLOAT(32)?(;|$)")
    rows = kernels_where(profile, of_type(profile, CUBE_TYPES) & is_float32)
    if found := judge.weigh(kernel_costs(profile, rows)):
        yield found.finding(
            f"Matmuls and convolutions in float32 take {found.amount}.", lambda change: change.scale_tasks(rows, 0.5)
        )


RULE = Rule(
    code="fp32-cube",
    topic="kernels",
    title="Matmuls and convolutions run in float32",
    trigger="Matmuls and convolutions with float32 operands take 3% of kernel time.",
    saving="Those kernels take half the time.",
    remedy="Use autocast with bfloat16, or set `torch.npu.matmul.allow_hf32 = True`. Both change the numerics.",
    fired_on_real_files=True,
    inspect=_inspect,
)
