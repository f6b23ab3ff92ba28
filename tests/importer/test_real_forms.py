"""Real runs mean the same in every form, and their call trees are true."""

import csv
from collections import Counter

import pytest

from tests.corpus import CORPUS, needs_corpus

pytestmark = needs_corpus
RUNS = {"910b-torch-add": "msprof-torch-add", "910b-spmm": "msprof-spmm", "310b-addcmul": "msprof-2024"}


def kernels(profile):
    return [
        (task["name"], task["task_type"], task["rank"], task["step"])
        for task in profile.items("/tasks", kind="compute")
    ]


def kinds(profile):
    return Counter(task["kind"] for task in profile.items("/tasks"))


def counters(profile):
    tracks = profile.items("/tracks", kind="counter")
    return {(track["process"], track["name"], track["unit"]) for track in tracks}


@pytest.mark.parametrize("raw", RUNS)
def test_a_raw_capture_and_each_of_its_exports_agree(client, raw):
    capture, export = client.upload(CORPUS / "raw" / raw), CORPUS / "exports" / RUNS[raw]
    for path in (export, *export.rglob("msprof_*.db"), *export.rglob("msprof_*.json")):
        form, expected = client.upload(path), kernels(capture)
        if raw == "310b-addcmul" and path.suffix == ".json":  # this trace calls the vector core AI_CORE
            expected = [(name, None, *rest) for name, _, *rest in expected]
        assert (kernels(form), kinds(form), counters(form)) == (expected, kinds(capture), counters(capture)), path.name
    assert kernels(client.upload(*export.rglob("op_summary_*.csv"))) == kernels(capture)


def test_a_lone_trace_agrees_with_its_folder_and_with_a_database(client):
    folder = CORPUS / "exports/torch-text-two-ranks/rank1_ascend_pt"
    whole, lone = client.upload(folder), client.upload(*folder.rglob("trace_view.json"))
    database = client.upload(CORPUS / "exports/torch-db-two-ranks/rank1_ascend_pt")
    ambiguous = ("AI_CORE", "AI_VECTOR_CORE")
    assert kernels(lone) == [
        (name, None if core in ambiguous else core, None, step) for name, core, _, step in kernels(whole)
    ]
    assert kinds(lone) == kinds(whole) == kinds(database)
    assert {process for process, *_ in counters(whole) - counters(database)} == {
        "QoS"
    }  # the database has no such table
    assert counters(database) <= counters(whole)


def test_kernels_of_the_type_other_are_counted(client):
    (step,) = client.upload(CORPUS / "exports/torch-trace-2024").items("/steps")
    assert (step["kernel_count"], step["computing_ns"] // 1000) == (274, 1788)


@pytest.mark.parametrize("run", ["torch-text-two-ranks/rank0_ascend_pt", "torch-db-two-ranks/rank0_ascend_pt"])
def test_self_times_and_rows_of_the_main_thread(client, run):
    profile = client.upload(CORPUS / "exports" / run)
    (mark,) = profile.items("/search", q="ProfilerStep#50")
    found = {row["name"]: row for row in profile.items("/range", track=mark["track"])}
    with (CORPUS / "expected/attribution/self-times.csv").open() as stream:
        for row in (row for row in csv.DictReader(stream) if row["run"] == run):
            assert found[row["name"]]["count"] == int(row["count"])
            assert abs(found[row["name"]]["self_ns"] - int(row["self_ns"])) <= 2 * int(row["count"])

    slices = {row["id"]: row for row in profile.items("/search", q="", track=mark["track"])}
    busy = until = 0
    for row in slices.values():
        end = row["start_ns"] + row["duration_ns"]
        busy, until = busy + max(end - max(until, row["start_ns"]), 0), max(until, end)
    assert sum(row["self_ns"] for row in found.values()) == busy

    assert mark["depth"] == 0
    frames = [row for row in slices.values() if row["category"] == "python_function" and row["parent"] is not None]
    under_frames = [row for row in frames if slices[row["parent"]]["category"] == "python_function"]
    assert len(under_frames) > 1000
    assert {row["depth"] - slices[row["parent"]]["depth"] for row in under_frames} == {1}
