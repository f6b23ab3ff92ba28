"""Raw captures against what the vendor's parser exports for them."""

import csv
from collections import Counter
from decimal import Decimal

import pytest

from npuscope.decoders.msprof.capture import decode_capture
from npuscope.importer.normalise import normalise
from npuscope.schema.upload import DecodeContext
from npuscope.storage.upload_files import list_files
from tests.corpus import CORPUS, needs_corpus
from tests.parts import raw_files

pytestmark = needs_corpus

WITH_OPERATORS = [
    *("910b-div", "910b-torch-add", "910b-mixed-kernels", "910b-spmm", "310b-addcmul", "made-910b", "made-310p"),
    *("made-310p-old-driver", "made-910a", "made-memory", "made-mixed-pmu"),
]
TEXT_FIELDS = {
    "Op Name": "name",
    "OP Type": "op_type",
    "OP State": "op_state",
    "Task Type": "task_type",
    "Task ID": "task_id",
    "Stream ID": "stream_id",
    "Context ID": "context_id",
    "Device_id": "device_id",
    **{
        f"{side} {what}": f"{side}_{what}".lower().replace(" ", "_")
        for side in ("Input", "Output")
        for what in ("Shapes", "Data Types", "Formats")
    },
}


def decoded(name):
    context = DecodeContext()
    return normalise(decode_capture(raw_files(list_files(CORPUS / "raw" / name)), context)), context.report


def expected(name, table):
    with (CORPUS / "expected" / name / f"{table}.csv").open() as stream:
        return list(csv.DictReader(stream))


def ns(microseconds):
    return int(Decimal(microseconds.strip()) * 1000)


def tolerance(name):
    """Chips other than the 910B go through the vendor's script, whose clock is off by a constant."""
    return 250 if name.startswith(("310b", "made-310p", "made-910a")) else 1


def printed(value):
    return "N/A" if value is None else str(value)


def assert_same_operator(task, row, start_tolerance):
    assert abs(task["start_ns"] - ns(row["Task Start Time(us)"])) <= start_tolerance
    assert abs(task["duration_ns"] - ns(row["Task Duration(us)"])) <= 1
    for header, field in TEXT_FIELDS.items():
        # The vendor prints a dimension of -1 as unsigned.
        written = row.get(header, "").strip('"')
        written = written.replace("4294967295", "-1") if field.endswith("_shapes") else written
        assert header not in row or printed(task[field]) == written, header
    assert printed(task["model_id"]) == row["Model ID"].replace("4294967295", "N/A")
    assert (task["block_num"] or 0) == int(row["Block Num"])
    assert (task["mix_block_dim"] or 0) == int(row.get("Mix Block Num", "0").replace("N/A", "0"))
    assert {None: "N/A", True: "YES", False: "NO"}[task["hf32_eligible"]] == row["HF32 Eligible"]


def assert_same_metrics(task, row):
    headers = list(row)
    for header in headers[headers.index("aicore_time(us)") :] if "aicore_time(us)" in row else []:
        ours, theirs = task[f"pmu:{header}"], row[header]
        if theirs == "N/A":
            assert ours is None, header
        elif ours is None:
            # The vendor prints 0 for times that it cannot work out without the block count.
            assert (float(theirs), task["block_num"], "time" in header) == (0, None, True), header
        elif task["context_id"] == 0 and task["mix_block_dim"] is None and header.startswith("aiv_"):
            assert float(theirs) == 0  # it also leaves out the second core of a mixed kernel then
        elif header == "memory_bound":  # which it works out from rounded ratios
            kind = "_exe" if "mac_exe_ratio" in row else ""
            mte2, mac, vec = (task[f"pmu:{pipe}{kind}_ratio"] for pipe in ("mte2", "mac", "vec"))
            assert ours == pytest.approx(mte2 / max(mac, vec))
        elif header == "cube_utilization(%)":
            # Durations may differ by 1 ns. The script prints 0 when the mac ratio rounds to 0.
            slack = 0.00051 + ours / task["duration_ns"]
            assert ours == pytest.approx(float(theirs), abs=slack) or row.get("mac_ratio") == "0.0"
        else:
            rounded_time = "total_cycles" in row and "time" in header
            assert ours == pytest.approx(float(theirs), abs=0.0056 if rounded_time else 0.00051), header


@pytest.mark.parametrize("name", WITH_OPERATORS)
def test_operators_equal_op_summary(name):
    tasks = [task for task in decoded(name)[0].tasks.sort_by("start_ns").to_pylist() if task["kind"] != "other"]
    rows = sorted(expected(name, "op_summary"), key=lambda row: ns(row["Task Start Time(us)"]))
    if name == "made-310p-old-driver":  # the vendor exports the first iteration alone
        assert len(tasks) == len(expected("made-310p", "op_summary"))
        tasks = [task for task in tasks if task["step"] == 1]
    assert len(tasks) == len(rows)
    for task, row in zip(tasks, rows, strict=True):
        assert_same_operator(task, row, tolerance(name))
        if name != "made-310p-old-driver":  # that one-iteration export has no PMU values
            assert_same_metrics(task, row)


@pytest.mark.parametrize("name", [*WITH_OPERATORS, "310b-odd-records"])
def test_runs_equal_task_time(name):
    tasks = [task for task in decoded(name)[0].tasks.to_pylist() if task["kind"] != "communication"]
    rows = expected(name, "task_time")
    if name == "made-310p-old-driver":
        tasks = [task for task in tasks if task["step"] == 1]
    if name == "made-910b":  # the vendor lists only context 0 of a collective's tasks
        tasks = [task for task in tasks if not task["context_id"]]
    tasks.sort(key=lambda task: (task["stream_id"], task["task_id"], task["start_ns"]))
    rows.sort(key=lambda row: (int(row["stream_id"]), int(row["task_id"]), ns(row["task_start(us)"])))
    assert len(tasks) == len(rows)
    for task, row in zip(tasks, rows, strict=True):
        assert (task["stream_id"], task["task_id"]) == (int(row["stream_id"]), int(row["task_id"]))
        assert abs(task["start_ns"] - ns(row["task_start(us)"])) <= tolerance(name)
        assert abs(task["duration_ns"] - ns(row["task_time(us)"])) <= 1
        assert row["kernel_type"] in (task["task_type"], task["runtime_type"], "Other")


@pytest.mark.parametrize("name", [*WITH_OPERATORS, "310b-odd-records"])
def test_host_calls_equal_api_statistic(name):
    slices = [one for one in decoded(name)[0].slices.to_pylist() if one["category"] not in ("marker_ex", "push/pop")]
    counts = {(row["Level"], row["API Name"]): int(row["Count"]) for row in expected(name, "api_statistic")}
    assert Counter((one["category"], one["name"]) for one in slices) == counts


def test_a_cut_task_log_loses_one_run():
    (whole, _), (cut, report) = decoded("910b-div"), decoded("made-truncated")
    assert len(whole.tasks) - len(cut.tasks) == 1
    assert "damaged-records" in {note.code for note in report.notes.values()}


def test_an_aborted_run_gives_its_host_calls():
    part, report = decoded("310b-aborted")
    assert len(part.slices) == 35  # of 36 records, one has no start
    assert {"no-device-data"} <= {note.code for note in report.notes.values()}


def test_memory_records_equal_their_exports():
    part, _ = decoded("made-memory")
    *plans, allocator = part.pools
    rows = expected("made-memory", "static_op_mem")
    sizes = [(row["Op Name"], round(float(row["Size(KB)"]) * 1024)) for row in rows]
    ours = [
        entry
        for plan in plans
        for entry in (
            *((one["name"], one["size_bytes"]) for one in plan.lifetimes.to_pylist()),
            ("TOTAL", plan.info.total_bytes),
        )
    ]
    assert ours == sizes
    assert [(plan.info.graph_id, plan.info.parent_operator) for plan in plans] == [(1, None), (2, "parent")]
    assert plans[0].lifetimes["end"].to_pylist() == [5, 3, None, None, None]

    for total, row in zip(allocator.totals.to_pylist(), expected("made-memory", "memory_record"), strict=True):
        assert abs(total["at"] - ns(row["Timestamp(us)"])) <= 250
        assert total["allocated_bytes"] == float(row["Total Allocated(KB)"]) * 1024
        assert total["reserved_bytes"] == float(row["Total Reserved(KB)"]) * 1024
    blocks = {block["name"]: block for block in allocator.lifetimes.to_pylist()}
    for row in expected("made-memory", "operator_memory"):
        block = blocks[row["Name"]]
        assert block["size_bytes"] == float(row["Size(KB)"]) * 1024
        # Another node frees B, so the vendor shows it as leaked.
        assert block["end"] - block["start"] == ns(row["Duration(us)"]) or row["Name"] == "B"

    counters = [(part.tracks[one["track"]].name, one["at_ns"], one["value"]) for one in part.counters.to_pylist()]
    counters = sorted(one for one in counters if not one[0].endswith(("Freq", "DDR", "HBM")))
    samples = [(row["event"], row["timestamp(us)"], row["memory(KB)"]) for row in expected("made-memory", "npu_mem")]
    for row in expected("made-memory", "npu_module_mem"):
        samples.append((row["Component"], row["Timestamp(us)"], row["Total Reserved(KB)"]))
    for (track, time, value), (name, at, size) in zip(counters, sorted(samples), strict=True):
        assert (track, value) == (name, int(size) * 1024)
        assert abs(time - ns(at)) <= 256

    ranges = {one["name"]: one for one in part.slices.to_pylist()}
    for row in expected("made-memory", "msprof_tx"):
        assert abs(ranges[row["message"]]["start_ns"] - ns(row["Start_time(us)"])) <= 250
        assert ranges[row["message"]]["duration_ns"] == ns(row["End_time(us)"]) - ns(row["Start_time(us)"])
