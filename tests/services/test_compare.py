"""What the gate trips on, and what it lets pass."""

import pytest

from npuscope.errors import BadInput
from npuscope.services.compare import CompareOptions, compare
from tests.client import profile_of
from tests.parts import EPOCH, host_slice, part_of, pool_of, task

WORK = [("MatMul", 8000), ("Add", 1000), ("Cast", 10)]


def run(work=WORK, repeats=3, marked=True, idle=0, peak=1000):
    tasks, at = [], 0
    for step in range(repeats):
        for name, duration in work:
            tasks.append(task(at, duration, name, op_type=name, step=step if marked else None))
            at += duration + idle
    return profile_of(part_of(tasks, pools=[pool_of("allocator", [{"size_bytes": peak, "start": EPOCH}])]))


@pytest.mark.parametrize(
    ("base", "candidate", "culprits"),
    [
        ({}, {"repeats": 7}, []),
        ({"marked": False}, {"marked": False, "repeats": 7}, []),
        ({}, {"marked": False, "repeats": 7}, []),
        ({}, {"work": [*WORK[:2], ("Cast", 30)]}, []),
        ({}, {"work": [("Fused", 8500)]}, []),
        ({"marked": False}, {"marked": False, "idle": 5000}, ["Span"]),
        ({}, {"work": [WORK[0], ("Add", 1500), WORK[2]], "repeats": 1}, ["Add"]),
        ({}, {"work": [("Fused", 12000)]}, ["Kernel time", "Step time"]),
        ({"marked": False}, {"marked": False, "work": [*WORK, WORK[0]]}, ["Kernel time", "Span"]),
        (
            {"marked": False},
            {"marked": False, "repeats": 1, "work": [("MatMul", 9500), *WORK[1:]]},
            ["Kernel time", "Span", "MatMul"],
        ),
        ({}, {"idle": 5000}, ["Step time"]),
        ({}, {"peak": 1100}, []),
        ({}, {"peak": 1101}, ["pool peak"]),
    ],
)
def test_the_gate(base, candidate, culprits):
    summary = compare(run(**base), run(**candidate), CompareOptions(fail_over=10)).summary
    assert [change["name"] for change in summary["regressions"]] == culprits
    assert summary["regressed"] == bool(culprits)


def test_a_side_without_kernels_is_never_a_pass():
    with pytest.raises(BadInput, match="candidate has no kernels"):
        compare(run(), profile_of(part_of(slices=[host_slice(0, 5)])), CompareOptions())
