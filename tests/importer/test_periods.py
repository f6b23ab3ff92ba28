"""Steps, their periods, and which runs are peers."""

import json
import random

import pytest

from npuscope.schema import tables
from npuscope.services.collectives import CollectiveFilter, list_collectives
from npuscope.services.compare import CompareOptions, compare
from npuscope.services.steps import StepFilter, list_steps
from tests.client import profile_of
from tests.decoders.exports.uploads import KERNELS, T0, kernel_csv, put, trace
from tests.parts import EPOCH, host_slice, part_of, table_of, task


def steps_of(profile, *columns):
    return [tuple(row[name] for name in columns) for row in list_steps(profile, StepFilter()).table.to_pylist()]


def launched(ranges, work, earlier=(), **fields):
    """Host ranges by step, and (launch, start, end) kernels. The earlier ones have no launch call."""
    marks = [{"step": step, "start_ns": EPOCH + start, "end_ns": EPOCH + end} for step, (start, end) in ranges.items()]
    tasks = [task(start, end - start, launch=row) for row, (_, start, end) in enumerate(work)]
    tasks += [task(start, end - start) for start, end in earlier]
    calls = [host_slice(asked, 1) for asked, _, _ in work]
    return profile_of(part_of(tasks, calls, steps=table_of(tables.STEPS, marks), **fields))


@pytest.mark.parametrize("seed", range(30))
def test_periods_equal_their_definition(seed):
    rng, ranges, work, host = random.Random(seed), {}, [], 10
    earlier = [(0, rng.randrange(1, 60))] * rng.randrange(2)
    device = max([end for _, end in earlier], default=0)
    for step in sorted(rng.sample(range(8), 5)):
        first = host = host + rng.randrange(1, 30)
        for _ in range(rng.randrange(1, 4)):
            host += rng.randrange(2, 9)
            start = max(device, host) + rng.randrange(1, 5)
            work.append((host, start, device := start + rng.randrange(1, 25)))
        ranges[step] = (first, host := host + rng.randrange(2, 9))

    def done(moment):
        return max([moment, *(end for asked, _, end in work if asked < moment), *(end for _, end in earlier)])

    starts = {step: done(ranges[step - 1][1] if step - 1 in ranges else ranges[step][0]) for step in ranges}
    expected = [
        (step, done(end) - starts[step], sum(first <= asked <= end for asked, _, _ in work))
        for step, (first, end) in ranges.items()
    ]
    assert steps_of(launched(ranges, work, earlier), "step", "period_ns", "kernel_count") == expected


def stalled(stalls, **fields):
    """Steps of 1,000 ns, each of which waits for its data before it launches a kernel."""
    ranges, work, at = {}, [], 0
    for step, stall in enumerate(stalls):
        work.append((at + stall + 10, at + stall + 20, at + stall + 900))
        ranges[step] = (at, at := at + stall + 1000)
    return launched(ranges, work, **fields)


def gate(base, candidate):
    summary = compare(base, candidate, CompareOptions(fail_over=10)).summary
    return [change["name"] for change in summary["regressions"]], " ".join(summary["notes"])


def test_the_gate_sees_a_stall_before_the_first_kernel():
    regressions, notes = gate(stalled([0]), stalled([500]))
    assert regressions == ["Step time"]
    assert "rests on one step" in notes


def test_the_gate_sees_a_stall_in_one_step_of_five():
    assert gate(stalled([0] * 5), stalled([0, 0, 0, 4000, 0])) == (["Mean step time"], "")


def test_a_step_with_no_kernel_is_a_stall_before_the_next():
    profile = launched(
        {1: (0, 100), 2: (100, 5000), 3: (5000, 5100), 4: (5100, 5105)}, [(10, 20, 90), (5010, 5020, 5090)]
    )
    assert steps_of(profile, "step", "period_ns") == [(1, 100), (3, 5000)]


def test_steps_that_count_down_keep_their_own_time():
    profile = profile_of(part_of([task(1000 * place, 900, step=3 - place) for place in range(3)]))
    assert steps_of(profile, "period_ns", "has_lead_in") == [(900, False)] * 3


def test_step_numbers_that_repeat_are_not_used(client):
    marks = with_marks(7, *((f"ProfilerStep#{1 + place % 2}", 4 * place, "") for place in range(4)))
    profile = client.ready(client.send_bytes(marks.encode()))
    assert ([step["step"] for step in profile.items("/steps")], "repeated-steps" in profile.notes()) == ([None], True)


def test_runs_that_share_nothing_and_lie_far_apart_are_not_peers():
    parts = [part_of([task(start, 5, step=1)], rank=rank) for rank, start in enumerate([0, 10**9, 1800 * 10**9])]
    assert steps_of(profile_of(*parts), "slowest") == [(False,), (False,), (None,)]


def test_the_gate_sees_a_stall_between_steps_that_only_have_ids():
    sides = (profile_of(part_of([task(step * every, 900, step=step) for step in range(2)])) for every in (1000, 1800))
    assert gate(*sides)[0] == ["Step time"]


def test_compare_says_what_it_does_not_cover():
    outside = launched({0: (0, 1000)}, [(10, 20, 900), (1100, 1200, 3_001_200)], level=2)
    _, notes = gate(stalled([0], level=1), outside)
    assert "1 of its kernels, with 3.000 ms in all, lie outside its steps" in notes
    assert "different levels" in notes


def test_two_captures_of_a_rank_are_not_peers():
    def run(rank, start, wait):
        calls = [task(start + 10**7 * n - wait, wait + 50, f"hcom_allReduce__1_{n}_1", "communication") for n in (1, 2)]
        return part_of(calls, rank=rank)

    profile = profile_of(run(0, 0, 0), run(0, 10**10, 300), run(1, 0, 700), run(1, 10**10, 0))
    found = list_collectives(profile, CollectiveFilter()).table.to_pylist()
    assert sorted((one["device_count"], one["last_rank"], one["wait_ns"]) for one in found) == [
        *[(2, 0, 700)] * 2,
        *[(2, 1, 300)] * 2,
    ]
    assert [run.capture for run in profile.runs] == [0, 1, 0, 1]


def with_marks(pid, *marks):
    events = [
        {"ph": "X", "pid": pid, "tid": 9, "name": name, "ts": T0 // 1000 + start, "dur": 3.4, "cat": category}
        for name, start, category in marks
    ]
    named = {"ph": "M", "pid": 7168, "tid": 9, "name": "thread_name", "args": {"name": "Step Trace(Model ID:2)"}}
    return json.dumps([*json.loads(trace(KERNELS)), named, *events])


@pytest.mark.parametrize(
    "files",
    [
        {
            "msprof.json": with_marks(
                7168, ("Iteration 1", 10, "Iteration Time"), ("Iteration 2", 13.4, "Iteration Time")
            )
        },
        {
            "trace_view.json": with_marks(
                7, ("Python::X::ProfilerStep#1", 10, ""), ("Python::X::ProfilerStep#2", 13.4, "")
            )
        },
        {
            "op_summary_20260101000001.csv": kernel_csv(KERNELS, op_summary=True),
            "step_trace_20260101000001.csv": "Iteration ID,Iteration End(us),Iteration Time(us)\n"
            f"1,{T0 // 1000 + 13}.4\t,3.4\n2,{T0 // 1000 + 17}\t,3.6\n3,N/A,N/A\n",
        },
    ],
    ids=["iteration slices", "MindSpore", "step_trace"],
)
def test_other_profilers_marks_are_steps(client, tmp_path, files):
    for name, content in files.items():
        put(tmp_path / name, content)
    profile = client.upload(tmp_path)
    assert [(step["step"], step["kernel_count"]) for step in profile.items("/steps")] == [(1, 2), (2, 1)]
    assert profile.info["complete"]


def test_python_frames_add_no_device(client):
    events = [
        {"ph": "M", "pid": 0, "name": "process_labels", "args": {"labels": "GPU 0"}},
        {"ph": "X", "pid": 0, "tid": 1, "cat": "python_function", "name": "a.py(1): f", "ts": 1, "dur": 9},
        {
            "ph": "X",
            "pid": 2,
            "tid": 7,
            "cat": "kernel",
            "name": "k",
            "ts": 2,
            "dur": 1,
            "args": {"device": 2, "stream": 7},
        },
    ]
    assert [one["id"] for one in client.ready(client.send_bytes(json.dumps(events).encode())).info["devices"]] == [2]
