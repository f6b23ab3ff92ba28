"""torch_npu's FRAMEWORK files, on synthetic ones."""

import json
import struct

import numpy as np
import pytest

from npuscope.decoders.msprof import layouts
from npuscope.demo.capture.files import ORIGIN_NS, PROCESS, filled, host_ticks
from npuscope.demo.capture.work import Kernel
from npuscope.demo.capture.write import write_capture
from npuscope.demo.framework import encode_items
from npuscope.schema.args import Args
from npuscope.services.launches import call_stack, launch_of
from tests.client import profile_of
from tests.decoders.exports.uploads import counts, decode, put, rows

CALL, RETURN, C_CALL, C_RETURN = range(4)
NAMES = {1: "train.py(9): main", 2: "Linear######140", 2**64 - 1: "<built-in function mm>", 4: "Linear######150"}


def write_items(path, fixed, fields):
    put(path, encode_items(1, fixed, fields, np.arange(len(fixed))))


def write_frames(folder, events):
    """Events are (time, thread, name, event)."""
    packed = (struct.pack("<4QB", host_ticks(at), thread, PROCESS, name, event) for at, thread, name, event in events)
    names = filled(layouts.TORCH_CALL_NAME, len(NAMES), name=np.array(list(NAMES), np.uint64))
    write_items(folder / "FRAMEWORK/torch.python_tracer_hash", names, [{1: name} for name in NAMES.values()])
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


def test_operators_of_the_release_between_two_layouts(tmp_path):
    operator = filled(layouts.TORCH_OPERATOR[0], 1, start=10, end=90)
    write_items(tmp_path / "torch.op_range", operator, [{3: "aten::mm", 4: "float", 5: "2,3", 6: "tensors", 8: "a.py"}])
    part, _ = decode(tmp_path)
    assert part.slices["name"].to_pylist() == ["aten::mm"]
    assert json.loads(Args(part.args)[0]) == {"Input type": "float", "Input Dims": "2,3"}
    assert part.slices["call_stack"][0].as_py() == "a.py"


def test_blocks_belong_to_the_operator_that_asked_and_to_the_real_device(folder):
    names = ["aten::empty", "empty_tensor", "aclnnMm", "malloc_workspace"]
    times = {"start": host_ticks(np.array([110, 120, 200, 360])), "end": host_ticks(np.array([150, 140, 280, 380]))}
    operators = filled(layouts.TORCH_OPERATOR[0], 4, thread=[7, 7, 7, 8], **times)
    write_items(folder / "FRAMEWORK/torch.op_range", operators, [{2: name} for name in names])
    ticks = host_ticks(np.array([210, 220, 350, 450]))
    marks = filled(layouts.TORCH_MARK, 4, tick=ticks, category=range(4), thread=[7, 7, 8, 8])
    write_items(folder / "FRAMEWORK/torch.op_mark", marks, [{1: "Mm"}] * 4)
    blocks = {"tick": host_ticks(np.array([130, 370])), "thread": [7, 8], "component": [0, 1], "size": 512}
    write_items(
        folder / "FRAMEWORK/torch.memory_usage", filled(layouts.TORCH_MEMORY[0], 2, device_kind=20, **blocks), [{}] * 2
    )
    pools = [(pool.info.device_id, pool.lifetimes["name"].to_pylist()) for pool in decode(folder)[0].pools]
    assert pools == [(3, ["aten::empty"]), (3, ["aclnnMm"])]
