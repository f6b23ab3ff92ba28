import json
import random
import sqlite3
import struct
from contextlib import closing, suppress

import numpy as np
import pyarrow as pa
import pytest

from npuscope.decoders.database import sqlite
from npuscope.decoders.database.tasks import is_wrapper
from npuscope.errors import BadInput
from tests.decoders.exports.uploads import KERNELS, NO_ID, T0, counts, decode, decode_all, kernel_database, rows, sql
from tests.parts import all_args
from tests.synthetic.database import write_database

FOREVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"


def test_synthetic_database_gives_what_was_written(tmp_path):
    written = write_database(tmp_path / "run.db", 5000, seed=3, rank=5)
    part, report = decode(tmp_path)
    assert (len(part.slices), len(part.tasks), len(part.steps)) == (written.host_slices, written.tasks, written.steps)
    assert written.host_slices + written.tasks == 5000
    kernels = rows(part.tasks, "duration_ns", "op_type", "launch", "operator", kind="compute")
    assert (len(kernels), sum(row[0] for row in kernels)) == (written.kernels, written.kernel_ns)
    slices, args = part.slices.to_pylist(), all_args(part)
    for _, op_type, launch, operator in kernels:
        assert (slices[launch]["name"], slices[operator]["name"]) == ("launch", f"aclnn{op_type}")
        assert slices[operator]["call_stack"].count("forward") == 12
    assert "Input Dims" in json.loads(args[slices[operator]["args"]])
    assert len(part.flows) == written.kernels
    for kind, source, target in rows(part.flows, "kind", "source", "target"):
        assert (kind, slices[source]["category"], slices[target]["category"]) == (
            "async_task_queue",
            "enqueue",
            "dequeue",
        )
    assert set(rows(part.tasks, "group", "device_id", kind="communication")) == {("60000_0_1767225000000000", 5)}
    assert "192.0.2.7" not in str(part.tasks.to_pylist()) + str(args)
    assert [pool.info.name for pool in part.pools] == ["PyTorch allocator"]
    assert (part.rank, [(device.id, device.chip) for device in part.devices]) == (5, [(5, "Ascend 910B")])
    assert not report.notes


def test_reading_in_pieces_on_threads_changes_nothing(tmp_path, monkeypatch):
    write_database(tmp_path / "run.db", 5000)
    whole, _ = decode(tmp_path)
    monkeypatch.setattr(sqlite, "_ROWS_PER_PIECE", 333)
    pieces, _ = decode(tmp_path, cores=2)
    assert (pieces.tasks, pieces.slices, pieces.args) == (whole.tasks, whole.slices, whole.args)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"blockDim": 3, "mixBlockDim": 6}, (3, 6, None, None)),
        ({"block_dim": 3, "mixBlockDim": 6}, (3, 6, None, None)),
        ({"blockDim": 3, "mixBlockDim": 6, "gridDim": "NULL", "waitNs": 9}, (3, 6, None, None)),
        ({"blockNum": 24, "mixBlockNum": 48}, (24, 48, None, None)),
        ({"blockNum": 24, "mixBlockNum": 0, "gridDim": 4, "blockDim": 3}, (24, 0, "2,1,1", "256,1,1")),
        ({"blockNum": 0, "mixBlockNum": 0, "gridDim": 5, "blockDim": 5}, (None, None, None, None)),
    ],
)
def test_each_layout_of_block_counts(tmp_path, columns, expected):
    added = "".join(f"ALTER TABLE COMPUTE_TASK_INFO ADD {name} DEFAULT {value};" for name, value in columns.items())
    added += "INSERT INTO STRING_IDS VALUES (3, '256,1,1'), (4, '2,1,1'), (5, 'N/A')"
    part, _ = decode(kernel_database(tmp_path / "a.db", KERNELS[:1], added))
    assert rows(part.tasks, "block_num", "mix_block_dim", "grid_dim", "block_dim") == [expected]


def test_wrappers_agree_with_brute_force():
    rng = random.Random(4)
    runs = []
    for slot in range(400):
        start, key = 100 * slot, (rng.randrange(2), rng.randrange(2), rng.randrange(3))
        runs += [(start, start + 50, NO_ID, *key)] * rng.randrange(2)
        runs += [(start + rng.randrange(9), start + 40, context, *key) for context in range(rng.randrange(3))]
    rng.shuffle(runs)
    expected = [
        outer[2] == NO_ID
        and any(run[2] != NO_ID and run[3:] == outer[3:] and outer[0] <= run[0] <= outer[1] for run in runs)
        for outer in runs
    ]
    names = ("startNs", "endNs", "contextId", "deviceId", "streamId", "taskId")
    assert is_wrapper(dict(zip(names, map(pa.array, np.array(runs).T), strict=True))).tolist() == expected
    assert any(expected)


def test_repeated_runs_take_their_own_pmu_values_in_csv_units(tmp_path):
    more = f"""
        INSERT INTO TASK VALUES ({T0 + 5}, {T0 + 9}, 0, -1, 0, 0, {NO_ID}, 2, 0);
        INSERT INTO STRING_IDS VALUES (3, 'aic_total_time'), (4, 'aic_l1_read_bw');
        CREATE TABLE TASK_PMU_INFO (globalTaskId, name, value NUMERIC);
        INSERT INTO TASK_PMU_INFO VALUES (0, 3, 1000), (0, 3, 2500.5), (0, 4, 7), (0, 4, 8), (0, 4, 9), (99, 3, 1)
    """
    part, report = decode(kernel_database(tmp_path / "a.db", KERNELS[:2], more))
    assert rows(part.tasks.sort_by("start_ns"), "name", "pmu:aicore_time(us)", "pmu:aic_l1_read_bw(GB/s)") == [
        ("add", 1.0, 7.0),
        ("add", 2.5005, 8.0),
        ("mul", None, None),
    ]
    assert counts(report) == {"unplaced-pmu": 2}


def test_what_op_summary_would_not_list_is_not_compute(tmp_path):
    more = f"""
        INSERT INTO STRING_IDS VALUES (3, 'COMMUNICATION'), (4, 'my range'), (5, 'allReduceAicpuKernel');
        UPDATE COMPUTE_TASK_INFO SET taskType = 3 WHERE globalTaskId = 1;
        INSERT INTO TASK VALUES ({T0}, {T0 + 1}, 0, 77, 8, 0, {NO_ID}, 2, 8), ({T0}, {T0}, 0, -1, 9, 0, {NO_ID}, 2, 9);
        CREATE TABLE MSTX_EVENTS (startNs, endNs, message, globalTid, connectionId);
        INSERT INTO MSTX_EVENTS VALUES ({T0}, NULL, 4, 5, 77);
        CREATE TABLE COMMUNICATION_SCHEDULE_TASK_INFO (name, globalTaskId);
        INSERT INTO COMMUNICATION_SCHEDULE_TASK_INFO VALUES (5, 9)
    """
    part, _ = decode(kernel_database(tmp_path / "a.db", KERNELS[:2], more))
    assert rows(part.tasks, "name", "kind", "launch") == [
        ("add", "compute", None),
        ("mul", "other", None),
        ("my range", "other", 0),
        ("allReduceAicpuKernel", "other", None),
    ]
    assert rows(part.slices, "name", "duration_ns") == [("my range", 0)]


@pytest.mark.parametrize("batch", [1, 1000])
def test_any_type_in_any_row(tmp_path, monkeypatch, batch):
    monkeypatch.setattr(sqlite, "_ROWS_PER_BATCH", batch)
    more = f"""
        UPDATE TASK SET startNs = CAST(startNs AS TEXT), streamId = '7', taskId = 1.0 WHERE globalTaskId = 1;
        UPDATE TASK SET streamId = 'N/A', taskId = x'00ff', deviceId = 1 << 40 WHERE globalTaskId = 2;
        UPDATE STRING_IDS SET value = CAST(x'61ff' AS TEXT) WHERE id = 12;
        INSERT INTO TASK (startNs, endNs) VALUES (NULL, {T0}), ({T0}, {T0 - 1}), ('soon', 'later')
    """
    part, report = decode(kernel_database(tmp_path / "a.db", KERNELS, more))
    assert rows(part.tasks, "start_ns", "duration_ns") == [kernel[1:] for kernel in KERNELS]
    assert rows(part.tasks, "name", "stream_id", "task_id") == [("add", 2, 0), ("mul", 7, 1), ("a\ufffd", None, None)]
    assert counts(report) == {"untimed-row": 3}


def test_early_memory_tables(tmp_path):
    path = sql(
        tmp_path / "a.db",
        f"""
        CREATE TABLE STRING_IDS (id, value);
        INSERT INTO STRING_IDS VALUES (1, 'aten::mm'), (2, 'PTA'), (5, 'a'), (6, 'b');
        CREATE TABLE OP_MEMORY (name, size, allocation_time, release_time, stream_ptr, device_id);
        INSERT INTO OP_MEMORY VALUES (1, 512, {T0}, NULL, 9, 0), (NULL, -64, NULL, {T0 + 1}, 9, 0);
        INSERT INTO OP_MEMORY VALUES (5, 8, {T0}, NULL, NULL, 0);
        CREATE TABLE MEMORY_RECORD (component, time_stamp, total_allocated, device_id);
        INSERT INTO MEMORY_RECORD VALUES (2, {T0}, 4096, 0);
        CREATE TABLE ENUM_MEMORY (id, name); INSERT INTO ENUM_MEMORY VALUES (5, 'allocate'), (6, 'release');
        CREATE TABLE NPU_OP_MEM (operatorName, addr, type, size, timestampNs, totalAllocate, deviceId);
        INSERT INTO NPU_OP_MEM VALUES (5, 4096, 5, 8, {T0}, 8, 0), (6, 4096, 6, 8, {T0 + 7}, 0, 0);
        """,
    )
    pytorch, ge = decode(path)[0].pools
    assert rows(pytorch.lifetimes, "size_bytes", "start", "end") == [(512, T0, None), (64, None, T0 + 1)]
    assert rows(pytorch.totals, "allocated_bytes") == [(4096,)]
    assert rows(ge.lifetimes, "name", "address", "end") == [("a", 4096, T0 + 7)]


@pytest.mark.parametrize(
    "trap",
    [
        f"CREATE VIEW CANN_API AS {FOREVER} SELECT i AS startNs, i AS endNs, i AS name FROM n",
        f"CREATE VIEW NPU_INFO AS {FOREVER} SELECT max(i) AS id, 'x' AS name FROM n",
        f"CREATE TRIGGER t AFTER UPDATE ON TASK BEGIN SELECT ({FOREVER} SELECT max(i) FROM n); END",
        "ALTER TABLE TASK ADD modelId AS (length(zeroblob(5)) + abs(-9223372036854775807 - 1 + 0 * taskId))",
        f"CREATE VIEW v AS {FOREVER} SELECT i AS rowid, i AS id, i AS name FROM n;"
        "CREATE VIRTUAL TABLE NPU_INFO USING fts5(id, name, content=v)",
    ],
)
def test_code_in_the_file_is_never_run(tmp_path, trap):
    path = kernel_database(tmp_path / "a.db", KERNELS, trap)
    before = path.read_bytes()
    part, report = decode(path)
    assert rows(part.tasks, "name", "start_ns", "duration_ns", "model_id") == [(*kernel, None) for kernel in KERNELS]
    assert "damaged-table" not in counts(report)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


def test_a_database_of_endless_views_is_listed_as_unknown(tmp_path):
    sql(tmp_path / "a.db", f"CREATE VIEW TASK AS {FOREVER} SELECT i AS startNs, i AS endNs FROM n")
    parts, report = decode_all(tmp_path)
    assert parts == []
    assert "none of the tables" in report.files["a.db"].reason


def test_pages_that_repeat_without_end_cost_their_table(tmp_path):
    filler = f"CREATE TABLE CANN_API AS {FOREVER} SELECT {T0} startNs, {T0} endNs, 0 name FROM n LIMIT 3000"
    path = kernel_database(tmp_path / "a.db", KERNELS, filler)
    with closing(sqlite3.connect(path)) as connection:
        (root,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'CANN_API'").fetchone()
    content = bytearray(path.read_bytes())
    for page in range(root, root + 6):  # six levels, each of which points 400 times at the next
        pointers = struct.pack(">400H", *range(1000, 3000, 5))
        body = (struct.pack(">BHHHBI", 5, 0, 400, 1000, 0, page + 1) + pointers).ljust(1000, b"\0")
        content[(page - 1) * 4096 : page * 4096] = (body + struct.pack(">IB", page + 1, 1) * 400).ljust(4096, b"\0")
    path.write_bytes(content)
    part, report = decode(path)
    assert (len(part.tasks), len(part.slices), counts(report)) == (3, 0, {"damaged-table": 1})


def test_a_write_ahead_log_is_reported(tmp_path):
    path = kernel_database(tmp_path / "a.db", KERNELS)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; DELETE FROM TASK")
        part, report = decode(tmp_path)
    assert len(part.tasks) == 3
    assert counts(report) == {"write-ahead-log": 1}


def test_a_cut_database_is_refused_with_the_cause(tmp_path):
    path = tmp_path / "ascend_pytorch_profiler_0.db"
    write_database(path, 2000)
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(BadInput, match="damaged or cut short"):
        decode(path)


def test_damaged_bytes_give_a_result_or_a_refusal(tmp_path):
    path = tmp_path / "ascend_pytorch_profiler_0.db"
    write_database(path, 200)
    clean, rng, decoded = path.read_bytes(), random.Random(1), 0
    for _ in range(25):
        content = bytearray(clean)
        for _ in range(rng.choice([5, 50, 300])):
            content[rng.randrange(100, len(content))] = rng.randrange(256)
        path.write_bytes(content)
        with suppress(BadInput):
            decoded += len(decode_all(path)[0])
    assert decoded
