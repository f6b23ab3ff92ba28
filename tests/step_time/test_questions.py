"""Worked examples of the account, the gaps, the critical path and what-if, over HTTP."""

import json
from typing import get_args

import pytest

from npuscope.services.gaps import GapFilter, list_gaps
from npuscope.services.step_graph import CauseName, graph_of
from npuscope.services.what_if import WhatIfQuery, get_what_if
from npuscope.step_time.causes import CAUSES
from tests.client import profile_of
from tests.corpus import CORPUS, needs_corpus
from tests.parts import host_slice, part_of, task
from tests.step_time.real import decoded, rows

US = 1000


def host(name, start, end, category="cpu_op", pid=1, **args):
    place = {"pid": pid, "tid": pid, "ts": start, "dur": end - start}
    return {"ph": "X", "cat": category, "name": name, **place, "args": args}


def call(name, start, end, id=0, pid=1):
    return host(name, start, end, "cuda_runtime", pid, correlation=id)


def kernel(name, start, end, id, stream=7, device=0):
    return host(name, start, end, "kernel", 100 + device, correlation=id, stream=stream, device=device) | {
        "tid": stream
    }


def upload(client, events):
    return client.ready(client.send_bytes(json.dumps({"traceEvents": events}).encode(), "trace.json"))


def predicted_us(profile, **query):
    return profile.get("/what-if", **query)["predicted_ns"] / US


@pytest.fixture(scope="module")
def step(client):
    """It loads data, launches two kernels, allocates while the first runs, and waits for the second."""
    return upload(
        client,
        [
            host("ProfilerStep#1", 0, 1000, "user_annotation"),
            host("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 10, 210, "user_annotation"),
            call("cudaLaunchKernel", 240, 250, 1),
            kernel("gemm", 260, 660, 1),
            call("cudaMalloc", 300, 400),
            call("cudaLaunchKernel", 410, 420, 2),
            kernel("relu", 662, 862, 2),
            host("aten::item", 430, 900),
            call("cudaStreamSynchronize", 440, 890),
        ],
    )


def test_the_account_blames_only_what_the_idle_device_waited_for(step):
    entries = step.items("/account")
    assert [(entry["cause"], entry["duration_ns"] / US) for entry in entries] == [
        ("compute", 600),
        ("data-loading", 200),
        ("host-dispatch", 160),
        ("synchronisation", 28),
        ("device-latency", 12),
    ]
    assert entries[0]["share"] == 0.6
    assert step.items("/steps")[0]["period_ns"] == 1000 * US


def test_the_lead_in_is_a_gap(step):
    lead_in, between = step.items("/gaps")
    assert (lead_in["start_ns"], lead_in["cause"], lead_in["is_lead_in"]) == (0, "data-loading", True)
    assert lead_in["causes"] == {"data-loading": 200 * US, "host-dispatch": 50 * US, "device-latency": 10 * US}
    assert (between["causes"], between["is_lead_in"]) == ({"device-latency": 2 * US}, False)
    assert step.items("/gaps", cause="device-latency") == [between]


def test_the_path_leaves_the_host_at_the_launch_and_returns_at_the_wait(step):
    path = [(row["duration_ns"] / US, row["cause"], row["name"][:16]) for row in step.items("/critical-path", step=1)]
    assert path == [
        (10, "host-dispatch", "ProfilerStep#1"),
        (200, "data-loading", "enumerate(DataLo"),
        (30, "host-dispatch", "ProfilerStep#1"),
        (10, "host-dispatch", "cudaLaunchKernel"),
        (10, "device-latency", "gemm"),
        (400, "compute", "gemm"),
        (2, "device-latency", "relu"),
        (200, "compute", "relu"),
        (28, "synchronisation", "cudaStreamSynchr"),
        (10, "host-dispatch", "aten::item"),
        (100, "host-dispatch", "ProfilerStep#1"),
    ]
    assert step.items("/critical-path", step=2) == []
    line = step.get("/critical-path/line", width=4, end_ns=1000 * US)
    assert line["cause"] == ["host-dispatch", "device-latency", "compute", "compute", "host-dispatch"]
    assert line["until_ns"] == [at * US for at in (250, 260, 662, 900, 1000)]


@pytest.mark.parametrize(
    ("query", "period_us"),
    [
        ({"cause": "data-loading", "factor": 0}, 800),
        ({"cause": "allocation", "factor": 0}, 1000),
        ({"cause": "allocation", "factor": 4}, 1068),  # relu is launched at 720, and starts 10 later
        ({"name": "GEMM", "factor": 0.5}, 800),
        ({"name": "gemm", "factor": 0}, 768),  # relu now waits for its launch
        ({"name": "aten::item", "factor": 0}, 862),
        ({"name": "relu", "cause": "device-latency", "factor": 0}, 998),
        ({"name": "ProfilerStep", "cause": "data-loading", "factor": 0.5}, 900),
        ({"name": "gemm", "cause": "copy", "factor": 0}, 1000),
    ],
)
def test_what_if(step, query, period_us):
    assert predicted_us(step, **query) == period_us


def test_what_if_says_when_nothing_matches_and_refuses_what_it_cannot_answer(step):
    for query in ({"name": "no such name"}, {"op_type": "MatMul"}, {"rank": 5}):
        answer = step.get("/what-if", factor=0, **query)
        assert (answer["selected"], answer["saving_ns"]) == (0, 0)
    assert "Say what to scale" in step.client.get(f"{step.url}/what-if?factor=0").json()["detail"]
    for query in ("cause=compute", "cause=slow&factor=0", "cause=compute&factor=-1", "cause=compute&factor=nan"):
        assert step.client.get(f"{step.url}/what-if?{query}").is_client_error


def test_a_profile_with_no_device_has_no_step_time(client):
    profile = upload(client, [host("aten::add", 0, 5)])
    assert [profile.items(path) for path in ("/account", "/gaps", "/critical-path")] == [[], [], []]
    assert profile.get("/critical-path/line")["cause"] == []
    assert "no kernels" in client.get(f"{profile.url}/what-if?factor=0&cause=compute").json()["detail"]


@pytest.mark.parametrize("has_record", [True, False])
def test_a_stream_waits_for_the_event_of_another(client, has_record):
    ids = {"stream": 8, "wait_on_stream": 7, "wait_on_cuda_event_record_corr_id": 2, "correlation": 3}
    events = [
        {"ph": "M", "name": "process_labels", "pid": 100, "args": {"labels": "GPU 0"}},
        call("cudaLaunchKernel", 0, 5, 1),
        kernel("first", 10, 510, 1),
        call("cudaEventRecord", 10, 12, 2),
        call("cudaStreamWaitEvent", 15, 17, 3),
        call("cudaLaunchKernel", 20, 25, 4),
        kernel("second", 512, 612, 4, stream=8),
        *[host("Stream Wait Event", 16, 17, "cuda_sync", 100, **ids)] * has_record,
    ]
    assert predicted_us(upload(client, events), name="first", factor=0.5) == 602 - 250


def test_gaps_inside_a_launched_graph_are_the_devices_own(client):
    events = [call("cudaGraphLaunch", 0, 8, 1), *(kernel("node", at, at + 15, 1) for at in (10, 30, 50))]
    assert [gap["causes"] for gap in upload(client, events).items("/gaps")] == [{"device-latency": 5 * US}] * 2


def test_the_tasks_of_an_ascend_graph_follow_the_call_that_replayed_it():
    slices = [host_slice(0, 5, "capture"), *(host_slice(at, 10, "aclmdlRIExecuteAsync") for at in (100, 300))]
    tasks = [task(at, 20, stream_id=1, model_id=3, launch=0) for at in (115, 137, 315, 337)]
    gaps = rows(list_gaps(profile_of(part_of(tasks, slices)), GapFilter()))
    assert [gap["causes"] for gap in gaps] == [
        {"host-dispatch": 153, "device-latency": 5},
        *[{"device-latency": 2}] * 2,
    ]


def test_the_processes_of_a_merged_trace_do_not_wait_for_each_other(client):
    events = [host("enumerate(DataLoader)#", 20, 180, pid=2)]
    for pid in (1, 2):
        for id, at in ((10 * pid, 0), (10 * pid + 1, 200)):
            events += [call("cudaLaunchKernel", at, at + 5, id, pid), kernel("k", at + 5, at + 10, id, device=pid)]
    gaps = upload(client, events).items("/gaps", sort="device_id")
    assert [gap["cause"] for gap in gaps] == ["host-dispatch", "data-loading"]


@pytest.mark.parametrize(("marker_end", "cause", "halved_us"), [(100, "compute", 400), (2000, "host-dispatch", 1950)])
def test_the_last_step_of_a_server_waits_for_the_host_only_if_its_marker_does(client, marker_end, cause, halved_us):
    marker = host("execute_context_0(0)_generation_1(1)", 0, marker_end, "user_annotation")
    profile = upload(client, [marker, call("cudaLaunchKernel", 20, 30, 1), kernel("gemm", 50, 850, 1)])
    assert {row["cause"] for row in profile.items("/critical-path")} == {cause}
    assert predicted_us(profile, cause="compute", factor=0.5) == halved_us


def test_the_routes_name_every_cause():
    assert get_args(CauseName) == CAUSES


def test_a_graph_that_is_larger_than_the_room_for_results_serves_the_next_what_if(monkeypatch, tmp_path):
    monkeypatch.setattr("npuscope.storage.results.results_budget", lambda: 1)
    path = tmp_path / "trace.json"
    path.write_text(json.dumps([call("cudaLaunchKernel", 0, 10, 1), kernel("gemm", 20, 60, 1)]))
    profile = decoded(path)
    graph = graph_of(profile)
    assert get_what_if(profile, WhatIfQuery(cause="compute", factor=0.5))["saving_ns"] == 20 * US
    assert graph_of(profile) is graph


@needs_corpus
@pytest.mark.parametrize(
    ("name", "notes"),
    [("torch-text-level0", {"no-runtime-calls"}), ("llm-csv-only", {"unknown-waits"}), ("torch-db-level0", set())],
)
def test_the_report_says_what_the_account_cannot_tell_apart(client, name, notes):
    assert client.upload(CORPUS / "exports" / name).notes().keys() & {"no-runtime-calls", "unknown-waits"} == notes
