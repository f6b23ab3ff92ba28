"""torch_npu's FRAMEWORK files, on synthetic ones."""

import json
import struct

import numpy as np
import pytest

from npuscope.demo.capture.files import MONOTONIC_NS, ORIGIN_NS, PROCESS, host_ticks
from npuscope.demo.capture.work import Kernel
from npuscope.demo.capture.write import write_capture
from npuscope.schema.args import Args
from npuscope.services.launches import call_stack, launch_of
from tests.client import profile_of
from tests.corpus import CORPUS, needs_corpus
from tests.decoders.exports.uploads import counts, decode, put, rows
from tests.synthetic.framework import (
    ALLOCATE,
    DEQUEUE_END,
    DEQUEUE_START,
    ENQUEUE_END,
    ENQUEUE_START,
    Event,
    frame_name,
    mark,
    operator,
)

CALL, RETURN, C_CALL, C_RETURN = range(4)
NAMES = {1: "train.py(9): main", 2: "Linear######140", 2**64 - 1: "<built-in function mm>", 4: "Linear######150"}


def write_items(folder, name, *items):
    put(folder / f"FRAMEWORK/torch.{name}", b"".join(items))


def write_frames(folder, events, name_field=1):
    """Events are (time, thread, name, event)."""
    packed = (struct.pack("<4QB", host_ticks(at), thread, PROCESS, name, event) for at, thread, name, event in events)
    write_items(folder, "python_tracer_hash", *(frame_name(key, name, name_field) for key, name in NAMES.items()))
    return put(folder / "FRAMEWORK/torch.python_tracer_func", b"".join(packed))


def frames_of(part):
    found = rows(part.slices, "category", "name", "start_ns", "duration_ns")
    return sorted((start - ORIGIN_NS, length, name) for kind, name, start, length in found if kind == "python_function")


@pytest.fixture
def folder(tmp_path):
    """One kernel, whose operator starts 1 ms into the capture."""
    write_capture(tmp_path, [Kernel("mm", "MatMul")], framework=True, device=3)
    return tmp_path


def test_python_frames_give_a_kernel_its_call_stack(folder):
    events = [(200, 4, CALL), (300, 0, RETURN), (400, 2, CALL), (500, 2**64 - 1, C_CALL)]
    events += [(2_000_000, 0, C_RETURN), (2_000_100, 0, RETURN), (100, 1, CALL)]
    write_frames(folder, [(at, PROCESS, name, event) for at, name, event in events])
    part, report = decode(folder)
    profile = profile_of(part)
    stack = call_stack(profile, launch_of(profile, 0)["host_calls"])
    assert stack == ["<built-in function mm>", "nn.Module: Linear_1", "train.py(9): main"]
    assert (counts(report), all(file.used for file in report.files.values())) == ({}, True)


@pytest.mark.parametrize("seed", range(8))
def test_frames_match_a_replay_of_each_stack(folder, seed):
    rng = np.random.default_rng(seed)
    events = [
        (10 * int(at), int(thread), 1, int(event)) for at, thread, event in rng.integers([40, 2, 4], size=(80, 3))
    ]
    expected, unpaired = [], 0
    for thread in range(2):
        stack, own = [], sorted((event for event in events if event[1] == thread), key=lambda event: event[0])
        for at, *_, event in own:
            if event in (CALL, C_CALL):
                stack.append(at)
            elif stack:
                expected.append((stack.pop(), at))
            else:
                unpaired += 1
        expected += [(start, own[-1][0]) for start in stack]
    write_frames(folder, events)
    part, report = decode(folder)
    assert frames_of(part) == sorted((start, end - start, NAMES[1]) for start, end in expected)
    assert counts(report).get("unpaired-records", 0) == unpaired


def test_frames_of_a_killed_run_are_kept_without_their_names(folder):
    calls = write_frames(folder, [(100, 7, 1, CALL), (150, 7, 1, 9), (200, 7, 0, RETURN), (300, 7, 1, CALL)])
    put(calls, calls.read_bytes()[:-1])
    calls.with_suffix(".python_tracer_hash").unlink()
    part, report = decode(folder)
    assert (frames_of(part), counts(report)) == ([(100, 100, "1")], {"damaged-records": 2, "unknown-name": 1})
    put(calls, b"1")
    assert frames_of(decode(folder)[0]) == []


def test_frame_names_of_the_release_that_numbers_their_field_2(folder):
    write_frames(folder, [(100, 7, 1, CALL), (200, 7, 0, RETURN)], name_field=2)
    assert frames_of(decode(folder)[0]) == [(100, 100, NAMES[1])]


@needs_corpus
def test_the_reported_old_frame_names():
    part, report = decode(CORPUS / "reported/old-frame-names")
    assert ([name for *_, name in frames_of(part)], counts(report)) == (["train.py(12): forward"], {})


def test_operators_of_the_release_between_two_layouts(tmp_path):
    write_items(tmp_path, "op_range", operator(10, 90, {3: "aten::mm", 4: "float", 5: "2,3", 6: "tensors", 8: "a.py"}))
    part, _ = decode(tmp_path)
    assert part.slices["name"].to_pylist() == ["aten::mm"]
    assert json.loads(Args(part.args)[0]) == {"Input type": "float", "Input Dims": "2,3"}
    assert part.slices["call_stack"][0].as_py() == "a.py"


@pytest.mark.parametrize("length", [76, 75, 58])
def test_older_layouts(tmp_path, length):
    write_items(tmp_path, "op_range", operator(10, 90, {3: "aten::add", 5: "2,2"}, has_scope=False))
    write_items(tmp_path, "op_mark", *(mark(20 + 10 * kind, kind, 5, "Add", name_field=2) for kind in range(2)))
    write_items(tmp_path, "memory_usage", Event(50, 1, 64, ALLOCATE, 64, 512, 64, device=2).encoded(length))
    part, _ = decode(tmp_path)
    assert part.slices["name"].to_pylist() == ["aten::add", "Enqueue@Add"]
    assert json.loads(Args(part.args)[0]) == {"Input Dims": "2,2"}
    (pool,) = part.pools
    assert (pool.info.device_id, pool.lifetimes["name"].to_pylist()) == (2, ["aten::add"])
    assert rows(pool.totals, "allocated_bytes", "reserved_bytes") == [(64, 512)]


def test_each_dequeue_leads_to_the_enqueue_whose_last_mark_has_its_id(tmp_path):
    """Two threads enqueue at once, one mark ends as the next begins, and the capture began during a dequeue."""
    spans = {1: ("a", 7, 10, 30), 2: ("b", 9, 20, 40), 3: ("c", 7, 30, 50)}
    marks = [mark(5, DEQUEUE_END, 0, "early", 8)]
    for number, (name, thread, start, end) in spans.items():
        marks += [mark(start, ENQUEUE_START, number, name, thread), mark(end, ENQUEUE_END, number, name, thread)]
        marks += [mark(100 * (number + late), DEQUEUE_START + late, number, name, 8) for late in range(2)]
    write_items(tmp_path, "op_mark", *marks)
    put(tmp_path / "profiler_info.json", json.dumps({"start_info": {"syscnt_enable": False}}))
    part, report = decode(tmp_path)
    slices = rows(part.slices, "name", "duration_ns")
    assert sorted((slices[source], slices[target]) for source, target in rows(part.flows, "source", "target")) == [
        ((f"Enqueue@{name}", 20), (f"Dequeue@{name}", 100)) for name in "abc"
    ]
    assert counts(report)["unpaired-records"] == 1


def test_times_are_nanoseconds_unless_the_profiler_says_that_it_counted_ticks(folder):
    put(folder / "profiler_info.json", json.dumps({"config": {}}))
    write_items(folder, "op_range", operator(MONOTONIC_NS + 100, MONOTONIC_NS + 150, {2: "aten::abs"}))
    assert ("aten::abs", ORIGIN_NS + 100, 50) in rows(decode(folder)[0].slices, "name", "start_ns", "duration_ns")


def test_blocks_belong_to_the_operator_that_asked_and_to_the_real_device(folder):
    spans = [("aten::empty", 110, 150, 7), ("empty_tensor", 120, 140, 7), ("aclnnMm", 200, 280, 7)]
    spans.append(("malloc_workspace", 360, 380, 8))
    operators = (operator(host_ticks(start), host_ticks(end), {2: name}, thread) for name, start, end, thread in spans)
    write_items(folder, "op_range", *operators)
    times = enumerate([210, 220, 350, 450])
    write_items(folder, "op_mark", *(mark(host_ticks(at), kind, 31, "Mm", 7 + kind // 2) for kind, at in times))
    block = Event(host_ticks(130), 1, 512, ALLOCATE, 512, 512, 512)
    lent = block._replace(at=host_ticks(370), is_workspace=True, thread=8)
    write_items(folder, "memory_usage", block.encoded(), lent.encoded())
    pools = [(pool.info.device_id, pool.lifetimes["name"].to_pylist()) for pool in decode(folder)[0].pools]
    assert pools == [(3, ["aten::empty"]), (3, ["aclnnMm"])]
