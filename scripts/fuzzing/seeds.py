"""The targets: for each group of parsers, the small synthetic uploads that mutation starts from."""

import bz2
import gzip
import io
import lzma
import re
import sqlite3
import tarfile
import tempfile
import zipfile
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import orjson

from npuscope.decoders.database import counters as db_counters
from npuscope.decoders.database import host as db_host
from npuscope.decoders.database import memory as db_memory
from npuscope.decoders.database import tasks
from npuscope.demo.capture import records
from npuscope.demo.capture.files import CaptureFiles, device_ticks, host_ticks
from npuscope.demo.capture.records import filled
from npuscope.demo.capture.work import Allocation, Collective, Kernel, PlanRow, Tensor, Work
from npuscope.demo.capture.write import write_capture
from npuscope.schema.graph import Model, Port
from npuscope.storage.upload_files import list_files
from scripts.fuzzing.harness import BOUNDARY, FORM, LONE_OP, Upload, pack
from tests.synthetic import graph_exports, graph_writer
from tests.synthetic import records as rare
from tests.synthetic.csv_files import write_csv_files
from tests.synthetic.database import FEWEST_SLICES, write_database
from tests.synthetic.plan_builder import PlanBuilder, at
from tests.synthetic.plans import CONCAT, SPLIT, sound_plan
from tests.synthetic.snapshots import training
from tests.synthetic.trace import write_trace

_CHROME_EVENTS = [
    {"ph": "M", "name": "process_name", "pid": 1, "tid": 0, "args": {"name": "main"}},
    {"ph": "M", "name": "thread_sort_index", "pid": 1, "tid": 1, "args": {"sort_index": 2}},
    {"ph": "B", "name": "outer", "pid": 1, "tid": 1, "ts": 1},
    {"ph": "X", "name": "ProfilerStep#1", "cat": "cpu_op", "pid": 1, "tid": 1, "ts": 2.5, "dur": 9, "args": {"a": [1]}},
    {"ph": "X", "name": "launched", "pid": "other", "tid": "named", "ts": "4.001", "dur": "2"},
    {"ph": "s", "name": "arrow", "cat": "flow", "id": 7, "pid": 1, "tid": 1, "ts": 3},
    {"ph": "f", "name": "arrow", "cat": "flow", "id": 7, "pid": "other", "tid": "named", "ts": 5, "bp": "e"},
    {"ph": "b", "name": "request", "cat": "async", "id": "0x1", "pid": 1, "tid": 1, "ts": 3},
    {"ph": "e", "name": "request", "cat": "async", "id": "0x1", "pid": 1, "tid": 2, "ts": 8},
    {"ph": "C", "name": "memory", "pid": 1, "ts": 4, "args": {"used": 10, "free": 2.5}},
    {"ph": "i", "name": "mark", "pid": 1, "tid": 1, "ts": 6, "s": "g"},
    {"ph": "E", "pid": 1, "tid": 1, "ts": 20, "args": {"result": "ok"}},
]
_MSPROF_CSV = {
    "op_summary.csv": (
        "Device_id,Model ID,Task ID,Stream ID,Op Name,OP Type,Task Type,Task Start Time(us),Task Duration(us),"
        "Block Dim,Input Shapes,Input Data Types,Input Formats,aic_mac_ratio\n"
        '0,1,1,2,matmul,MatMulV2,AI_CORE,1767225600000001.123\t,10.5,24,"""8,16;16""",FLOAT;FLOAT,ND;ND,0.5\n'
        "0,1,N/A,N/A,hcom_allReduce__1_0_1,hcom_allReduce_,HCCL,1767225600000021.457\t,7.25,0,N/A,N/A,N/A,N/A\n"
    ),
    "task_time.csv": (
        "Device_id,kernel_name,kernel_type,stream_id,task_id,task_time(us),task_start(us),task_stop(us)\n"
        "0,matmul,AI_CORE,2,1,10.5,1767225600000001.123\t,1767225600000011.623\t\n"
        "0,N/A,EVENT_WAIT,2,2,1.0,1767225600000012.001\t,1767225600000013.001\t\n"
    ),
    "npu_mem.csv": "Device_id,event,ddr(KB),hbm(KB),timestamp(us)\n0,APP,0.0,4.5,1767225600000002.1\t\n",
    "npu_module_mem.csv": "Device_id,Component,Timestamp(us),Total Reserved(MB)\n0,HCCL,1767225600000002.1\t,4.5\n",
}
_KERNEL_HEADER = "Name,Type,Accelerator Core,Start Time(us),Duration(us)"
_SHRINK = "PRAGMA page_size = 512; VACUUM"


def _written(write: Callable[[Path], object], name: str = "") -> Upload:
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, name))
        return {file.path: file.location.read_bytes() for file in list_files(Path(folder))}


def _tangled_plan() -> Model:
    """What `sound_plan` lacks: a subgraph, a split, references, and attributes of every type."""
    plan, body = PlanBuilder("tangled"), PlanBuilder("body")
    inner = body.add("in", at(0, 2, 64), type="Data", attrs={"_parent_node_index": 0})
    body.results(body.add("work", at(1024, 2, 64), reads=[inner]))
    data = plan.add("data", at(0, 2, 64), type="Data", attrs={"index": 0})
    call = plan.add("call", at(1024, 2, 64), type="PartitionedCall", reads=[data], subgraphs=[body])
    split = plan.add("split", at(1024, 1, 64), at(1280, 1, 64), type="SplitD", reads=[call], attrs=SPLIT)
    halves = [plan.add(f"half{n}", at(2048 + 256 * n, 1, 64), reads=[Port(split.node, n)]) for n in range(2)]
    joined = plan.add("join", at(2048, 2, 64), type="ConcatD", reads=halves, attrs=CONCAT | {"concat_dim": 0})
    plan.event(1, 0, 1)
    attrs = {"continuous_output": True, "f": 0.5, "s": ["a", ""], "rows": [[1, 2], []], "named": {"i": [3]}}
    rich = at(4096, 2, 1, 16, 16, format="FRACTAL_NZ", attrs={"origin_shape": [16, 32], "shape_range": [[1, 8]]})
    pair = plan.add("pair", rich, at(6656, 8), reads=[joined], stream=1, workspaces=[(8192, 64)], attrs=attrs)
    assigned = plan.add("assign", at(4096, 8, reuse_input_index=0), reads=[pair], stream=1, attrs={"reference": True})
    plan.add("out", type="NetOutput", reads=[assigned], after=[call])
    return plan.model(8704)


def _models() -> list[Model]:
    return [_tangled_plan(), sound_plan(24, streams=2, seed=5)]


def _binary_graphs() -> list[Upload]:
    tangled, sound = models = _models()
    return [
        *(_written(lambda path: graph_writer.write_om(path, [model]), "a.om") for model in models),  # noqa: B023
        _written(lambda path: graph_writer.write_om(path, models, 16, wide=False), "two.om"),
        {"a.air": graph_writer.model_def(tangled)},
        {"a.air": graph_writer.model_def(sound)},
        *({LONE_OP: graph_writer.op_def(tangled.root.nodes[position], tangled.root)} for position in (2, 5, 8)),
    ]


def _text_graphs() -> list[Upload]:
    model = _tangled_plan()
    ports = [model.root.nodes[0].outputs[0]]
    declared = replace(model, declared_inputs=ports, declared_outputs=ports)
    return [
        {"ge_proto_00000001_graph_0_Build.txt": graph_exports.text_dump(model)},
        {"atc.json": graph_exports.atc_json(model)},
        {"visual.json": graph_exports.visual_json(model)},
        _written(lambda path: graph_exports.write_om2(path, declared), "a.om2"),
        _written(lambda path: graph_exports.write_om2(path, replace(declared, has_graph=False)), "a.om2"),
        *({"plan.json": orjson.dumps(_json_graph(model))} for model in _models()),
    ]


def _json_graph(model: Model) -> dict[str, object]:
    nodes = model.root.nodes
    described = [
        {
            "name": node.name,
            "type": node.type,
            "stream": node.stream_id,
            "inputs": [port and f"{nodes[port.node].name}:{port.port}" for port in node.producers],
            "after": [nodes[position].name for position in node.control_inputs],
            "outputs": [
                {"offset": offset, "size": out.stored_size, "shape": out.shape, "reuses_input": out.reuse_input_index}
                for offset, out in zip(node.output_offsets, node.outputs, strict=True)
            ],
            "workspaces": [
                {"offset": offset, "size": size}
                for offset, size in zip(node.workspace_offsets, node.workspace_sizes, strict=True)
            ],
            "attributes": node.attrs,
            "subgraphs": [{"nodes": _json_graph(replace(model, root=graph))["nodes"]} for graph in node.subgraphs],
        }
        for node in nodes
    ]
    return {"name": model.name, "memory_size": model.memory_size, "nodes": described}


def _captures() -> list[Upload]:
    tensors = [Tensor((8, 16))]
    work: list[Work] = [
        Kernel("matmul", "MatMulV2", inputs=tensors * 2, outputs=tensors, operator="aten::mm", call_stack="a.py(1): f"),
        Kernel("attention", "FlashAttentionScore", "MIX_AIC", inputs=tensors * 7, outputs=tensors, blocks=2),
        Collective(operator="c10d::allreduce_"),
        Kernel("top", "TopK", "AI_CPU", stream=3),
    ]
    plan, blocks = [PlanRow("matmul", 512, 0, 1), PlanRow("top", 64, 1, None)], [Allocation(512, 0, 2)]
    plain = _written(lambda path: write_capture(path, work, 2))
    torch = _written(lambda path: write_capture(path, work, 2, allocations=blocks, framework=True), "a_ascend_pt")
    folder = next(iter(plain)).partition("/")[0]
    rare, older = (_written(partial(_write_rare_records, chip=chip), folder) for chip in (5, 1))
    return [
        _written(lambda path: write_capture(path, work, 2, static_plan=plan, allocations=blocks, module_memory={})),
        rare | plain,
        plain | older,
        torch,
    ]


def _write_rare_records(folder: Path, chip: int) -> None:
    """Two records of each kind that `write_capture` leaves out."""
    files, count = CaptureFiles(folder, chip=chip), 2
    host, device = host_ticks(np.array([5000, 90_000])), device_ticks(np.array([9000, 99_000]))
    names = files.hashes(["matmul", "top"])
    files.host(rare.NODE_ATTR_INFO, count, tick=host, name=names, attributes=names)
    files.host(rare.EXPAND_STREAM_SPEC, count, tick=host)
    files.host(rare.CAPTURE_STREAM_INFO, count, tick=host, stream=2, destroyed=[0, 1])
    files.host(rare.MSPROFTX, count, start=host, end=host + 50, event=[0, 2], text=np.arange(156) % 7 * 17)
    described = filled(rare.CAPTURE_OP_HEAD, 1, magic=records.HOST_MAGIC, length=108, count=1, stream=2)
    for stream, size in ((rare.CAPTURE_OP_INFO, 256), (rare.VARIABLE_CAPTURE_OP_INFO, 132)):
        files.write(stream, np.frombuffer(described.tobytes().ljust(size, b"\0"), np.uint8))
    files.device(0, records.STEP_TRACE, count, tag=records.STEP_TRACE_TAG, tick=device, iteration=2, point=[0, 1])
    for tag in (rare.TASK_STATE_TAG, rare.OLD_FLIP_TAG, records.TASK_FLIP_TAG, rare.BLOCK_COUNT_TAG):
        files.device(0, rare.TASK_STATE, count, tag=tag, tick=device, stream_word=2)
    entries = np.resize(filled(rare.FREQUENCY_ENTRY, count, tick=device, mhz=800), 55)
    for log in (rare.FREQUENCY, rare.POWER_INFO):
        files.device(0, log, 1, count=count, entries=entries)
    if chip == 1:
        for log in (rare.HWTS, rare.HWTS_VECTOR):
            files.device(0, log, count, head=[records.TASK_START, records.TASK_END], tick=device, stream_word=2)
        files.device(0, rare.AICORE, 1, cycles=900, counters=np.arange(8), stream_word=2)
    files.close()


def _traces() -> list[Upload]:
    (ascend,) = _written(lambda path: write_trace(path, 12_000), "a").values()
    events, seen = orjson.loads(ascend), Counter[object]()
    few = []
    for event in events:
        kind = event["ph"], event.get("pid"), event.get("tid"), event.get("cat"), event["ph"] == "M" and event["name"]
        seen[kind] += 1
        few += [event] * (seen[kind] <= 2)
    kernels = [event for event in few if "Task Type" in event.get("args", {})]
    rows = [f"{kernel['name']},Op,AI_CORE,{kernel['ts']},{kernel['dur']}\n" for kernel in kernels]
    return [
        {"trace_view.json": orjson.dumps(few)},
        {"trace_view.json": orjson.dumps(few), "kernel_details.csv": f"{_KERNEL_HEADER}\n{''.join(rows)}".encode()},
        {"chrome.json": orjson.dumps({"displayTimeUnit": "ns", "traceEvents": _CHROME_EVENTS})},
        {"lines.json": b"[\n" + b"".join(orjson.dumps(event) + b",\n" for event in _CHROME_EVENTS)},
    ]


def _csv_files() -> list[Upload]:
    together = _written(lambda path: write_csv_files(path, 6))
    together |= {name: text.encode() for name, text in _MSPROF_CSV.items()}
    european = re.sub(rb"(\d)\.(\d)", rb"\1,\2", together["op_summary.csv"].replace(b",", b";"))
    return [together, {"op_summary.csv": european}, *({path: content} for path, content in together.items())]


def _databases() -> list[Upload]:
    def write(path: Path, script: str) -> None:
        write_database(path, FEWEST_SLICES)
        with closing(sqlite3.connect(path)) as database:
            (start,) = database.execute("SELECT min(startNs) FROM TASK").fetchone()
            for table, columns in (db_host.TABLES | tasks.TABLES | db_memory.TABLES | db_counters.TABLES).items():
                names = {name.lower(): kind for name, kind in columns.items()}
                values = (f"{start * (kind == 'time')} + column1 AS '{name}'" for name, kind in names.items())
                database.execute(
                    f"CREATE TABLE IF NOT EXISTS {table} AS SELECT {', '.join(values)} FROM (VALUES (1), (2))"
                )
            database.executescript(f"{script}; UPDATE STRING_IDS SET value = substr(value, 1, 40); {_SHRINK}")

    msprof_only = "DROP TABLE PYTORCH_API; DROP TABLE OP_MEMORY; DROP TABLE MEMORY_RECORD; DROP TABLE STEP_TIME"
    return [
        _written(partial(write, script=""), "ascend_pytorch_profiler_0.db"),
        _written(partial(write, script=msprof_only), "msprof_1.db"),
    ]


def _archives() -> list[Upload]:
    graph = b'{"nodes": [{"name": "a", "outputs": [{"offset": 0, "size": 8}]}]}'
    members = {"a/plan.json": graph, f"名/{'long' * 30}.txt": b"text", "inner.gz": gzip.compress(b"text", mtime=0)}
    methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
    pax, gnu = _tar(members, tarfile.PAX_FORMAT), _tar(members, tarfile.GNU_FORMAT)
    heading = f'--{BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="%s"\r\n\r\n'
    form = b"".join((heading % path).encode() + graph + b"\r\n" for path in ("a/plan.json", "a", "a/名"))
    return [
        *({"a.zip": pack(members, method)} for method in methods),
        {"a.tar": pax},
        {"a.tar": gnu},
        {"a.tgz": gzip.compress(pax, mtime=0)},
        {"a.tar.xz": lzma.compress(gnu, preset=0)},
        {"plan.json.bz2": bz2.compress(graph)},
        {"nested.zip": pack({"a.tar": gnu, "b.zip": pack(members)})},
        {FORM: form + f"--{BOUNDARY}--\r\n".encode()},
    ]


def _tar(members: Upload, format: int) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=format) as archive:
        for path, content in members.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
        return packed.getvalue() + bytes(2 * tarfile.BLOCKSIZE)


def _snapshots() -> list[Upload]:
    runs = [training(steps=3, layers=1, fails=True, expandable=expandable) for expandable in (False, True)]
    return [{"memory.pickle": run.pickled(protocol)} for run, protocol in zip(runs, (4, 2), strict=True)]


TARGETS: dict[str, Callable[[], list[Upload]]] = {
    "binary-graphs": _binary_graphs,
    "text-graphs": _text_graphs,
    "archives": _archives,
    "captures": _captures,
    "traces": _traces,
    "csv": _csv_files,
    "databases": _databases,
    "snapshots": _snapshots,
}
