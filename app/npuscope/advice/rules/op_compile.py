from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from npuscope.advice.cases import Costs
from npuscope.advice.devices import is_gpu_trace
from npuscope.advice.host import calls_around, idle_under, named, slices_named, slices_of
from npuscope.advice.kernels import kernels_where
from npuscope.advice.measuring import host_judge
from npuscope.advice.needs import LINKS, RUNTIME_CALLS
from npuscope.advice.rule import Finding, Rule
from npuscope.advice.wording import duration
from npuscope.columns.arrays import first_known, take
from npuscope.columns.joins import find, lookup
from npuscope.services.operators import labels
from npuscope.step_time.causes import Cause
from npuscope.storage.profile import Profile

_ON_A_GPU = "Profile after the warm-up steps. If it goes on, look for shapes that change: `TORCH_LOGS=recompiles`."


def _by_operator(profile: Profile, costs: Costs) -> Costs:
    """Each call is named after the last kernel that it launched, which also gives it a module and a line."""
    launches = profile.numbers("tasks", "launch")
    kernels = kernels_where(profile, launches >= 0)
    calls = calls_around(profile, costs.costly_slices(), launches[kernels])
    tasks = lookup(kernels, find([calls], [costs.slice]))
    return replace(costs, task=tasks, name=first_known(take(labels(profile, "type"), tasks), costs.name))


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge, calls = host_judge(profile, LINKS, RUNTIME_CALLS), slices_of(profile, Cause.COMPILE)
    costs = _by_operator(profile, idle_under(profile, calls))
    if not (found := judge.weigh(costs)):
        return
    durations, slow = profile.numbers("slices", "duration_ns"), costs.costly_slices()
    prebuilt = durations[slices_named(profile, "^AscendCL@aclnn")]
    factors = np.minimum((np.median(prebuilt) if len(prebuilt) else 0) / np.maximum(durations[slow], 1), 1)
    message, figures = f"The device is idle while the host compiles or loads operators, for {found.amount}.", {}
    if named(profile, slow, "aclopCompile").any():
        inner = idle_under(profile, calls[named(profile, calls, "^(AscendCL@)?opCompile")])
        figures["compiling_ns"] = found.per_step(inner.device, inner.ns)
        message = (
            f"The device waits for operators that take the compile path for {found.amount}. They run through "
            f"`aclopCompileAndExecute`, and the compiling itself is {duration(figures['compiling_ns'])} of that."
        )
    remedy = _ON_A_GPU if is_gpu_trace(profile) else None
    yield found.finding(message, lambda change: change.scale_slices(slow, factors), remedy, figures)


RULE = Rule(
    code="op-compile",
    topic="host",
    title="Operators take the slow compile path",
    trigger="The device is idle under `aclopCompileAndExecute`, or other calls that compile or load operators, for 3% "
    "of the step. That path is slow even when its cache has the operator, so the time in `opCompile` is "
    "given apart.",
    saving="Each of those calls takes as long as the median `aclnn` call.",
    remedy="Call `torch_npu.npu.set_compile_mode(jit_compile=False)` and set "
    "`torch_npu.npu.config.allow_internal_format = False`. Profile after the warm-up steps.",
    fired_on_real_files=True,
    inspect=_inspect,
)
