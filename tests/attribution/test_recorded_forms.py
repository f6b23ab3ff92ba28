"""Ranges, custom functions and backward nodes, as raw captures, databases and traces record them. All are synthetic."""

import numpy as np
import pytest

from npuscope.demo.capture.files import PROCESS, CaptureFiles, host_ticks
from npuscope.demo.capture.work import Kernel
from npuscope.demo.capture.write import write_capture
from npuscope.demo.torch_trace import TorchTrace
from npuscope.schema.vocabulary import EVALUATION
from tests.client import profile_of
from tests.decoders.exports.uploads import T0, decode, kernel_database, put, rows
from tests.synthetic.framework import operator
from tests.synthetic.records import MSPROFTX

BACKWARD_THREAD = 9


def raw_capture(folder, *calls):
    """One kernel, whose operator starts 1 ms into the capture. Calls are (name, start, end, further fields)."""
    write_capture(folder, [Kernel("mm", "MatMul", operator="aten::mm")], framework=True)
    file = folder / "FRAMEWORK/torch.op_range"
    added = (
        operator(host_ticks(start), host_ticks(end), {2: name}, **({"thread": PROCESS} | more))
        for name, start, end, more in calls
    )
    put(file, file.read_bytes() + b"".join(added))
    return profile_of(decode(folder)[0])


def test_a_custom_function_in_a_raw_capture_is_no_range(tmp_path):
    calls = ("my range", 100, 3_000_000, {}), ("MyFunction", 200, 2_000_000, {"sequence": 0})
    assert rows(raw_capture(tmp_path, *calls).tables["tasks"], "user_range", kind="compute") == [("my range",)]


def test_a_raw_capture_has_mstx_ranges(tmp_path):
    folder = write_capture(tmp_path, [Kernel("mm", "MatMul", operator="aten::mm")], framework=True)
    (host,) = folder.glob("**/host")
    for_all = {"user_thread": PROCESS, "event": 2, "start": host_ticks(np.array([100, 200]))}
    texts = np.array([b"around it", b"before it"], "S156").view(np.uint8).reshape(2, -1)
    CaptureFiles(host.parent).host(MSPROFTX, 2, **for_all, end=host_ticks(np.array([2_000_000, 300])), text=texts)
    assert rows(profile_of(decode(tmp_path)[0]).tables["tasks"], "user_range", kind="compute") == [("around it",)]


def test_a_raw_node_joins_the_last_operator_with_its_number_on_its_forward_thread(tmp_path):
    def node(name, at, sequence, forward_thread, thread=BACKWARD_THREAD, length=100):
        fields = {"thread": thread, "sequence": sequence, "forward_thread": forward_thread}
        return (f"{EVALUATION}: {name}", at - 10, at + length + 10, fields), (name, at, at + length, fields)

    profile = raw_capture(
        tmp_path,
        ("aten::empty", 100, 150, {"sequence": 4}),
        ("aten::addmm", 200, 250, {"sequence": 4}),
        ("aten::relu", 300, 350, {"sequence": 5}),
        ("aten::add", 400, 450, {"sequence": 6}),
        *node("AddBackward0", 1000, 6, 1),
        ("aten::gelu", 2000, 2050, {"sequence": 5, "thread": BACKWARD_THREAD}),  # recomputed
        *node("GeluBackward0", 3000, 5, 2),
        *node("ReluBackward0", 4000, 5, 1),
        *node("LostBackward0", 5000, 3, 1),
        *node("AddmmBackward0", 900_000, 4, 1, PROCESS, 1_000_000),
    )
    names = profile.tables["slices"]["name"].to_pylist()
    flows = rows(profile.tables["flows"], "source", "target", kind="fwdbwd")
    assert {names[target]: names[source] for source, target in flows} == {
        "AddBackward0": "aten::add",
        "GeluBackward0": "aten::gelu",
        "ReluBackward0": "aten::relu",
        "AddmmBackward0": "aten::addmm",
    }
    ((is_backward, forward),) = rows(profile.tables["tasks"], "is_backward", "forward", kind="compute")
    assert (is_backward, names[forward]) == (True, "aten::addmm")


def test_a_database_has_mstx_ranges_and_custom_functions(tmp_path):
    calls = [("my range", 0, 250, -1), ("MyFunction", 10, 80, 7), ("inner range", 390, 50, -1)]
    calls += [("aten::add", 20 + 100 * place, 10, 8) for place in range(6)]
    marks = [("outer mark", 110, 400, 5), ("inner mark", 210, 50, 5), ("other thread", 0, 900, 6)]
    more = """
        CREATE TABLE PYTORCH_API (startNs, endNs, globalTid, connectionId, name, sequenceNumber, type);
        CREATE TABLE CONNECTION_IDS (id, connectionId);
        CREATE TABLE CANN_API (startNs, endNs, globalTid, connectionId, name, type);
        CREATE TABLE MSTX_EVENTS (startNs, endNs, message, globalTid, connectionId);
        UPDATE TASK SET connectionId = globalTaskId;
    """
    for label, (name, start, length, sequence) in enumerate(calls, 100):
        more += f"INSERT INTO STRING_IDS VALUES ({label}, '{name}');"
        more += f"INSERT INTO PYTORCH_API VALUES {(T0 + start, T0 + start + length, 5, label, label, sequence, 50001)};"
        if name == "aten::add":
            more += f"INSERT INTO CONNECTION_IDS VALUES ({label}, {start // 100});"
            more += f"INSERT INTO CANN_API VALUES ({T0 + start + 2}, {T0 + start + 4}, 5, {start // 100}, 0, 10000);"
    for label, (name, start, length, thread) in enumerate(marks, 200):
        more += f"INSERT INTO STRING_IDS VALUES ({label}, '{name}');"
        more += f"INSERT INTO MSTX_EVENTS VALUES ({T0 + start}, {T0 + start + length}, {label}, {thread}, {label});"
    kernels = [(f"add_{place}", T0 + 1000 + 100 * place, 50) for place in range(6)]
    profile = profile_of(decode(kernel_database(tmp_path / "a.db", kernels, more))[0])
    wanted = ["my range", "outer mark", "inner mark", "outer mark", "inner range", None]
    assert profile.tables["tasks"]["user_range"].to_pylist() == wanted


@pytest.mark.parametrize(
    "args", [{"mark_id": 1, "event_type": "start/end"}, {"Message_type": 0, "event_type": "push/pop"}]
)
def test_a_trace_has_mstx_ranges_in_a_process_of_their_own(tmp_path, args):
    trace = TorchTrace()
    for at in (100, 300):
        trace.launch("aten::add", at, 50, "Add", 10)
    trace.call("my mark", 90, 100, "", pid=3, args=args)
    profile = profile_of(decode(trace.write(tmp_path))[0])
    assert profile.tables["tasks"]["user_range"].to_pylist() == ["my mark", None]
