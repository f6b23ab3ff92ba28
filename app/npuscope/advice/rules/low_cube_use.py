from collections.abc import Iterator

from npuscope.advice.devices import Devices
from npuscope.advice.kernels import CUBE_TYPES, LONG_NS, kernel_costs, kernels_where, of_type, shapes_of
from npuscope.advice.measuring import kernel_judge
from npuscope.advice.needs import PIPES, SHAPES, Need, kernels_have
from npuscope.advice.rule import Finding, Rule
from npuscope.advice.wording import percent
from npuscope.columns.arrays import Mask
from npuscope.storage.profile import Profile

LOW_USE, REACHABLE_USE = 0.6, 0.75
MEMORY_BYTES_PER_SECOND = 1.6e12


def _has_peak(profile: Profile, devices: Devices) -> Mask:
    return kernels_have("utilisation")(profile, devices) | ~devices.having(of_type(profile, CUBE_TYPES))


_PEAK = Need("The chip's peak rate is unknown", f"It is known only for the Ascend 910B family. {PIPES}", _has_peak)


def _inspect(profile: Profile) -> Iterator[Finding]:
    judge = kernel_judge(profile, SHAPES, _PEAK)
    use, flops, sizes, peaks = (
        profile.numbers("tasks", name) for name in ("utilisation", "flops", "tensor_bytes", "peak_flops_per_second")
    )
    rows = kernels_where(profile, of_type(profile, CUBE_TYPES) & (use >= 0) & (use < LOW_USE) & (sizes > 0), LONG_NS)
    rows = rows[flops[rows] / sizes[rows] > peaks[rows] / MEMORY_BYTES_PER_SECOND]

    def detail(task: int) -> str:
        pipe = profile.tables["tasks"]["limiting_pipe"][task].as_py()
        facts = f"{percent(use[task])} of the peak", pipe and f"limited by {pipe}", shapes_of(profile, task)
        return "; ".join(filter(None, facts))

    if found := judge.weigh(kernel_costs(profile, rows, detail=detail)):
        yield found.finding(
            f"Matmuls and convolutions that reach under {LOW_USE:.0%} of the chip's peak take {found.amount}.",
            lambda change: change.scale_tasks(rows, use[rows] / REACHABLE_USE),
        )


RULE = Rule(
    code="low-cube-use",
    topic="kernels",
    title="The cube is far below its peak",
    trigger="Matmuls and convolutions of 20 µs or more with a utilisation under 0.6 take 3% of kernel time. Those "
    "that memory would limit, at an assumed 1.6 TB/s, do not count.",
    saving="Those kernels reach a utilisation of 0.75.",
    remedy="Use a larger batch, or merge matmuls that share an input. Each case names the pipe that limits it.",
    fired_on_real_files=True,
    inspect=_inspect,
)
