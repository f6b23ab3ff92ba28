import json

import pytest

from npuscope.demo.capture.work import Allocation, Kernel, PlanRow
from npuscope.demo.capture.write import write_capture
from npuscope.errors import BadInput
from tests.decoders.exports.uploads import (
    KERNELS,
    T0,
    counts,
    decode,
    decode_all,
    kernel_csv,
    kernel_database,
    processes,
    put,
    rows,
    trace,
    used,
)
from tests.synthetic.csv_files import microseconds, write_csv_files
from tests.synthetic.database import write_database

OUT, EXPORT = "ASCEND_PROFILER_OUTPUT", "mindstudio_profiler_output"
DATABASE, TRACE, DETAILS = "ascend_pytorch_profiler_0.db", "trace_view.json", "kernel_details.csv"
NESTED, SUMMARY = "msprof_20260101000001.db", "op_summary_20260101000003.csv"


@pytest.fixture
def text_export(tmp_path):
    """A framework's text export beside msprof's own exports of the same three kernels."""
    put(tmp_path / OUT / TRACE, trace(KERNELS))
    put(tmp_path / OUT / DETAILS, kernel_csv(KERNELS))
    kernel_database(tmp_path / "PROF_1" / NESTED, KERNELS)
    put(tmp_path / "PROF_1" / EXPORT / "msprof_20260101000002.json", trace(KERNELS, python=False))
    put(tmp_path / "PROF_1" / EXPORT / SUMMARY, kernel_csv(KERNELS, op_summary=True))
    return tmp_path


def assert_kernels_once(part, op_type):
    assert rows(part.tasks, "name", "start_ns", "duration_ns", "op_type") == [(*one, op_type) for one in KERNELS]


def test_nested_exports_do_not_displace_the_python_side(text_export):
    part, report = decode(text_export)
    assert_kernels_once(part, "FromCsv")
    assert rows(part.slices, "name") == [("aten::add",)]
    assert used(report) == {TRACE, DETAILS}
    assert len(report.files) == 5
    assert TRACE in report.files[f"PROF_1/{NESTED}"].reason


def test_the_framework_database_comes_first(text_export):
    written = write_database(text_export / OUT / DATABASE, 500)
    part, report = decode(text_export)
    assert (len(part.tasks), len(part.slices), used(report)) == (written.tasks, written.host_slices, {DATABASE})


def test_a_database_without_the_python_side_is_completed_by_the_trace(text_export):
    kernel_database(text_export / OUT / "ascend_mindspore_profiler_0.db", KERNELS)
    part, _ = decode(text_export)
    assert_kernels_once(part, "FromDatabase")
    assert rows(part.slices, "name") == [("aten::add",)]


def test_a_damaged_database_costs_itself(text_export):
    put(text_export / OUT / DATABASE, b"SQLite format 3\0" + b"\xff" * 5000)
    part, report = decode(text_export)
    assert_kernels_once(part, "FromCsv")
    assert "damaged" in report.files[f"{OUT}/{DATABASE}"].reason
    assert counts(report) == {"unreadable-file": 1}


def test_a_trace_without_device_lanes_still_gives_its_python_side(text_export):
    put(text_export / OUT / TRACE, trace()[:-1])
    part, report = decode(text_export)
    assert_kernels_once(part, "FromCsv")
    assert (processes(part), used(report)) == ({"Python"}, {TRACE, NESTED, DETAILS})


@pytest.mark.parametrize(
    ("damaged", "op_type", "files"),
    [
        ([TRACE], "FromCsv", {NESTED, DETAILS}),
        ([DETAILS], "FromCsv", {TRACE, SUMMARY}),
        ([DETAILS, SUMMARY], "FromDatabase", {TRACE, NESTED}),
        ([TRACE, NESTED, DETAILS], "FromCsv", {"msprof_20260101000002.json", SUMMARY}),
        ([TRACE, NESTED, "msprof_20260101000002.json"], "FromCsv", {DETAILS}),
    ],
)
def test_the_next_route_stands_in_for_damaged_files(text_export, damaged, op_type, files):
    for name in damaged:
        (path,) = text_export.rglob(name)
        put(path, path.read_bytes()[: {".json": 20, ".csv": 75, ".db": 200}[path.suffix]])
    part, report = decode(text_export)
    assert_kernels_once(part, op_type)
    assert used(report) == files


def test_a_run_with_nothing_readable_names_every_cause(tmp_path):
    put(tmp_path / DATABASE, b"SQLite format 3\0" + b"\xff" * 5000)
    put(tmp_path / DETAILS, kernel_csv([]))
    with pytest.raises(BadInput, match=f"{DATABASE}: .*damaged.*{DETAILS}: .*no complete rows"):
        decode(tmp_path)


@pytest.mark.parametrize("shift", [-1, 0, 1, 2421])
def test_the_trace_keeps_its_times_and_takes_the_csv_details(tmp_path, shift):
    put(tmp_path / TRACE, trace(KERNELS))
    put(tmp_path / DETAILS, kernel_csv([(name, start + shift, length) for name, start, length in KERNELS]))
    part, report = decode(tmp_path)
    assert_kernels_once(part, "FromCsv")
    assert not report.notes


def test_kernels_that_one_side_lacks_are_kept_and_counted(tmp_path):
    unlisted, late, only_csv = ("helper", T0 + 12_500, 5), ("late", T0 + 10**6, 5), ("first", T0 + 1, 5)
    put(tmp_path / TRACE, trace([*KERNELS, unlisted, late]))
    put(tmp_path / DETAILS, kernel_csv([only_csv, *KERNELS]))
    part, report = decode(tmp_path)
    assert rows(part.tasks, "name", "kind")[3:] == [("helper", "other"), ("late", "compute"), ("first", "compute")]
    assert counts(report) == {"kernel-not-in-csv": 2, "kernel-only-in-csv": 1}


def test_op_summary_corrects_the_wrapper_run_in_task_time(tmp_path):
    start = T0 + 5000
    put(
        tmp_path / "task_time_20260101000003.csv",
        "kernel_name,kernel_type,stream_id,task_id,task_time(us),task_start(us)\n"
        f"N/A,EVENT_WAIT,2,6,1,{microseconds(T0 + 1)}\nEye_816c_0,KERNEL_MIX_AIC,2,7,12,{microseconds(start - 1500)}\n",
    )
    put(
        tmp_path / SUMMARY,
        f"Op Name,Task ID,Stream ID,Task Start Time(us),Task Duration(us)\nEye,7,2,{microseconds(start)},9\n",
    )
    assert rows(decode(tmp_path)[0].tasks, "name", "kind", "runtime_type", "start_ns", "duration_ns") == [
        ("EVENT_WAIT", "other", "EVENT_WAIT", T0 + 1, 1000),
        ("Eye", "compute", "KERNEL_MIX_AIC", start, 9000),
    ]


def test_only_the_newest_export_of_a_capture_is_read(tmp_path):
    put(tmp_path / EXPORT / "op_summary_20250101000000.csv", kernel_csv(KERNELS[:1], op_summary=True))
    put(tmp_path / EXPORT / SUMMARY, kernel_csv(KERNELS, op_summary=True))
    part, report = decode(tmp_path)
    assert_kernels_once(part, "FromCsv")
    assert SUMMARY in report.files[f"{EXPORT}/op_summary_20250101000000.csv"].reason


def test_memory_files_join_a_trace_and_static_plans_join_a_database(tmp_path):
    write_csv_files(tmp_path, 30)
    put(tmp_path / TRACE, trace())
    part, _ = decode(tmp_path)
    assert (processes(part), [pool.info.kind for pool in part.pools]) == ({"Python"}, ["allocator", "static_plan"])
    write_database(tmp_path / DATABASE, 500)
    part, report = decode(tmp_path)
    assert [pool.info.kind for pool in part.pools] == ["allocator", "static_plan"]
    assert used(report) == {DATABASE, "static_op_mem.csv"}


@pytest.fixture
def capture(tmp_path):
    folder = write_capture(tmp_path, [Kernel("raw", "FromRaw")], static_plan=[PlanRow("conv", 512, 1, 2)])
    kernel_database(folder / NESTED, KERNELS)
    return folder


def test_a_raw_capture_is_preferred_to_msprof_exports(capture):
    part, report = decode(capture)
    assert rows(part.tasks, "op_type", kind="compute") == [("FromRaw",)]
    assert "raw capture" in report.files[NESTED].reason


def test_exports_stand_in_for_an_unsupported_chip(capture):
    for path in capture.rglob("info.json*"):
        if path.suffix != ".done":
            put(path, json.dumps(json.loads(path.read_text()) | {"platform_version": "99"}))
    assert_kernels_once(decode(capture)[0], "FromDatabase")


def test_exports_stand_in_for_missing_device_data(capture):
    for path in capture.glob("device_*/data/*"):
        path.unlink()
    assert_kernels_once(decode(capture)[0], "FromDatabase")


def test_a_framework_export_takes_only_the_static_plan_from_its_capture(tmp_path, capture):
    put(tmp_path / OUT / TRACE, trace(KERNELS))
    put(tmp_path / OUT / DETAILS, kernel_csv(KERNELS))
    part, _ = decode(tmp_path)
    assert_kernels_once(part, "FromCsv")
    assert processes(part) == {"Python"}
    assert [rows(pool.lifetimes, "name", "size_bytes") for pool in part.pools] == [[("conv", 512)]]


def test_rank_and_level_come_from_the_best_witness(tmp_path):
    info = {"rank_id": "12", "config": {"experimental_config": {"_profiler_level": "Level2"}}}
    put(tmp_path / "a_rank1/profiler_info.json", json.dumps(info))
    write_database(tmp_path / "a_rank1" / DATABASE, 100, rank=3)
    write_database(tmp_path / "b_rank1" / DATABASE, 100, rank=3)
    put(tmp_path / "c_rank_7" / DETAILS, kernel_csv(KERNELS))
    put(tmp_path / "d/profiler_info_9.json", "{not json")
    for folder in "de":
        put(tmp_path / folder / DETAILS, kernel_csv(KERNELS))
    parts, _ = decode_all(tmp_path)
    assert [(part.rank, part.level) for part in parts] == [(12, 2), (3, None), (7, None), (9, None), (None, None)]


def test_a_pool_has_one_name_by_every_route(tmp_path):
    work, allocations = [Kernel("raw", "FromRaw", operator="aten::mm")], [Allocation(512, 0, None)]
    write_capture(tmp_path / "raw", work, allocations=allocations, framework=True)
    write_csv_files(tmp_path / "text", 10)
    write_database(tmp_path / "database" / DATABASE, 100)
    assert [part.pools[0].info.name for part in decode_all(tmp_path)[0]] == ["PyTorch allocator"] * 3


def test_metadata_beside_an_export_is_not_taken_for_an_empty_capture(capture):
    for path in capture.glob("*/data/*"):
        path.unlink()
    put(capture / "host/info.json.done", "filesize:1")
    part, report = decode(capture)
    assert_kernels_once(part, "FromDatabase")
    assert not [note for note in report.notes.values() if note.severity != "info"]
    (capture / NESTED).unlink()
    with pytest.raises(BadInput, match="holds no records"):
        decode(capture)


def test_a_renamed_capture_still_joins_its_framework_files(tmp_path):
    write_capture(tmp_path / "run", [Kernel("mm", "MatMul")], framework=True).rename(tmp_path / "run/prof")
    part, _ = decode(tmp_path)
    assert (len(part.tasks), part.tasks["operator"].null_count) == (1, 0)


def test_the_profilers_unnamed_markers_are_not_kernels(tmp_path):
    listed = kernel_csv([("N/A", T0 + 1, 20), ("", T0 + 50, 20), KERNELS[0]], op_summary=True)
    put(tmp_path / SUMMARY, listed.replace("N/A,FromCsv", "N/A,N/A"))
    assert rows(decode(tmp_path)[0].tasks, "kind") == [("other",), ("compute",), ("compute",)]


def test_a_trace_whose_whole_numbers_became_floats_keeps_its_devices_and_threads(tmp_path):
    clean, _ = decode(put(tmp_path / TRACE, trace(KERNELS)))
    part, _ = decode(put(tmp_path / TRACE, json.dumps(json.loads(trace(KERNELS), parse_int=float))))
    assert (part.tracks, part.tasks["device_id"].to_pylist()) == (clean.tracks, [0, 0, 0])
