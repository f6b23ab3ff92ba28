"""Times and PMU values that cannot be true are reported, and stay out of the totals."""

import pytest

from npuscope.services.operators import OperatorFilter, list_operators
from npuscope.services.steps import StepFilter, list_steps
from tests.client import profile_of
from tests.parts import EPOCH, part_of, task


def codes(profile):
    return {note.code: note for note in profile.manifest.report.notes.values()}


def only_step(profile):
    (step,) = list_steps(profile, StepFilter()).table.to_pylist()
    return step


@pytest.mark.parametrize("missing", [-EPOCH, -5 * 3600 * 10**9], ids=["zero", "a trace's base time"])
def test_tasks_with_no_time_are_set_aside(missing):
    tasks = [task(start, duration, listed_as="kernel") for start, duration in [(missing, 0), (0, 40), (100, 50)]]
    profile = profile_of(part_of(tasks))
    assert (only_step(profile)["free_ns"], codes(profile)["zero-times"].count) == (60, 1)


def test_an_instant_kernel_at_the_start_is_kept():
    profile = profile_of(part_of([task(0, 0, listed_as="kernel"), task(10**9, 5, listed_as="kernel")]))
    assert (len(profile.tables["tasks"]), codes(profile)) == (2, {})


def test_a_kernel_cannot_outlast_its_stream():
    tasks = [task(0, 10**9, "stuck", stream_id=1), task(100, 50, stream_id=1), task(200, 50, stream_id=1)]
    profile = profile_of(part_of(tasks))
    assert "stuck" in codes(profile)["overlong-kernel"].message
    assert only_step(profile)["computing_ns"] == 200


def test_a_long_kernel_on_another_stream_is_possible():
    profile = profile_of(part_of([task(0, 10**9, stream_id=2), task(100, 50, stream_id=1)]))
    assert (only_step(profile)["computing_ns"], codes(profile)) == (10**9, {})


def test_impossible_pmu_values_do_not_enter_a_ratio():
    tasks = [
        task(start, 20_000, "mm", **{"pmu:aicore_time(us)": core_us, "pmu:aic_mac_ratio": ratio})
        for start, core_us, ratio in [(0, 9000.0, 0.001), (50_000, 18.0, 0.6)]
    ]
    profile = profile_of(part_of(tasks))
    assert list_operators(profile, OperatorFilter()).table["pipe_ratio"].to_pylist() == [0.6]
    assert codes(profile)["impossible-pmu"].count == 1
