"""Rules that no real capture covers, on synthetic ones."""

import json
import shutil

import numpy as np
import pytest

from npuscope.decoders.msprof.capture import decode_capture, decode_metadata
from npuscope.demo.capture import records
from npuscope.demo.capture.files import ORIGIN_NS, PROCESS, CaptureFiles, device_ticks, host_ticks
from npuscope.demo.capture.records import filled
from npuscope.demo.capture.work import Allocation, Collective, Kernel, PlanRow, Tensor
from npuscope.demo.capture.write import write_capture
from npuscope.errors import BadInput
from npuscope.importer.normalise import normalise
from npuscope.schema.upload import DecodeContext
from npuscope.storage.upload_files import list_files
from tests.parts import all_args, raw_files
from tests.synthetic import records as rare
from tests.synthetic.captures import write_large_capture

WORK = [
    Kernel("mm", "MatMul", inputs=[Tensor((8, 4)), Tensor(())], operator="aten::mm", call_stack="train.py(3)"),
    Kernel("attention", "Attention", "MIX_AIC", inputs=[Tensor((n,)) for n in range(1, 8)], blocks=2),
    Collective(elements=64),
]


def decode(folder):
    context = DecodeContext()
    files = list_files(folder)
    part = normalise(decode_capture(raw_files(files), context))
    decode_metadata(raw_files(files), context)
    assert context.report.files.keys() == {file.path for file in files}
    return part, {note.code for note in context.report.notes.values()}


def tasks_of(part, kind="compute"):
    return [task for task in part.tasks.sort_by("start_ns").to_pylist() if task["kind"] == kind]


@pytest.fixture
def capture(tmp_path):
    memory = {"allocations": [Allocation(512, 0, 1)], "static_plan": [PlanRow("a", 100, 0, None)]}
    return write_capture(tmp_path, WORK, 2, framework=True, rank=3, module_memory={"HCCL": 9}, **memory)


def test_kernels_collectives_and_their_python_side(capture):
    part, notes = decode(capture.parent)
    slices, args = part.slices.to_pylist(), [json.loads(text) for text in all_args(part)]
    matmul, attention, *_ = tasks_of(part)
    assert (notes, part.rank, part.level, part.steps["step"].to_pylist()) == (set(), 3, 1, [1, 2])
    assert (matmul["input_shapes"], attention["input_shapes"]) == ("8,4;", "1;2;3;4;5;6;7")
    assert (attention["duration_ns"], attention["mix_block_dim"]) == (10_000, 4)
    assert attention["pmu:aiv_time(us)"] == pytest.approx(9)
    assert [slices[matmul[link]]["name"] for link in ("launch", "operator")] == ["launch", "aten::mm"]
    assert slices[matmul["operator"]]["call_stack"] == "train.py(3)"
    assert [args[task["args"]]["count"] for task in tasks_of(part, "communication")] == [64, 64]
    assert [args[task["args"]]["size(Byte)"] for task in tasks_of(part, "other")] == [128, 128]
    flow = part.flows.to_pylist()[0]
    assert [slices[flow[end]]["name"] for end in ("source", "target")] == ["Enqueue@mm", "Dequeue@mm"]
    block = part.pools[0].lifetimes.to_pylist()[0]
    assert (block["name"], block["size_bytes"], block["active_end"]) == ("aten::mm", 512, block["end"])


def test_task_ids_wrap(tmp_path):
    part, notes = decode(write_large_capture(tmp_path, 90_000, seed=1))
    names = part.tasks.sort_by("start_ns")["name"].to_pylist()
    assert (len(names), notes) == (90_000, set())
    assert names[4000:] == names[:-4000]


@pytest.mark.parametrize(
    ("lost", "note", "tasks"),
    [
        ("host", "no-host-data", 6),
        ("device_0", "no-device-data", 0),
        ("*/info.json*", "missing-metadata", 8),
        ("*/*start*", "missing-metadata", 8),
        ("*/end_info*", "aborted-run", 8),
        ("*/data/*_dic*", "unknown-name", 8),
    ],
)
def test_what_remains_is_served(capture, lost, note, tasks):
    for path in capture.glob(lost):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    part, notes = decode(capture)
    assert (note in notes, len(part.tasks)) == (True, tasks)


def test_kernels_keep_their_names_without_the_type_dictionary(capture):
    next(capture.glob("host/data/*type_info_dic*")).unlink()
    assert [task["name"] for task in tasks_of(decode(capture)[0])] == ["mm", "attention"] * 2


def test_framework_files_alone_keep_their_times(capture):
    steps = decode(capture.parent)[0].steps
    shutil.rmtree(capture)
    assert decode(capture.parent)[0].steps == steps


def test_a_static_plan_alone_under_any_name(capture, tmp_path):
    next(capture.glob("host/data/*static_op_mem*")).rename(tmp_path / "plan.bin")
    (pool,) = decode(tmp_path / "plan.bin")[0].pools
    assert (pool.info.total_bytes, pool.lifetimes["name"][0].as_py().isdigit()) == (512, True)


def test_an_undecoded_chip_gives_its_host_side(capture):
    for info in capture.glob("*/info.json*"):
        info.write_text(json.dumps(json.loads(info.read_text()) | {"platform_version": "15"}))
    part, notes = decode(capture)
    assert ("unsupported-chip" in notes, len(part.tasks), len(part.slices)) == (True, 0, 14)


def test_the_old_layout_is_refused(tmp_path):
    (tmp_path / "Framework.task_desc_info.0.slice_0").write_bytes(b"1")
    with pytest.raises(BadInput, match="JOB"):
        decode(tmp_path)


def launch_and_run(files, device, runtime_type, layout=records.TASK_TRACK, **fields):
    task_type = files.type(records.RUNTIME_LEVEL, runtime_type)
    files.host(layout, 1, tick=host_ticks(50), device=device, stream=5, task_type=task_type, **fields)
    times = device_ticks(np.array([100, 200, 300, 400]))
    if files.chip == 5:
        files.device(device, records.STARS_SOC, 4, head=[0, 1, 0, 1], stream_word=5, tick=times)
    else:
        files.device(device, rare.TASK_STATE, 4, tag=12, task_type=1, state=[1, 2, 1, 2], stream_word=5, tick=times)


def test_captured_graphs_on_two_devices(tmp_path):
    files = CaptureFiles(tmp_path, devices=[0, 1])
    tensor = filled(records.TENSOR, 1, format=2, shape=[3, 0, 0, 0, 0, 0, 0, 0]).tobytes()
    for device, stream in enumerate((rare.CAPTURE_OP_INFO, rare.VARIABLE_CAPTURE_OP_INFO)):
        launch_and_run(files, device, "KERNEL_AIVEC")
        files.host(rare.CAPTURE_STREAM_INFO, 1, tick=host_ticks(0), device=device, stream=5, model=7)
        facts = {"device": device, "stream": 5, "name": files.hash(f"op{device}"), "count": 1, "blocks": 4}
        record = filled(rare.CAPTURE_OP_HEAD, 1, magic=records.HOST_MAGIC, length=108, **facts).tobytes()
        files.write(stream, np.frombuffer((record + tensor).ljust(0 if device else 256, b"\0"), np.uint8))
    files.device(1, rare.BLOCK_COUNT, 1, tag=rare.BLOCK_COUNT_TAG, stream_word=5, blocks=9)
    files.close()
    found = [(t["name"], t["model_id"], t["input_shapes"], t["block_num"]) for t in tasks_of(decode(tmp_path)[0])]
    assert sorted(found) == [("op0", 7, "3", 4)] * 2 + [("op1", 7, "3", 9)] * 2


def test_simt_dimensions(tmp_path):
    files = CaptureFiles(tmp_path)
    launch_and_run(
        files,
        0,
        "KERNEL_SIMT",
        rare.SIMT_TASK_TRACK,
        length=40,
        kernel=files.hash("k"),
        grid_dim=[1, 2, 3],
        block_dim=[4, 5, 6],
    )
    files.close()
    task = tasks_of(decode(tmp_path)[0])[0]
    assert (task["grid_dim"], task["block_dim"], task["task_type"]) == ("1,2,3", "4,5,6", "AI_VECTOR_CORE")


def test_ai_cpu_tasks_of_a_910_with_attributes(tmp_path):
    files = CaptureFiles(tmp_path, chip=1)
    launch_and_run(files, 0, "KERNEL_AICPU")
    files.host(records.API, 1, tick=host_ticks(10), end=host_ticks(90), thread=PROCESS)
    files.host(records.NODE_BASIC_INFO, 1, tick=host_ticks(60), name=files.hash("sort"), core=1)
    files.host(rare.NODE_ATTR_INFO, 1, tick=host_ticks(60), name=files.hash("sort"), attributes=files.hash("axis:1"))
    files.close()
    task = tasks_of(decode(tmp_path)[0])[0]
    assert (task["name"], task["attr_info"], task["start_ns"]) == ("sort", "axis:1", ORIGIN_NS + 100)


def test_one_damaged_file_spares_the_rest(capture):
    rng = np.random.default_rng(0)
    for file in list_files(capture.parent):
        whole = file.location.read_bytes()
        for _ in range(4):
            damaged = np.frombuffer(whole, np.uint8).copy()
            damaged[rng.integers(len(whole), size=len(whole) // 12 + 1)] = rng.choice([0, 127, 128, 255])
            file.location.write_bytes(damaged[: rng.choice([len(whole), rng.integers(len(whole))])].tobytes())
            part, _ = decode(capture.parent)
            assert min(part.slices["duration_ns"].to_pylist()) >= 0
        file.location.write_bytes(whole)
