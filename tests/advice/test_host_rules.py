"""Each fault is planted where it delays the step and where the device's work hides it."""

import random

import numpy as np
import pytest

from npuscope.advice.devices import devices_of
from npuscope.advice.registry import run_rules
from npuscope.services.diagnosis import get_diagnosis
from tests.advice.program import CANN, GC, MS, US, Program, layers
from tests.client import profile_of
from tests.parts import EPOCH, part_of, task


def copy(program):
    with program.inside("aten::copy_"):
        program.spend("AscendCL@aclrtMemcpy", 4 * MS, CANN)


FAULTS = {
    "data-loader": lambda program: program.spend("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 4 * MS),
    "python-gc": lambda program: program.spend("GC", 4 * MS, GC),
    "op-compile": lambda program: program.spend("AscendCL@aclopCompileAndExecute", 4 * MS, CANN),
    "allocator-calls": lambda program: program.spend("AscendCL@aclrtMalloc", 4 * MS, CANN),
    "host-bound": lambda program: program.spend("preprocess", 4 * MS),
    "blocking-copy": copy,
}


def profiled(*bodies, **fields):
    return profile_of(*(Program(rank).run(body).part(**fields) for rank, body in enumerate(bodies)))


def fired(profile):
    return {code: result.findings[0] for code, result in run_rules(profile).items() if result.findings}


def test_a_sound_program_gets_no_advice():
    diagnosis = get_diagnosis(profiled(layers))
    assert diagnosis["advice"] == []
    assert "computing, and no rule that could run found a fix" in diagnosis["headline"]


@pytest.mark.parametrize("code", FAULTS)
def test_a_stall_comes_first_and_saves_what_it_cost(code):
    diagnosis = get_diagnosis(profiled(lambda program: (FAULTS[code](program), layers(program))))
    first, *others = diagnosis["advice"]
    assert (first["code"], first["saving_basis"]) == (code, "replay")
    assert first["saving_ns"] == pytest.approx(4 * MS, rel=0.01)
    assert first["share"] == pytest.approx(4 / 14, rel=0.01)
    assert first["evidence"]["count"] == 2
    # Without the wait at the step's end, the device's work would hide the stall too.
    assert {other["code"] for other in others if not other["is_minor"]} <= {"sync-stall"}
    assert diagnosis["headline"].startswith(first["message"].partition(". ")[0].rstrip("."))


@pytest.mark.parametrize("code", sorted(FAULTS.keys() - {"blocking-copy"}))
def test_a_slow_call_behind_a_busy_device_is_not_reported(code):
    assert fired(profiled(lambda program: (layers(program), FAULTS[code](program), layers(program)))) == {}


def reading_values(every, pause):
    def body(program):
        for layer in range(24):
            program.launch()
            if layer % every == 0:
                with program.inside(
                    "aten::_local_scalar_dense", line="torch/_tensor.py(5): item;\r\ntrain.py(31): log"
                ):
                    program.synchronise()
            program.now += pause

    return body


def test_reading_a_value_is_blamed_on_its_line():
    found = fired(profiled(reading_values(3, 300 * US)))
    assert "launch-blocking" not in found
    assert found["sync-stall"].saving_ns == pytest.approx(8 * 300 * US, rel=0.05)
    case = found["sync-stall"].evidence.cases[0]
    assert (case.name, case.source, case.count) == ("aten::_local_scalar_dense", "train.py(31): log", 16)


def test_waiting_after_every_launch_replaces_the_sync_stall():
    found = fired(profiled(reading_values(1, 100 * US)))
    assert "sync-stall" not in found
    assert found["launch-blocking"].saving_ns == pytest.approx(24 * 100 * US, rel=0.1)


def test_settings_are_reported_with_no_host_side():
    settings = {"ASCEND_LAUNCH_BLOCKING": "1", "ASCEND_GLOBAL_LOG_LEVEL": "1"}
    profile = profile_of(part_of([task(0, 100)], rank=3, environment=settings))
    found = fired(profile)
    assert get_diagnosis(profile)["headline"].endswith("was found, but what fixing it would save is unknown.")
    assert {code: (one.saving_ns, one.evidence.ranks) for code, one in found.items()} == {
        "launch-blocking": (None, [3]),
        "debug-logging": (None, [3]),
    }


def test_tiny_kernels_with_no_host_side_give_an_upper_bound():
    found = fired(profile_of(part_of([task(at * 50 * US, 10 * US, stream_id=1) for at in range(11)])))["tiny-kernels"]
    assert (found.saving_ns, found.saving_basis) == (400 * US, "upper_bound")


def test_one_finding_names_the_ranks_that_have_the_fault():
    def slow(program):
        FAULTS["data-loader"](program)
        layers(program)

    found = fired(profiled(layers, slow, slow))["data-loader"]
    assert "on ranks 1 and 2" in found.message
    assert [device.fires for device in found.evidence.devices] == [False, True, True]
    assert found.evidence.measured_ns == pytest.approx(4 * MS, rel=0.01)


def test_a_rule_does_not_pass_if_a_rank_lacks_its_inputs():
    result = run_rules(profile_of(Program().run(layers).part(), part_of([task(0, 100)], rank=1)))["data-loader"]
    assert (result.outcome, result.reason) == ("not_run", "No kernel is linked to a call on the host on rank 1.")
    assert "trace" in result.switch


@pytest.mark.parametrize("seed", range(20))
def test_idle_time_against_brute_force(seed):
    rng = random.Random(seed)
    tasks = [task(0, 1, step=0, device_id=0)] + [
        task(100 * step + rng.randrange(90), rng.randrange(1, 25), step=step, device_id=device, stream_id=number)
        for device in range(2)
        for step in (0, 1, 3)
        for number in range(rng.randrange(1, 6))
    ]
    profile = profile_of(part_of(tasks))
    for device in range(2):
        idle = {
            at
            for period in profile.tables["periods"].to_pylist()
            for at in range(period["start_ns"], period["end_ns"])
            if period["device_id"] == device
        }
        for one in tasks:
            start = one["start_ns"] - EPOCH
            idle -= set(range(start, start + one["duration_ns"]) if one["device_id"] == device else ())
        starts, ends = np.sort(np.array([[rng.randrange(450) for _ in range(30)] for _ in range(2)]), axis=0)
        found = devices_of(profile).idle_within(np.full(30, device), starts, ends)
        assert found.tolist() == [len(idle & set(range(*window))) for window in zip(starts, ends, strict=True)]
