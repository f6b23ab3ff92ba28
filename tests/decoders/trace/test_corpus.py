"""Real traces, held against the CSV files and databases that the vendor wrote beside them."""

import csv
import json
import re
import sqlite3
from collections import Counter
from contextlib import closing
from decimal import Decimal

import pytest

from tests.corpus import CORPUS, needs_corpus
from tests.decoders.trace.builders import decode_files, rows

pytestmark = needs_corpus

TORCH = ["torch-text-two-ranks/rank0_ascend_pt", "torch-text-two-ranks/rank1_ascend_pt", "torch-text-level0"]
MSPROF = ["msprof-torch-add", "msprof-spmm", "msprof-2024"]


def find(folder, *patterns):
    (found,) = (path for pattern in patterns for path in (CORPUS / "exports" / folder).rglob(pattern))
    return found


def trace_of(folder):
    return find(folder, "trace_view.json", "msprof_*.json")


def records(folder, *patterns):
    with find(folder, *patterns).open(newline="") as file:
        return [
            {key.removeprefix("Task ").removeprefix("Op "): text for key, text in row.items()}
            for row in csv.DictReader(file)
        ]


def nanoseconds(text):
    return int((Decimal(text) * 1000).to_integral_value("ROUND_HALF_UP"))


@pytest.mark.parametrize("folder", TORCH + MSPROF)
def test_kernels_and_collectives_are_those_of_the_kernel_csv(folder):
    tasks = decode_files([trace_of(folder)]).part.tasks
    ours = sorted(row for row in rows(tasks, "start_ns", "duration_ns", "name", "kind") if row[3] != "other")
    listed = [row for row in records(folder, "kernel_details.csv", "op_summary*") if row["Name"] != "N/A"]
    theirs = sorted(
        (nanoseconds(row["Start Time(us)"]), nanoseconds(row["Duration(us)"]), row["Name"]) for row in listed
    )
    assert len(ours) == len(theirs) > 0
    for (start, duration, name, kind), (csv_start, csv_duration, csv_name) in zip(ours, theirs, strict=True):
        assert (name, kind) == (csv_name, "communication" if csv_name.startswith("hcom_") else "compute")
        assert abs(start - csv_start) <= (kind == "communication")
        assert abs(duration - csv_duration) <= 1


@pytest.mark.parametrize(("folder", "rounding_ns"), [("msprof-torch-add", 0), ("msprof-2024", 1)])
def test_tasks_are_those_of_task_time(folder, rounding_ns):
    """The 2024 exporter rounds a start one way in its trace and another in its CSV."""
    ours = sorted(rows(decode_files([trace_of(folder)]).part.tasks, "start_ns", "device_id", "stream_id", "task_id"))
    theirs = sorted(
        (nanoseconds(row["task_start(us)"]), int(row["Device_id"]), int(row["stream_id"]), int(row["task_id"]))
        for row in records(folder, "task_time*")
    )
    assert [row[1:] for row in ours] == [row[1:] for row in theirs]
    assert max(abs(one[0] - other[0]) for one, other in zip(ours, theirs, strict=True)) <= rounding_ns


def test_calls_and_launches_are_those_of_the_database():
    result = decode_files([trace_of("msprof-torch-add")])
    with closing(sqlite3.connect(f"{find('msprof-torch-add', '*.db').as_uri()}?immutable=1", uri=True)) as database:
        calls = database.execute("SELECT startNs, endNs - startNs FROM CANN_API").fetchall()
        query = "SELECT t.startNs, a.startNs FROM TASK t JOIN CANN_API a USING (connectionId)"
        launches = database.execute(query).fetchall()
    slices = result.slices
    assert sorted(row[1:] for row in slices) == sorted(calls)
    ours = [(start, slices[row][1]) for start, row in rows(result.part.tasks, "start_ns", "launch") if row is not None]
    assert sorted(ours) == sorted(launches)


@pytest.mark.parametrize("folder", TORCH)
def test_every_host_event_and_sample_of_a_framework_trace_is_kept(folder):
    events = json.loads(trace_of(folder).read_text(), parse_float=Decimal)
    hosts = {one["pid"] for one in events if one["ph"] == "M" and one["args"].get("labels") == "CPU"}
    slices = [one for one in events if one["ph"] == "X" and one["pid"] in hosts]
    result = decode_files([trace_of(folder)])
    part = result.part
    assert result.slices == [(one["name"], nanoseconds(one["ts"]), nanoseconds(one["dur"])) for one in slices]
    assert result.args(part.slices) == json.loads(
        re.sub(r"/home/\w+/", "~/", json.dumps([one["args"] for one in slices]))
    )
    assert part.counters["at_ns"].to_pylist() == [nanoseconds(one["ts"]) for one in events if one["ph"] == "C"]
    assert Counter(part.flows["kind"].to_pylist()) == {"async_task_queue": 159, "fwdbwd": 27}
    assert part.steps["step"].to_pylist() == [int(row["Step"]) for row in records(folder, "step_trace_time.csv")]
    categories = part.slices["category"].to_pylist()
    assert {categories[row] for kind, row in rows(part.tasks, "kind", "operator") if kind != "other"} == {"cpu_op"}
    assert all(note.severity == "info" for note in result.report.notes.values())


@pytest.mark.parametrize("folder", TORCH[:2])
def test_arrows_reach_the_call_with_the_same_connection_id(folder):
    result = decode_files([trace_of(folder)])
    calls, tasks = result.args(result.part.slices), result.part.tasks
    pairs = [
        (args["connection_id"], calls[launch]["connection_id"])
        for args, (kind, launch) in zip(result.args(tasks), rows(tasks, "kind", "launch"), strict=True)
        if kind != "other"
    ]
    assert len(pairs) == 191
    assert all(task == call for task, call in pairs)
    assert result.notes["repeated-pieces"] == 296
