from collections.abc import Iterator

import numpy as np

from npuscope.advice.devices import Devices
from npuscope.advice.kernels import LONG_NS, kernel_costs, kernels_where, stated
from npuscope.advice.measuring import kernel_judge
from npuscope.advice.needs import LEVEL_1, Need, kernels_have
from npuscope.advice.rule import Finding, Rule
from npuscope.columns.arrays import Ints, Mask, equals
from npuscope.columns.groups import Groups
from npuscope.storage.profile import Profile

_USUAL_CORE_COUNTS = 20, 24


def _on_cube(profile: Profile) -> Mask:
    return equals(profile.tables["tasks"]["task_type"], "AI_CORE") & (profile.numbers("tasks", "block_num") > 0)


def _cores(profile: Profile, devices: Devices) -> Ints:
    """0 for unknown. Where the capture does not say, the largest kernels show it."""
    rows = kernels_where(profile, _on_cube(profile))
    most = Groups(devices.of_task[rows], devices.run).maxima(profile.numbers("tasks", "block_num")[rows])
    known = stated(profile, "cube_cores")
    return np.where(known > 0, known, np.where(np.isin(most, _USUAL_CORE_COUNTS), most, 0))


_BLOCKS = Need("The kernels' block counts were not recorded", LEVEL_1, kernels_have("block_num"))
_CORES = Need(
    "The number of cube cores is unknown",
    "Upload the `PROF_*` folder too. Its `info.json` states the number.",
    lambda profile, devices: (_cores(profile, devices) > 0) | ~devices.having(_on_cube(profile)),
)


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge, blocks = kernel_judge(profile, _BLOCKS, _CORES), profile.numbers("tasks", "block_num")
    rows = kernels_where(profile, _on_cube(profile), LONG_NS)
    of_device, device_of = np.maximum(_cores(profile, judge.devices), 1), judge.devices.of_task
    cores = of_device[device_of[rows]]
    used = blocks[rows] / (cores * -(-blocks[rows] // cores))
    costs = kernel_costs(
        profile, rows, 1 - used, lambda task: f"{blocks[task]} blocks on {of_device[device_of[task]]} cores"
    )
    if found := judge.weigh(costs):
        yield found.finding(
            f"Kernels whose blocks do not fill all the cube cores waste {found.amount}.",
            lambda change: change.scale_tasks(rows, used),
        )


RULE = Rule(
    code="idle-cores",
    topic="kernels",
    title="Kernels leave cores idle",
    trigger="A cube kernel of B blocks on N cores uses B / (N × ceil(B / N)) of them. Over the kernels of 20 µs or "
    "more, the unused part is 3% of kernel time.",
    saving="That part is removed.",
    remedy="Choose sizes that split evenly over the cores. In your own kernel, launch a multiple of the core count.",
    fired_on_real_files=True,
    inspect=_inspect,
)
