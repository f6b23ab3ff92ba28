"""A run that is in an upload twice counts once. Runs that only look alike do not."""

import shutil

import pytest

from npuscope.demo.capture.work import Kernel, PlanRow
from npuscope.demo.capture.write import write_capture
from npuscope.importer.copies import without_copies
from npuscope.schema.report import Report
from tests.decoders.exports.uploads import KERNELS, counts, decode, decode_all, kernel_csv, put, rows, trace, used
from tests.parts import host_slice, part_of, pool_of, task

WORK = [Kernel("mm", "MatMul"), Kernel("add", "Add")]


def run_of(shift=0, middle=(400, 20, "b"), device=0, more=(), **fields):
    kernels = [(0, 100, "a"), middle, (5000, 100, "a")]
    return part_of([*(task(start + shift, *rest, device_id=device) for start, *rest in kernels), *more], **fields)


def folded(*parts):
    report = Report()
    return without_copies(parts, report), counts(report)


def test_a_folder_with_its_own_archive_inside(client, tmp_path):
    write_capture(tmp_path / "run", WORK, 2, framework=True, rank=3)
    shutil.move(shutil.make_archive(tmp_path / "backup", "zip", tmp_path / "run"), tmp_path / "run")
    profile = client.upload(tmp_path / "run")
    assert (len(profile.items("/tasks")), profile.notes()["repeated-run"]["count"]) == (4, 1)
    members = [file for file in profile.get("/report")["files"] if "backup.zip/" in file["path"]]
    assert {(file["used"], file["reason"]) for file in members} == {(False, "It is a copy: run holds the same run.")}


def test_a_file_that_was_downloaded_twice(tmp_path):
    put(tmp_path / "trace_view.json", trace(KERNELS))
    for name in ("kernel_details.csv", "kernel_details (1).csv"):
        put(tmp_path / name, kernel_csv(KERNELS))
    parts, report = decode_all(tmp_path)
    (part,) = without_copies(parts, report)
    assert (len(part.tasks), len(part.slices), used(report)) == (3, 1, {"trace_view.json", "kernel_details.csv"})


def test_a_capture_beside_its_export(tmp_path):
    capture = write_capture(tmp_path / "raw", WORK, static_plan=[PlanRow("mm", 512, 0, 1)])
    kernels = rows(decode(capture)[0].tasks, "name", "start_ns", "duration_ns")
    put(tmp_path / "export/op_summary.csv", kernel_csv([(n, at + 2421, d + 1) for n, at, d in kernels], True))
    parts, report = decode_all(tmp_path)
    (part,) = without_copies(parts, report)
    assert (rows(part.tasks, "name", "start_ns", "duration_ns"), len(part.pools)) == (kernels, 1)
    assert "copy" in report.files["export/op_summary.csv"].reason


def test_what_only_the_copy_has_is_added(tmp_path):
    put(tmp_path / "a/trace_view.json", trace(KERNELS))
    put(tmp_path / "rank_4/kernel_details.csv", kernel_csv(KERNELS[::-1]).replace("mul,FromCsv", "mul,Mul"))
    parts, report = decode_all(tmp_path)
    parts[1].pools.append(pool_of("allocator", [{"size_bytes": 8}]))
    (part,) = without_copies(parts, report)
    assert rows(part.tasks, "name", "op_type") == [("add", "FromCsv"), ("mul", "Mul"), ("add", "FromCsv")]
    assert (part.rank, len(part.slices), len(part.pools), len(used(report))) == (4, 1, 1, 2)


def test_what_cannot_be_added_is_counted():
    linked = run_of(more=[task(7, 1, kind="other", launch=0)], slices=[host_slice(0, 1)], name="linked")
    (part,), notes = folded(run_of(more=[task(7, 1, kind="other")] * 3), linked)
    assert (part.name, notes) == ("linked", {"repeated-run": 1, "only-in-copy": 2})


@pytest.mark.parametrize(
    "other",
    [
        {"rank": 1},
        {"device": 1},
        {"shift": 200_000},
        {"middle": (400, 40, "b")},
        {"middle": (1400, 20, "b")},
        {"middle": (400, 20, "c")},
        {"more": [task(900, 1)]},
    ],
)
def test_a_run_that_only_looks_alike_is_kept(other):
    parts, notes = folded(run_of(rank=0), run_of(**other))
    assert (len(parts), notes) == (2, {})


def test_a_copy_with_no_rank_does_not_join_two_ranks():
    parts, _ = folded(run_of(90_000, device=None), run_of(rank=0), run_of(rank=1))
    assert [part.rank for part in parts] == [0, 1]


def test_runs_without_kernels_are_not_copies():
    assert len(folded(part_of(slices=[host_slice(0, 1)]), part_of(slices=[host_slice(5, 1)]))[0]) == 2
