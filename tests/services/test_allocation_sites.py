"""In a profile, a lifetime leads to the slice that allocated it, and to that slice's call stack."""

import json

import pytest

from npuscope.demo.capture.work import Allocation, Kernel
from npuscope.demo.capture.write import write_capture
from tests.corpus import CORPUS, needs_corpus


def span(name, category, start, duration, thread=1):
    return {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": thread, "ts": start, "dur": duration}


def memory(at, address, size, total, name="[memory]", device_type=1, thread=1):
    args = {"Addr": address, "Bytes": size, "Total Allocated": total, "Total Reserved": 8192 * device_type}
    args |= {"Device Type": device_type, "Device Id": device_type - 1}
    return {"ph": "i", "cat": "cpu_instant_event", "name": name, "pid": 1, "tid": thread, "ts": at, "args": args}


def test_kinetos_memory_events_become_pools(client):
    events = [span("run.py(1): main", "python_function", 0, 100), span("net.py(2): forward", "python_function", 5, 40)]
    events += [span("aten::mm", "cpu_op", 10, 20), span("aten::empty", "cpu_op", 11, 5), memory(12, 64, 1024, 1536)]
    events += [span("aten::mm", "cpu_op", 11, 20, thread=2), memory(13, 4096, 2048, 3584, thread=2)]
    events += [memory(50, 64, -1024, 2560), memory(60, 64, 8, 8, device_type=0)]
    events += [memory(70, None, 6000, 2560, "[OutOfMemory]")]
    profile = client.ready(client.send_bytes(json.dumps({"traceEvents": events}).encode()))
    pools = [
        [pool[name] for name in ("name", "device_id", "peak_bytes", "peak_reserved_bytes")]
        for pool in profile.items("/memory")
    ]
    assert pools == [["PyTorch allocator", 0, 3584, 8192], ["Host allocator", None, 8, None]]
    first, second = profile.items("/memory/0/lifetimes")
    assert (first["name"], first["start"], first["end"], first["kind"]) == ("aten::mm", 12_000, 50_000, "activations")
    assert (first["call_stack"], second["call_stack"]) == (["net.py(2): forward", "run.py(1): main"], [])
    assert [profile.get(f"/slices/{block['slice']}")["start_ns"] for block in (first, second)] == [10_000, 11_000]
    assert [(group["bytes"], group["count"]) for group in profile.items("/memory/0/stacks")] == [
        (2048, 1),
        (1024, 1),
        (512, 0),
    ]
    (verdict,) = profile.items("/advice", code="oom-full")
    assert "not recorded" in verdict["message"]
    refused = client.get(f"{profile.url}/memory/0/segments")
    assert (refused.status_code, "Only an allocator snapshot" in refused.text) == (400, True)


def test_a_forward_pass_inside_the_optimizers_step_is_still_forward(client):
    events = [span("Optimizer.step#Adam.step", "user_annotation", 0, 100)]
    events += [span("nn.Module: Net_0", "python_function", 5, 40), span("aten::mm", "cpu_op", 10, 20)]
    events += [memory(12, 64, 512, 512), span("aten::zeros", "cpu_op", 60, 20), memory(62, 1024, 512, 1024)]
    profile = client.ready(client.send_bytes(json.dumps({"traceEvents": events}).encode()))
    assert [block["phase"] for block in profile.items("/memory/0/lifetimes")] == ["forward", "optimizer"]


def test_a_raw_capture_gives_the_stack_of_the_operator(client, tmp_path):
    work = [Kernel(name, "MatMul", operator="aten::mm", call_stack=f"{name}.py(3): f;\r\nb.py(1): g") for name in "xy"]
    write_capture(tmp_path, work, 1, allocations=[Allocation(512, 1, None)], framework=True)
    profile = client.upload(tmp_path)
    pool = next(pool for pool in profile.items("/memory") if pool["name"] == "PyTorch allocator")
    (block,) = profile.items(f"/memory/{pool['id']}/lifetimes")
    assert block["call_stack"] == ["y.py(3): f", "b.py(1): g"]
    assert profile.get(f"/slices/{block['slice']}")["name"] == "aten::mm"


@needs_corpus
def test_a_real_kineto_trace(client):
    profile = client.upload(CORPUS / "gpu/Qwen_Qwen1.5-0.5B-Chat__1016005.json.gz")
    pool, blocks = profile.get("/memory/0"), profile.items("/memory/0/lifetimes")
    assert (len(blocks), pool["peak_bytes"], pool["peak_reserved_bytes"]) == (1294, 2_219_047_936, 2_533_359_616)
    assert all(block["name"] and block["call_stack"] and block["slice"] is not None for block in blocks)
    assert profile.get("/memory/0/peak")["account"]["before_capture_bytes"] == 1_085_405_696
    assert "no-memory-data" not in profile.notes()


@needs_corpus
@pytest.mark.parametrize("folder", ["torch-db-*", "torch-text-*"])
def test_real_torch_npu_exports(client, folder):
    profile = client.upload(min((CORPUS / "exports").glob(folder)))
    wanted = {"PyTorch allocator": (127, 69), "GE allocator": (57, 15)}
    for name, counts in wanted.items():
        pool = next(pool for pool in profile.items("/memory") if pool["name"] == name)
        blocks = [block for block in profile.items(f"/memory/{pool['id']}/lifetimes") if block["slice"] is not None]
        assert (len(blocks), sum(bool(block["call_stack"]) for block in blocks)) == counts
