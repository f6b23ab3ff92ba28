import json
import random

import pytest

from npuscope.schema.args import Args
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import Role
from tests.decoders.trace.builders import (
    ASCEND,
    CANN,
    COMMUNICATION,
    EPOCH_NS,
    HARDWARE,
    OVERLAP,
    complete,
    decode,
    event,
    flow,
    kernel,
    micros,
    named,
    rows,
)


@pytest.mark.parametrize("first_id", [1, 2**53, 2**64, 10**30])
@pytest.mark.parametrize("quote", ['"', ""])
def test_back_to_back_kernels_keep_their_times_and_arrows(tmp_path, first_id, quote):
    chance = random.Random(first_id)
    events, expected, start = [], [], EPOCH_NS + 10**6
    for index in range(300):
        duration, host = chance.randint(1, 200), EPOCH_NS + index * 100
        identifier = str(first_id + index) if quote else first_id + index
        events += [
            kernel(f"kernel{index}", start, duration, task=index),
            complete(f"op{index}", host, 100, cat="cpu_op"),
            complete(f"call{index}", host + 10, 100, CANN),
            flow("s", "async_npu", identifier, host),
            flow("f", "async_npu", identifier, start, HARDWARE, 2),
            flow("s", "HostToDevice", identifier, host + 10 + chance.randrange(100), CANN),
            flow("f", "HostToDevice", identifier, start, HARDWARE, 2),
        ]
        expected.append((start, duration, index))
        start += duration
    chance.shuffle(events)
    content = json.dumps(events + ASCEND)
    if not quote:
        content = content.replace('"ts": "', '"ts": ').replace('", "dur"', ', "dur"').replace('", "cat"', ', "cat"')
    result = decode(tmp_path, content)
    assert sorted(rows(result.part.tasks, "start_ns", "duration_ns", "task_id")) == expected
    assert result.linked("launch") == {f"kernel{index}": f"call{index}" for index in range(300)}
    assert result.linked("operator") == {f"kernel{index}": f"op{index}" for index in range(300)}
    assert (len(result.part.flows), result.notes) == (0, {})


@pytest.mark.parametrize(
    ("written", "nanoseconds"),
    [("0.72003125", 720), ("1.5e3", 1_500_000), ("0.0005", 1), ('"7"', 7000), ("1736412474758637.41", EPOCH_NS)],
)
def test_times_are_exact_however_they_are_written(tmp_path, written, nanoseconds):
    result = decode(tmp_path, f'[{{"ph": "X", "name": "op", "ts": {written}, "dur": {written}}}]')
    assert result.slices == [("op", nanoseconds, nanoseconds)]


def test_slices_that_cross_are_all_kept(tmp_path):
    chance = random.Random(1)
    spans = [("a", 3000, 3776), ("b", 5000, 2000)]
    spans += [(f"op{index}", chance.randrange(9000), chance.randrange(9000)) for index in range(200)]
    result = decode(tmp_path, [*(complete(*span) for span in spans), *(kernel(*span) for span in spans), *ASCEND])
    assert result.slices == rows(result.part.tasks, "name", "start_ns", "duration_ns") == spans


def test_an_event_at_time_zero_disturbs_nothing(tmp_path):
    events = [complete("stray", 0, 5), complete("op", EPOCH_NS, 50), kernel("Add", EPOCH_NS + 99, 7), *ASCEND]
    events += [flow("s", "async_npu", 1, EPOCH_NS), flow("f", "async_npu", 1, EPOCH_NS + 99, HARDWARE, 2)]
    result = decode(tmp_path, events)
    assert result.slices == [("stray", 0, 5), ("op", EPOCH_NS, 50)]
    assert result.linked("operator") == {"Add": "op"}


def test_arrows_that_fork_dangle_or_run_backwards(tmp_path):
    events = [
        complete("outer", 1000, 900, CANN),
        complete("inner", 1100, 100, CANN),
        *(kernel(name, start, 10) for name, start in (("one", 5000), ("two", 5010), ("orphan", 6000), ("early", 500))),
        flow("s", "HostToDevice", "fork", 1500, CANN),
        flow("f", "HostToDevice", "fork", 5000, HARDWARE, 2),
        flow("f", "HostToDevice", "fork", 5010, HARDWARE, 2),
        flow("f", "HostToDevice", "no start", 6000, HARDWARE, 2),
        flow("s", "HostToDevice", "no finish", 1500, CANN),
        flow("s", "HostToDevice", "no slice", 3000, CANN),
        flow("f", "HostToDevice", "no slice", 6000, HARDWARE, 2),
        flow("s", "HostToDevice", "skewed", 1150, CANN),
        flow("f", "HostToDevice", "skewed", 500, HARDWARE, 2),
    ]
    result = decode(tmp_path, events + ASCEND)
    assert result.linked("launch") == {"one": "outer", "two": "outer", "orphan": None, "early": "inner"}
    assert result.notes == {"flow-without-start": 1, "flow-without-finish": 1, "flow-without-slice": 1}


def test_equal_ids_of_different_categories_are_different_arrows(tmp_path):
    events = [
        complete(name, 100 * index, 50) for index, name in enumerate(("enqueue", "forward", "dequeue", "backward"))
    ]
    events += [flow("s", "async_task_queue", 7, 0), flow("s", "fwdbwd", 7, 100)]
    events += [flow("f", "async_task_queue", 7, 200), flow("f", "fwdbwd", "7", 300)]
    flows = decode(tmp_path, events).part.flows
    assert rows(flows, "kind", "source", "target") == [("async_task_queue", 0, 2), ("fwdbwd", 1, 3)]


def test_a_task_without_an_arrow_finds_its_call_by_connection_id(tmp_path):
    calls = [
        complete(f"call{index}", index, 1, CANN, args={"connection_id": key}) for index, key in enumerate((4, 5, 5))
    ]
    tasks = [kernel(f"task{key}", 50, 1, connection_id=key) for key in (4, 5, -1, 2**64 - 1)]
    assert list(decode(tmp_path, calls + tasks + ASCEND).linked("launch").values()) == ["call0", None, None, None]


@pytest.mark.parametrize(
    ("name", "task_type", "kind"),
    [
        ("Add", "AI_CORE", "compute"),
        ("Add", "KERNEL_AIVEC", "compute"),
        ("Dropout", "DSA_SQE", "compute"),
        ("Unique", "AI_CPU", "compute"),
        ("Attention", "MIX_AIC", "compute"),
        ("allreduceAivKernel", "KERNEL_AIVEC", "other"),
        ("KERNEL_AICPU", "KERNEL_AICPU", "other"),
        ("MEMCPY_ASYNC", "SDMA_SQE", "other"),
        ("EVENT_WAIT", "EVENT_WAIT", "other"),
    ],
)
def test_task_fields(tmp_path, name, task_type, kind):
    events = [kernel(name, EPOCH_NS, 5, 4, 9, task_type), complete("Computing", EPOCH_NS, 5, OVERLAP, 0), *ASCEND]
    result = decode(tmp_path, events)
    columns = ("kind", "runtime_type", "device_id", "stream_id", "task_id", "model_id", "context_id")
    assert rows(result.part.tasks, *columns) == [(kind, task_type, 3, 4, 9, None, None)]
    assert (result.slices, result.notes) == ([], {"derived-intervals": 1})


@pytest.mark.parametrize("address", ["10.170.22.98%enp67s0f5", "fe80::1:2%eth0"])
def test_collectives_come_once_and_without_addresses(tmp_path, address):
    def piece(start, task):
        args = {"notify_id": "0", "stream id": 4, "task id": task, "task type": "SDMA", "Group Name": f"{address}_1"}
        return complete("Memcpy", start, 20, COMMUNICATION, 1, args=args)

    threads = [(0, f"Group {address}_60000_0_17 Communication"), (1, "Plane 0")]
    events = [
        complete("hcom_allReduce__5_0_1", EPOCH_NS, 10**7, COMMUNICATION, 0),
        kernel("SDMA", EPOCH_NS + 1, 20, 4, 8, "SDMA"),
    ]
    events += [piece(EPOCH_NS, 8), piece(EPOCH_NS, 9), piece(EPOCH_NS + 10**6, 8)]
    result = decode(tmp_path, events + ASCEND + named(COMMUNICATION, "HCCL", threads, "NPU"))
    assert rows(result.part.tasks, "name", "kind", "task_id", "group", "op_type") == [
        ("Memcpy", "other", 8, None, None),
        ("Memcpy", "other", 9, None, None),
        ("Memcpy", "other", 8, None, None),
        ("hcom_allReduce__5_0_1", "communication", None, "60000_0_17", "hcom_allReduce_"),
    ]
    assert json.loads(Args(result.part.args)[result.part.tasks["args"][0].as_py()])["Group Name"] == "1"
    assert result.notes == {"repeated-pieces": 1}


def test_device_lanes_are_known_when_the_metadata_was_cut_off(tmp_path):
    events = [kernel("Add", EPOCH_NS, 5), complete("Computing", EPOCH_NS, 5, OVERLAP, 0, args={})]
    result = decode(tmp_path, json.dumps(events)[:-1])
    assert rows(result.part.tasks, "name", "kind", "device_id") == [("Add", "compute", 3)]
    assert result.slices == []


def test_lanes_are_known_under_the_names_that_merging_tools_give(tmp_path):
    events = [kernel("Add", 1, 5), complete("send", 1, 5, 9)]
    events += named(HARDWARE, "rank0_Ascend Hardware") + named(9, "Communication", [(1, "socket")])
    result = decode(tmp_path, events)
    assert (result.part.tasks["name"].to_pylist(), result.names) == (["Add"], ["send"])


def test_the_2023_layout(tmp_path):
    args = {"Task Type": "AI_CORE", "Stream Id": 4, "Task Id": 5}
    events = named(3, "Ascend Hardware", [(4, "Stream 4"), (10044, "Step Trace(Model ID:0)")], "NPU") * 2
    events += [
        {"name": "Cast", "pid": 3, "tid": 4, "ts": 56635854722.940006, "dur": 23.51, "args": args, "ph": "X"},
        complete("Iteration 1", 1000, 500, 3, 10044),
        complete("Iteration 2", 2000, 500, 3, 10044),
        event("s", "Bound", 1500, 3, 10044, cat="Data_aug Bound", id="Bound 1"),
        event("t", "Bound", 2000, 3, 10044, cat="Data_aug Bound", id="Bound 1"),
    ]
    part = decode(tmp_path, events, "msprof_6_0_1.json").part
    assert rows(part.tasks, "start_ns", "device_id", "stream_id", "task_id") == [(56635854722940, 6, 4, 5)]
    assert part.tracks == [Track("Ascend Hardware", "Step Trace(Model ID:0)", device_id=6)]
    assert rows(part.flows, "source", "target") == [(0, 1)]


def test_counters_keep_their_units_and_memory_is_in_bytes(tmp_path):
    samples = [
        (1, "APP/Memory", {"KB": 18816.5}),
        (1, "Device/Memory", {"KB": 0.211914063}),
        (2, "HBM 0/Read", {"Read(MB/s)": 9.5}),
        (2, "AI Core Freq", {"MHz": "1800"}),
        (2, "read_ost", {"value": 4, "acc_id": 3}),
        (2, "read_ost", {"acc_id": 4, "value": 5}),
        (2, "queue", {"waiting": 1, "running": 2e1, "state": "busy"}),
    ]
    events = [
        {"ph": "C", "name": name, "pid": pid, "ts": micros(EPOCH_NS), "args": args} for pid, name, args in samples
    ]
    part = decode(tmp_path, events + named(1, "NPU MEM", label="NPU 2") + named(2, "Other")).part
    assert [(part.tracks[track], value) for track, value in rows(part.counters, "track", "value")] == [
        (Track("Memory", "Process", "counter", 2, "bytes", Role.PROCESS_MEMORY), 19_268_096),
        (Track("Memory", "Device", "counter", 2, "bytes", Role.DEVICE_MEMORY), 217),
        (Track("Other", "HBM 0/Read", "counter", unit="MB/s"), 9.5),
        (Track("Other", "AI Core Freq", "counter", unit="MHz"), 1800),
        (Track("Other", "read_ost 3", "counter"), 4),
        (Track("Other", "read_ost 4", "counter"), 5),
        (Track("Other", "queue waiting", "counter"), 1),
        (Track("Other", "queue running", "counter"), 20),
    ]
    assert set(part.counters["at_ns"].to_pylist()) == {EPOCH_NS}
