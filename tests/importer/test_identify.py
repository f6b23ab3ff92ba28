import pytest

from npuscope.importer.identify import find_sources
from npuscope.schema.report import Report
from npuscope.storage.upload_files import list_files
from tests.decoders.exports.uploads import KERNELS, kernel_csv, kernel_database, put, sql, trace

OUT, PROF, EXPORT = "ASCEND_PROFILER_OUTPUT", "PROF_000001_20260101000000000_A", "mindstudio_profiler_output"
RAW = ["host/info.json", "host/data/aging.api_event.data.slice_0", "device_0/data/stars_soc.data.0.slice_0"]
MSPROF = ["msprof_20260101000001.db", f"{EXPORT}/msprof_20260101000002.json", f"{EXPORT}/op_summary_20260101000009.csv"]


def under(folder, names):
    return [f"{folder}/{name}" for name in names]


RANK = [
    "profiler_info_0.json",
    "FRAMEWORK/torch.op_range",
    *under(OUT, ["ascend_pytorch_profiler_0.db", "trace_view.json", "kernel_details.csv"]),
    *under(PROF, RAW + MSPROF),
]


def write(root, paths):
    for path in paths:
        if path.endswith(".db"):
            kernel_database(root / path, KERNELS)
        elif path.endswith(".csv"):
            put(root / path, kernel_csv(KERNELS, op_summary="op_summary" in path))
        else:
            put(root / path, "{}" if "info" in path else trace(KERNELS) if ".json" in path else "bytes")


def find(root):
    report = Report()
    return find_sources(list_files(root), report), report


LAYOUTS = {
    "a rank folder": [under("w_1_ascend_pt", RANK)],
    "the contents of a rank folder": [RANK],
    "the contents of an output folder": [["ascend_pytorch_profiler_3.db", "trace_view.json", "kernel_details.csv"]],
    "ranks at any depth": [under("a.zip/job/data/r0", RANK), under("a.zip/job/host/node1/r1", RANK)],
    "a capture": [under(PROF, RAW + MSPROF)],
    "the contents of a capture": [RAW + MSPROF],
    "a capture exported twice": [[*MSPROF, "msprof_20260301000001.db", f"{EXPORT}/msprof_20260301000002.json"]],
    "captures side by side": [under("out/PROF_1", RAW), under("out/PROF_2", RAW + MSPROF)],
    "a text export beside its capture": [["trace_view.json", *under(PROF, MSPROF)]],
    "a stranger's trace beside a capture": [["gpu.json"], under(PROF, RAW)],
    "an earlier capture in a rank folder": [RANK, under("PROF_000001_20250101000000000_A", RAW)],
    "loose databases": [[f"ascend_pytorch_profiler_{rank}.db", f"profiler_info_{rank}.json"] for rank in (0, 1, 10)],
    "loose ranks": [[f"trace_view_rank{rank}.json", f"rank_{rank}_kernel_details.csv"] for rank in (0, 1)],
    "loose exports": [[f"msprof_2026010100{at}00.json", f"op_summary_2026010100{at}02.csv"] for at in (10, 20)],
    "loose slices": [["msprof_slice_0_20260101000001.json", "msprof_slice_1_20260101000004.json"]],
    "two unrelated traces": [["before.json"], ["after.json"]],
    "two traces that the vendor named": [["trace_view.json"], ["msprof_20260101000002.json"]],
    "a second trace in an output folder": [under(OUT, ["trace_view.json", "kernel_details.csv"]), [f"{OUT}/gpu.json"]],
    "a downloaded copy": [["trace_view.json"], ["trace_view (1).json"]],
    "a trace beside another run's database": [["ascend_pytorch_profiler_0.db"], ["gpu.json"]],
    "a renamed trace and its kernels": [["step5.json", "kernels.csv"]],
    "files of different ranks": [["rank0.json"], ["rank1.csv"]],
    "iterations of 2023": [under("device_0", ["timeline/msprof_0_1_1.json", "timeline/msprof_0_1_2.json"])],
    "users' folders with the profiler's names": [["host/a.json"], ["data/a.json"], ["summary/a.json"]],
}


@pytest.mark.parametrize("runs", LAYOUTS.values(), ids=LAYOUTS)
def test_files_are_grouped_by_process(tmp_path, runs):
    write(tmp_path, [path for run in runs for path in run])
    sources, report = find(tmp_path)
    assert sorted(sorted(file.path for file in source.files) for source in sources) == sorted(map(sorted, runs))
    assert not report.files


def test_hundreds_of_ranks_keep_their_names(tmp_path):
    write(tmp_path, [f"rank{rank}_ascend_pt/{OUT}/kernel_details.csv" for rank in range(300)])
    assert {source.name for source in find(tmp_path)[0]} == {f"rank{rank}_ascend_pt" for rank in range(300)}


@pytest.mark.parametrize(
    ("path", "content", "reason"),
    [
        ("trace_view.json", b"", "empty"),
        ("__MACOSX/run/._trace_view.json", b"\0\5\26\7", "macOS"),
        ("._kernel_details.csv", b"\0\5\26\7", "macOS"),
        ("run/.DS_Store", b"\0\0\0\1Bud1", "macOS"),
        ("PROF_1/device_0/sqlite/ascend_task.db", b"x", "earlier export"),
        ("PROF_1/host/data/all_file.complete", b"x", "earlier export"),
        ("op_statistic.csv", b"OP Type,Count\nAdd,1\n", "summary"),
        ("communication_matrix.json", b"{}", "summary"),
        ("profiler_metadata.json", b"{}", "only describes a run"),
        ("profiler_info_0.json", b"{}", "none of that run's data"),
        ("kernel_details.csv", kernel_csv(KERNELS).encode("utf-16"), "UTF-16"),
        ("kernel_details.csv", b"Name,Type\nadd,Add\n", "lacks the columns"),
        ("ascend_pytorch_profiler.db", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("other.db", b"SQLite format 3\0" + b"\xff" * 500, "damaged"),
        ("notes.txt", b"name, event, component\n", "not a capture"),
    ],
)
def test_every_other_file_gets_its_own_reason(tmp_path, path, content, reason):
    put(tmp_path / path, content)
    sources, report = find(tmp_path)
    assert sources == []
    assert not report.files[path].used
    assert reason in report.files[path].reason


def test_content_decides_whatever_the_name(tmp_path):
    kernel_database(tmp_path / "a/upload", KERNELS)
    put(tmp_path / "b/op_statistic.csv", kernel_csv(KERNELS))
    put(tmp_path / "c/kernel_details.csv", trace(KERNELS))
    sql(tmp_path / "d/msprof_20260101000001.db", "CREATE TABLE TASK (title, due)")
    assert [source.files[0].kind for source in find(tmp_path)[0]] == ["database", "kernel_details", "trace"]


def test_lanes_that_msprof_writes_twice_are_left_out(tmp_path):
    write(tmp_path, under(EXPORT, ["msprof_20260101000002.json", "step_trace_20260101000002.json"]))
    (source,), report = find(tmp_path)
    assert [file.name for file in source.files] == ["msprof_20260101000002.json"]
    assert "same events" in report.files[f"{EXPORT}/step_trace_20260101000002.json"].reason
