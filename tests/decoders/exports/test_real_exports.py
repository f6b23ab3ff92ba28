"""Real exports, held against the figures that the vendor's tools wrote beside them."""

import csv
import json
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing

import pytest

from npuscope.decoders.database.sqlite import read_only_uri
from npuscope.schema.vocabulary import Role
from tests.corpus import CORPUS, needs_corpus
from tests.decoders.exports.uploads import counts, decode, decode_all, rows
from tests.parts import all_args

pytestmark = needs_corpus
EXPORTS = CORPUS / "exports"
CNN = {"compute": 187, "communication": 4}


def vendor_rows(folder, pattern):
    (path,) = folder.rglob(pattern)
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream))


def covered_us(intervals):
    total = reach = 0
    for start, duration in sorted(intervals):
        total += max(0, start + duration - max(start, reach))
        reach = max(reach, start + duration)
    return total / 1000


@pytest.mark.parametrize(
    ("name", "ranks", "level", "tasks"),
    [
        ("llm-csv-only", [0], 2, {"compute": 2448, "communication": 15}),
        ("msprof-2024", [None], None, {"compute": 1, "other": 4}),
        ("msprof-spmm", [None], None, {"compute": 21, "other": 4}),
        ("msprof-torch-add", [None], None, {"compute": 2100, "other": 13}),
        ("old-msprof-db", [None], None, {"compute": 11, "other": 13}),
        ("static-graph-csv", [1], 1, {"compute": 20, "communication": 2}),
        ("torch-db-level0", [0], 0, CNN | {"other": 346}),
        ("torch-db-two-ranks", [0, 1], 1, CNN | {"other": 348}),
        ("torch-text-level0", [0], 0, CNN | {"other": 346}),
        ("torch-text-two-ranks", [0, 1], 1, CNN | {"other": 348}),
    ],
)
def test_every_folder_loads_and_every_file_has_a_verdict(name, ranks, level, tasks):
    parts, report = decode_all(EXPORTS / name)
    assert [(part.rank, part.level) for part in parts] == [(rank, level) for rank in ranks]
    assert all(Counter(part.tasks["kind"].to_pylist()) == tasks for part in parts)
    assert len(report.files) == sum(path.is_file() for path in (EXPORTS / name).rglob("*"))
    assert all(entry.kind != "unknown" and (entry.used or entry.reason) for entry in report.files.values())
    assert not counts(report).keys() & {"kernel-not-in-csv", "kernel-only-in-csv", "unplaced-pmu"}


@pytest.mark.parametrize(
    "name", ["llm-csv-only", "msprof-2024", "msprof-spmm", *(f"torch-text-two-ranks/rank{n}_ascend_pt" for n in (0, 1))]
)
def test_operators_add_up_to_op_statistic(name):
    durations = defaultdict(list)
    for op_type, core, duration in rows(
        decode(EXPORTS / name)[0].tasks, "op_type", "task_type", "duration_ns", kind="compute"
    ):
        durations[op_type, core].append(duration)
    expected = vendor_rows(EXPORTS / name, "op_statistic*.csv")
    assert {key: (len(found), sum(found) / 1000) for key, found in durations.items()} == {
        (row["OP Type"], row["Core Type"]): (int(row["Count"]), pytest.approx(float(row["Total Time(us)"]), abs=0.01))
        for row in expected
    }


@pytest.mark.parametrize(
    "name",
    [
        *("llm-csv-only", "torch-db-level0", "torch-text-level0"),
        *(f"torch-{form}-two-ranks/rank{rank}_ascend_pt" for form in ("db", "text") for rank in (0, 1)),
    ],
)
def test_busy_time_equals_the_vendors_step_totals(name):
    if database := next((EXPORTS / name).rglob("analysis.db"), None):
        with closing(sqlite3.connect(read_only_uri(database), uri=True)) as connection:
            (expected,) = connection.execute("SELECT computing, communication FROM StepTraceTime")
    else:
        (row,) = vendor_rows(EXPORTS / name, "step_trace_time.csv")
        expected = float(row["Computing"]), float(row["Communication"])
    tasks = decode(EXPORTS / name)[0].tasks
    found = [covered_us(rows(tasks, "start_ns", "duration_ns", kind=kind)) for kind in ("compute", "communication")]
    assert found == pytest.approx(expected, abs=0.2)


SAME_RUNS = {"msprof-torch-add": "910b-torch-add", "msprof-spmm": "910b-spmm", "msprof-2024": "310b-addcmul"}
ROUTES = {"database": (".db",), "trace and CSV": (".json", ".csv"), "CSV": (".csv",)}
DESCRIPTION = (
    *("name", "device_id", "stream_id", "task_id", "context_id", "model_id", "task_type", "op_type", "op_state"),
    *("block_num", "mix_block_dim", "input_shapes", "input_formats", "input_data_types", "output_shapes"),
)


def kernels(part):
    return [row for row in part.tasks.sort_by("start_ns").to_pylist() if row["kind"] == "compute"]


@pytest.mark.parametrize(
    ("name", "route"),
    [(name, route) for name in SAME_RUNS for route in ROUTES if (name, route) != ("msprof-2024", "database")],
)
def test_each_route_gives_the_kernels_of_the_raw_capture(name, route):
    raw, _ = decode(CORPUS / "raw" / SAME_RUNS[name])
    part, _ = decode(EXPORTS / name, lambda file: file.name.endswith(ROUTES[route]))
    assert len(part.tasks) == len(raw.tasks)
    # The 2024 release is 2,421 ns earlier than today's msprof, whose floats put it 33 ns before the exact times.
    shift = 2421 + 33 if name == "msprof-2024" else 0
    for ours, theirs in zip(kernels(part), kernels(raw), strict=True):
        assert [ours[field] for field in DESCRIPTION] == [theirs[field] for field in DESCRIPTION]
        assert abs(ours["start_ns"] + shift - theirs["start_ns"]) <= 2
        assert abs(ours["duration_ns"] - theirs["duration_ns"]) <= 1


@pytest.mark.parametrize("name", ["msprof-torch-add", "msprof-spmm"])
def test_database_pmu_values_equal_the_csv(name):
    database, text = (
        kernels(decode(EXPORTS / name, lambda file, end=end: file.name.endswith(end))[0]) for end in (".db", ".csv")
    )
    metrics = [key for key in text[0] if key.startswith("pmu:") and "utilization" not in key]
    assert len(metrics) == 24
    for ours, theirs in zip(database, text, strict=True):
        assert [ours[key] for key in metrics] == pytest.approx([theirs[key] for key in metrics], abs=0.001)


@pytest.mark.parametrize("form", ["db", "text"])
def test_a_kernel_leads_to_its_operator_and_call_stack(form):
    part, _ = decode(EXPORTS / f"torch-{form}-two-ranks/rank1_ascend_pt")
    slices, args = part.slices.to_pylist(), [json.loads(text) for text in all_args(part)]
    for kernel in kernels(part):
        assert slices[kernel["operator"]]["category"] == "cpu_op"
        assert slices[kernel["operator"]]["start_ns"] < slices[kernel["launch"]]["start_ns"]
    operator = next(row for row in slices if row["name"] == "aten::convolution")
    convolution = args[operator["args"]]
    assert convolution["Input Dims"].startswith("32,3,224,224;")
    assert convolution["Input type"].startswith("float;")
    assert "conv.py" in operator["call_stack"]
    assert Counter(part.flows["kind"].to_pylist()) == {"async_task_queue": 159, "fwdbwd": 27}
    assert rows(part.steps, "step") == [(50,)]
    assert "203.0.113" not in str(part.tasks["group"].to_pylist()) + str(args)


@pytest.mark.parametrize("form", ["db", "text"])
def test_memory_is_counted_once(form):
    part, _ = decode(EXPORTS / f"torch-{form}-two-ranks/rank1_ascend_pt")
    assert [(pool.info.name, pool.info.device_id, len(pool.lifetimes), len(pool.totals)) for pool in part.pools] == [
        ("PyTorch allocator", 1, 127, 381),
        ("GE allocator", 1, 57, 114),
    ]
    assert max(part.pools[0].totals["allocated_bytes"].to_pylist()) == 1_245_688_832
    assert part.pools[0].lifetimes["size_bytes"][0].as_py() == 19_268_096
    roles = Counter(track.role for track in part.tracks if track.role and track.kind == "counter")
    assert roles == {"device_memory": 1, "process_memory": 1, Role.MODULE_MEMORY: 4, Role.MEMORY_PART: 4}


def test_static_graph_peaks_where_lifetimes_include_their_last_node():
    part, report = decode(EXPORTS / "static-graph-csv")
    (pool,) = (pool for pool in part.pools if pool.info.graph_id == 0)
    blocks = rows(pool.lifetimes, "start", "end", "size_bytes")
    live = [
        sum(size for start, end, size in blocks if start <= node <= (99 if end is None else end)) for node in range(60)
    ]
    assert (live.index(max(live)), round(max(live) / 1024, 2)) == (27, 6152.74)
    assert "1.69512E+15" in report.files["ASCEND_PROFILER_OUTPUT/memory_record.csv"].reason
