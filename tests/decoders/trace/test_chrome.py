import json

import pytest

from npuscope.schema.rows import Track
from tests.decoders.trace.builders import HOST, complete, decode, event, flow, named, rows

BASE_NS = 1_735_632_360_000_000_001


def on_gpu(name, category, start_ns, correlation, **args):
    args = {"device": 1, "stream": 7, "correlation": correlation, **args}
    return complete(name, start_ns, 1000, 1, 7, cat=category, args=args)


KINETO = [
    complete("ProfilerStep#3", 0, 90_000, cat="user_annotation"),
    complete("ProfilerStep#3", 20_000, 500_000, 1, 7, cat="gpu_user_annotation"),
    complete("aten::linear", 1000, 9000, cat="cpu_op"),
    complete("aten::mm", 2000, 5000, cat="cpu_op"),
    complete("cudaLaunchKernel", 3000, 2000, cat="cuda_runtime", args={"correlation": 11}),
    complete("cudaEventQuery", 3000, 1000, cat="cuda_runtime", args={"correlation": 10}),
    complete("cudaMemcpyAsync", 8000, 1000, cat="cuda_runtime", args={"correlation": 12}),
    on_gpu("gemm", "kernel", 20_000, 11, grid=[4, 2, 1], block=[128, 1, 1]),
    on_gpu("Memcpy HtoD", "gpu_memcpy", 21_000, 12),
    on_gpu("Memset (Device)", "gpu_memset", 22_000, 13),
    on_gpu("ncclDevKernel_AllReduce_Sum_f32_RING_LL", "kernel", 23_000, 14),
    flow("s", "ac2g", 11, 3000),
    flow("f", "ac2g", 11, 20_000, 1, 7),
    *named(1, "python", [(7, "stream 7 ")], "GPU 1"),
    *named(HOST, "python", label="CPU"),
]


def test_a_gpu_run_gives_tasks_with_their_launches_and_operators(tmp_path):
    result = decode(tmp_path, {"traceEvents": KINETO})
    assert rows(result.part.tasks, "kind", "device_id", "stream_id", "task_id", "grid_dim", "block_dim") == [
        ("compute", 1, 7, 11, "4,2,1", "128,1,1"),
        ("other", 1, 7, 12, None, None),
        ("other", 1, 7, 13, None, None),
        ("communication", 1, 7, 14, None, None),
    ]
    assert list(result.linked("launch").values()) == ["cudaLaunchKernel", "cudaMemcpyAsync", None, None]
    assert list(result.linked("operator").values()) == ["aten::mm", "aten::linear", None, None]
    assert rows(result.part.steps, "step", "start_ns", "end_ns") == [(3, 0, 90_000)]
    assert set(result.part.tracks) == {Track("python", "Thread 1"), Track("GPU 1", "stream 7", device_id=1)}


def test_a_gpu_task_whose_id_no_call_has_gets_its_operator_through_its_arrow(tmp_path):
    arrow = [flow("s", "ac2g", 13, 8500), flow("f", "ac2g", 13, 22_000, 1, 7)]
    result = decode(tmp_path, {"traceEvents": KINETO + arrow})
    assert list(result.linked("launch").values()) == ["cudaLaunchKernel", "cudaMemcpyAsync", "cudaMemcpyAsync", None]
    assert list(result.linked("operator").values()) == ["aten::mm", "aten::linear", "aten::linear", None]


@pytest.mark.parametrize("sort_keys", [False, True])
def test_base_time_and_rank_are_read_before_or_after_the_events(tmp_path, sort_keys):
    info = {"backend": "nccl", "pg_config": [{"ranks": [0, 5], "rank": 0}], "rank": 5}
    trace = {"traceEvents": KINETO, "distributedInfo": info, "baseTimeNanoseconds": BASE_NS}
    result = decode(tmp_path, json.dumps(trace, sort_keys=sort_keys))
    assert result.part.rank == 5
    assert result.part.tasks["start_ns"][0].as_py() == BASE_NS + 20_000
    assert result.notes == {}


def test_a_base_time_is_not_added_twice(tmp_path):
    trace = {"traceEvents": [complete("op", BASE_NS + 5, 1)], "baseTimeNanoseconds": BASE_NS}
    assert decode(tmp_path, trace).slices == [("op", BASE_NS + 5, 1)]


def test_begins_and_ends_make_slices(tmp_path):
    events = [
        event("E", "stray", 5),
        event("B", "outer", 10, args={"a": 1}),
        event("B", "elsewhere", 15, tid=2),
        event("B", "inner", 20),
        event("E", None, 30, args={"b": 2}),
        event("E", None, 40),
        event("i", "instant", 70, tid=2),
    ]
    result = decode(tmp_path, events)
    assert result.slices == [("outer", 10, 30), ("elsewhere", 15, 55), ("inner", 20, 10), ("instant", 70, 0)]
    assert result.args(result.part.slices) == [{"a": 1}, None, {"b": 2}, None]
    assert result.notes == {"unfinished-slice": 1, "end-without-begin": 1}


def test_async_events_pair_by_id_across_threads(tmp_path):
    events = [
        event("b", "fetch", 10, cat="net", id="0x1"),
        event("b", "fetch", 20, cat="net", id2={"local": "0x2"}),
        event("n", "headers", 25, cat="net", id="0x1"),
        event("e", "fetch", 30, tid=2, cat="net", id="0x1"),
        event("e", "fetch", 90, tid=3, cat="net", id2={"local": "0x2"}),
    ]
    result = decode(tmp_path, events)
    assert result.slices == [("fetch", 10, 20), ("fetch", 20, 70), ("headers", 25, 0)]
    assert result.part.tracks == [Track("Process 100", "Async net")]


def test_a_flow_passes_through_steps_and_can_bind_to_the_next_slice(tmp_path):
    events = [complete("post", 0, 10), complete("route", 20, 10, tid=2), complete("run", 50, 10, tid=3)]
    events += [
        event(phase, "job", at, tid=tid, cat="job", id=1)
        for phase, at, tid in (("s", 5, 1), ("t", 25, 2), ("f", 40, 3))
    ]
    assert rows(decode(tmp_path, events).part.flows, "source", "target") == [(0, 1), (1, 2)]


def test_processes_and_threads_may_be_text_or_share_a_name(tmp_path):
    events = [complete("a", 1, 1, "Spans", "Profiler"), complete("b", 1, 1, 7, 8), complete("c", 1, 1, "7", "8")]
    events += [complete("d", 1, 1, 9, 8), *named(7, "worker"), *named(9, "worker")]
    part = decode(tmp_path, events).part
    assert part.tracks == [Track("Spans", "Profiler"), Track("worker (7)", "Thread 8"), Track("worker (9)", "Thread 8")]
    assert part.slices["track"].to_pylist() == [0, 1, 1, 2]


def test_a_pair_has_the_args_of_both_ends(tmp_path):
    halves = [({"a": 1, "c": 0}, {"b": [2], "c": 3, "Call stack": "a.py"}), ({}, {"b": 2}), ({"a": "算"}, {}), ({}, {})]
    events = [
        event(phase, "pair", 10 * number + half, args=args[half])
        for number, args in enumerate(halves)
        for half, phase in enumerate("BE")
    ]
    result = decode(tmp_path, json.dumps(events, indent=1, ensure_ascii=False))
    assert result.args(result.part.slices) == [begin | end for begin, end in halves]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"id": 1, "scope": "A"}, {"id": 1, "scope": "B"}),
        ({"id": 1, "pid": 1}, {"id": 1, "pid": 2}),
        ({"id2": {"local": 1}, "pid": 1}, {"id2": {"local": 1}, "pid": 2}),
        ({"id2": {"local": 1}}, {"id2": {"global": 1}}),
    ],
)
def test_equal_ids_of_different_scopes_do_not_pair(tmp_path, first, second):
    halves = [("b", 0, first), ("b", 5, second), ("e", 10, first), ("e", 20, second)]
    events = [event(phase, "job", at, cat="net", **members) for phase, at, members in halves]
    assert decode(tmp_path, events).slices == [("job", 0, 10), ("job", 5, 15)]


@pytest.mark.parametrize(
    ("members", "pairs"), [({"id": 1}, True), ({"id2": {"global": "0x1"}}, True), ({"id2": {"local": "0x1"}}, False)]
)
def test_only_a_local_id_stays_in_its_process(tmp_path, members, pairs):
    events = [complete("a", 0, 5, 1), complete("b", 10, 5, 2)]
    events += [
        event(phase, "job", at, pid, bp="e", **members)
        for pid, at, both in ((1, 1, "bs"), (2, 11, "ef"))
        for phase in both
    ]
    result = decode(tmp_path, events)
    assert (("job", 1, 10) in result.slices, len(result.part.flows)) == (pairs, pairs)
