"""Simulated jobs with and without a fault. The simulator shares no code with the graph, and knows no edges or lags."""

from collections import Counter
from dataclasses import replace

import pytest

from npuscope.services.account import AccountFilter, list_account
from npuscope.services.critical_path import PathFilter, list_critical_path
from npuscope.services.what_if import WhatIfQuery, get_what_if
from tests.step_time.planted import CAPTURES, FAULTS, IN_LOCKSTEP, Capture, in_each_capture, recorded
from tests.step_time.real import decoded, rows
from tests.synthetic.training_exports import write_exports
from tests.synthetic.training_job import COMPUTE, QUEUE_PLACES, STREAM_PLACES, US, Fault, Job, simulate, true_period


def by_cause(selection):
    totals = Counter()
    for row in rows(selection):
        totals[row["cause"]] += row["duration_ns"]
    return totals


@in_each_capture
def test_the_planted_cause_grows_most_and_undoing_it_gives_the_clean_step(planted, capture):
    (clean, clean_ns), (faulty, faulty_ns) = (recorded(planted.delays, capture, one) for one in (None, planted.fault))
    assert faulty_ns > 1.1 * clean_ns
    before, after = (by_cause(list_account(profile, AccountFilter(rank=0))) for profile in (clean, faulty))
    assert (after - before).most_common(1)[0][0] == planted.cause
    answer = get_what_if(faulty, WhatIfQuery(**planted.undo))
    print(f"{answer['predicted_ns'] / clean_ns - 1:+.2%}")
    assert answer["recorded_ns"] == pytest.approx(faulty_ns, rel=0.005)
    assert answer["predicted_ns"] == pytest.approx(clean_ns, rel=0.05 if planted.changes_sides else 0.02)


@in_each_capture
def test_a_fault_that_other_work_hides_saves_nothing(planted, capture):
    (_, clean_ns), (faulty, faulty_ns) = (recorded(planted.hides, capture, one) for one in (None, planted.fault))
    assert faulty_ns < 1.01 * clean_ns
    answer = get_what_if(faulty, WhatIfQuery(**planted.undo))
    print(f"{answer['saving_ns'] / faulty_ns:.2%}")
    assert answer["selected"] > 0
    assert abs(answer["saving_ns"]) < 0.01 * faulty_ns


def test_the_path_follows_the_late_rank_on_the_clock_of_the_rank_that_waits():
    profile, _ = recorded(IN_LOCKSTEP, CAPTURES["all ranks"], FAULTS["late rank"].fault)
    path = rows(list_critical_path(profile, PathFilter(rank=0, step=2)))
    (period,) = (one for one in profile.tables["periods"].to_pylist() if (one["run"], one["step"]) == (0, 2))
    assert [row["start_ns"] for row in path] == [
        period["start_ns"],
        *(one["start_ns"] + one["duration_ns"] for one in path[:-1]),
    ]
    on_late_rank = sum(row["duration_ns"] for row in path if row["rank"] == 1 and row["cause"] == "compute")
    assert on_late_rank > 0.9 * (period["end_ns"] - period["start_ns"])


def test_a_late_rank_that_is_not_captured_shows_as_a_wait():
    capture = Capture(1, (0, 2), 4)
    (_, clean_ns), (faulty, _) = (recorded(IN_LOCKSTEP, capture, one) for one in (None, FAULTS["late rank"].fault))
    assert by_cause(list_critical_path(faulty, PathFilter(rank=0))).keys() >= {"peer-wait", "compute"}
    without_wait = get_what_if(faulty, WhatIfQuery(cause="peer-wait", factor=0))
    assert without_wait["predicted_ns"] == pytest.approx(clean_ns, rel=0.02)
    faster_kernels = get_what_if(faulty, WhatIfQuery(name="MatMul", factor=0.5))
    assert faster_kernels["saving_ns"] < 0.01 * clean_ns


@pytest.mark.parametrize(
    ("fault", "undo", "launch_ns", "fills_stream"),
    [
        (Fault(conversion=200), {"op_type": "TransData", "factor": 1 / 200}, 30 * US, True),
        (Fault(), {"name": "Dequeue@", "factor": 1 / 10}, 300 * US, False),
    ],
    ids=["slow device", "slow queue thread"],
)
def test_time_spent_waiting_at_a_full_queue_is_not_host_work(tmp_path, fault, undo, launch_ns, fills_stream):
    job = Job(ranks=1, steps=3, layers=300, kernel_ns=50 * US, operator_ns=8 * US, launch_ns=30 * US)
    (faulty,) = simulate(replace(job, fault=fault, launch_ns=launch_ns))
    assert faulty.queue.most_items == QUEUE_PLACES
    assert (faulty.streams[COMPUTE].most_items == STREAM_PLACES) == fills_stream
    answer = get_what_if(decoded(write_exports(tmp_path, [faulty], 1)), WhatIfQuery(**undo))
    assert answer["predicted_ns"] == pytest.approx(true_period(simulate(job)), rel=0.05)


@pytest.mark.parametrize("level", [0, 1])
def test_work_that_was_in_the_task_queue_when_the_capture_began_is_in_no_step(tmp_path, level):
    job = Job(ranks=1, layers=10, kernel_ns=50 * US, operator_ns=100 * US, launch_ns=300 * US)
    (rank,) = simulate(job)
    assert any(task.key[0] == 0 and task.call.start > rank.capture_start for task in rank.tasks)
    profile = decoded(write_exports(tmp_path, [rank], level))
    kernels = Counter(task["step"] for task in profile.tables["tasks"].to_pylist() if task["is_computing"])
    assert kernels[1] == kernels[2] == kernels[3] == 51
    assert get_what_if(profile, WhatIfQuery(cause="compute", factor=1))["recorded_ns"] == pytest.approx(
        true_period([rank]), rel=0.005
    )
