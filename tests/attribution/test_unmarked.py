"""Steps from markers and from repetition."""

import numpy as np
import pytest

from npuscope.demo import serving
from npuscope.demo.capture.work import Kernel
from npuscope.demo.capture.write import write_capture
from npuscope.importer.markers import phase_of
from npuscope.importer.repetition import repeating_steps
from tests.attribution.traces import Trace
from tests.client import API, profile_of
from tests.parts import part_of, task

LAYER = list(range(10, 22))
DECODE = [1, 2, *LAYER * 10, 3, 4]
PREFILL = [1, 2, *range(30, 36), *[*LAYER[:6], *range(40, 50)] * 10, 3, 4]


def cut(*steps, skipped=0):
    idle = np.concatenate([[9, *[1] * (len(step) - 1)] for step in steps])
    found = repeating_steps(np.concatenate(steps)[skipped:], idle[skipped:])
    return found and (found.firsts.tolist(), found.is_regular.tolist())


def test_repetition():
    assert cut(*[[1, 2, 3]] * 4) == ([0, 3, 6, 9], [True] * 4)
    assert cut(*[DECODE] * 3)[0] == [0, 124, 248]
    assert cut(*[DECODE] * 6, skipped=50)[0] == [74, 198, 322, 446, 570]
    steps = [PREFILL, *[DECODE] * 8] * 4
    assert cut(*steps) == (np.cumsum([0, *map(len, steps[:-1])]).tolist(), [step is DECODE for step in steps])


@pytest.mark.parametrize("steps", [[DECODE], [DECODE] * 2, [list(range(500))], [[1, 1]]])
def test_layers_and_work_that_does_not_repeat_are_declined(steps):
    assert cut(*steps) is None


@pytest.mark.parametrize("seed", range(10))
def test_steps_whose_streams_swap_kernels_are_cut_where_the_device_idles(seed):
    random, steps = np.random.default_rng(seed), []
    for _ in range(7):
        step, place = list(DECODE), random.integers(2, 100)
        step[place : place + 2] = step[place + 1], step[place]
        steps.append(step)
    skipped = int(random.integers(20, 100))
    assert cut(*steps, skipped=skipped)[0] == [124 * step - skipped for step in range(1, 7)]


def test_ranks_that_communicate_get_steps_only_if_they_are_cut_alike():
    def steps_of(*copies):
        work = [("a", "compute"), ("b", "compute"), ("hcom_allReduce__1", "communication")]
        ranks = [
            part_of([task(10 * at, 5, *one) for at, one in enumerate(work * count)], rank=rank)
            for rank, count in enumerate(copies)
        ]
        return profile_of(*ranks).tables["periods"]["step"].to_pylist()

    assert steps_of(3, 3) == [1, 2, 3] * 2
    assert steps_of(3, 4) == [None, None]


def test_phases():
    names = ["execute_9_context_2(sq4)_generation_7(sq7)", "step[EXTEND bs=15 toks=15360]", "step[DECODE bs=32]"]
    assert [*map(phase_of, names), phase_of("prepare input")] == ["mixed", "prefill", "decode", None]


def test_a_marker_overrides_the_captures_own_steps(client):
    trace = Trace()
    trace.host("ProfilerStep#5", 0, 400, "user_annotation")
    for batch in range(3):
        trace.host(f"batch {batch}", 10 + 100 * batch, 20, "user_annotation")
        trace.host("batch inner", 12 + 100 * batch, 10, "user_annotation")
        trace.launch(f"kernel {batch}", 50 + 100 * batch)
    profile = trace.upload(client)
    assert [(step["step"], step["found_by"]) for step in profile.items("/steps")] == [(5, "capture")]
    found = [(one["step"], one["found_by"], one["period_ns"]) for one in profile.items("/steps", marker="batch")]
    assert found == [(1, "marker", 58_000), (2, "marker", 100_000), (3, "marker", 52_000)]
    assert "No host slice" in client.get(f"{profile.url}/steps?marker=kernel").json()["detail"]


def test_the_serving_demo_keeps_prefill_and_decode_apart(client, tmp_path):
    profile = client.upload(serving.write_serving_demo(tmp_path))
    steps, (decode, prefill) = profile.items("/steps"), profile.items("/step-times")
    assert (len(steps), prefill["count"], decode["longest_step"]) == (serving.STEPS, 29, serving.STALLED_STEP)
    periods = sorted(step["period_ns"] for step in steps if step["phase"] == "decode")
    assert [decode[f"p{level}_ns"] for level in (50, 90, 99)] == [periods[584], periods[1052], periods[1158]]
    buckets = profile.get("/step-curve", width=7, phase="decode")["buckets"]
    assert (len(buckets), max(bucket["max_ns"] for bucket in buckets)) == (7, periods[-1])

    # The first range has a far larger share of prefills, which must not pass for a change.
    sides = {"base": profile.id, "candidate": profile.id, "base_steps": "2-81", "candidate_steps": "41-43"}
    comparison = client.get(f"{API}/compare", params=sides | {"fail_over": 10}).json()
    assert (comparison["phase"], comparison["regressed"]) == ("decode", False)
    assert "Step time, prefill" in [total["name"] for total in comparison["totals"]]
    assert "Only decode steps are compared in full" in " ".join(comparison["notes"])

    write_capture(tmp_path / "no-phases", [Kernel("up", "MatMul")], 3)
    sides = {"base": client.upload(tmp_path / "no-phases").id, "candidate": profile.id}
    notes = " ".join(client.get(f"{API}/compare", params=sides).json()["notes"])
    assert "The candidate has decode and prefill steps, but the other side names no phase" in notes
    assert "compared in full" not in notes
