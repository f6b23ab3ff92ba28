"""One small synthetic upload for each format. Each function writes its files into a folder."""

import json

from npuscope.demo.capture.work import Allocation, Collective, Kernel, PlanRow
from npuscope.demo.capture.write import write_capture
from tests.decoders.exports.uploads import KERNELS, kernel_csv, kernel_database, put, trace
from tests.synthetic.snapshots import Allocator

AT = "1767225600000002.1\t"
STAMP = "20260101000003"


def framework_database(folder):
    kernel_database(folder / "ascend_pytorch_profiler_3.db", KERNELS)


def framework_text(folder):
    info = {"rank_id": 2, "config": {"experimental_config": {"_profiler_level": "Level1"}}}
    put(folder / "profiler_info_2.json", json.dumps(info))
    put(folder / "profiler_metadata.json", json.dumps({"ENV_VARIABLES": {"TASK_QUEUE_ENABLE": "2", "TOKEN": "x"}}))
    put(folder / "trace_view.json", trace(KERNELS))
    put(folder / "kernel_details.csv", kernel_csv(KERNELS))
    header = "Name,Size(KB),Allocation Time(us),Release Time(us),Device Type"
    put(folder / "operator_memory.csv", f"{header}\naten::add,4,{AT},1767225600000009.1\t,NPU:0\n")
    put(folder / "npu_module_mem.csv", f"Device_id,Component,Timestamp(us),Total Reserved(MB)\n0,HCCL,{AT},4.5\n")


def msprof_database(folder):
    kernel_database(folder / f"msprof_{STAMP}.db", KERNELS)


def msprof_text(folder):
    put(folder / f"msprof_{STAMP}.json", trace(KERNELS, python=False))
    put(folder / f"op_summary_{STAMP}.csv", kernel_csv(KERNELS, op_summary=True))
    header = "Device_id,Iteration ID,Iteration End(us),Iteration Time(us),Model ID"
    put(
        folder / f"step_trace_{STAMP}.csv",
        f"{header}\n0,1,1767225600000013.504\t,4,7\n0,2,1767225600000016\t,2.496,7\n",
    )
    header = "Component,Timestamp(us),Total Allocated(KB),Total Reserved(KB),Device"
    put(folder / f"memory_record_{STAMP}.csv", f"{header}\nGE,{AT},2,8,NPU:0\n")
    put(folder / f"npu_mem_{STAMP}.csv", f"Device_id,event,ddr(KB),hbm(KB),timestamp(us)\n0,Device,1,4,{AT}\n")
    header = "Device_id,Op Name,Model Name,Graph ID,Node Index Start,Node Index End,Size(KB)"
    put(folder / f"static_op_mem_{STAMP}.csv", f"{header}\nhost,conv,0,0,1,2,0.5\nhost,TOTAL,0,0,0,0,0.5\n")


def task_log(folder):
    header = "kernel_name,kernel_type,stream_id,task_id,task_time(us),task_start(us)"
    put(folder / "task_time.csv", f"{header}\nN/A,EVENT_WAIT,2,6,1,{AT}\nEye,MIX_AIC,2,7,12,1767225600000005\n")


def raw_capture(folder):
    work = [Kernel("mm", "MatMul", operator="aten::mm", call_stack="/home/ann/train.py(3): f"), Collective()]
    write_capture(folder, work, 2, allocations=[Allocation(512, 0, None)], framework=True, rank=1, device=1)


def raw_capture_beside_its_trace(folder):
    """The trace has the tasks, so the capture gives only its static plan and its rank."""
    write_capture(folder, [Kernel("raw", "FromRaw")], static_plan=[PlanRow("conv", 512, 1, 2)], rank=5)
    put(folder / "ASCEND_PROFILER_OUTPUT/trace_view.json", trace(KERNELS))
    put(folder / "ASCEND_PROFILER_OUTPUT/kernel_details.csv", kernel_csv(KERNELS))


def raw_framework_files_beside_a_database(folder):
    write_capture(folder, [Kernel("mm", "MatMul", operator="aten::mm")], framework=True)
    kernel_database(folder / "ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler.db", KERNELS)


def kernels_beside_their_summary(folder):
    put(folder / "kernel_details.csv", kernel_csv(KERNELS))
    link = {"Transport Type": "HCCS", "Transit Size(MB)": 2, "Transit Time(ms)": 0.1}
    put(
        folder / "communication_matrix.json",
        json.dumps({"step": {"collective": {"allreduce-total@7210": {"0-1": link}}}}),
    )


def compiled_graph(folder):
    nodes = [{"name": "a", "outputs": [{"offset": 0, "size": 64}]}, {"name": "b", "inputs": ["a"]}]
    put(folder / "plan.json", json.dumps({"name": "g", "nodes": nodes}))


def allocator_snapshot(folder):
    allocator = Allocator(device=1)
    older = allocator.allocate(100)
    allocator.entries.clear()
    allocator.allocate(3 << 20, "/home/ann/train.py(3): forward")
    allocator.free(older)
    (folder / "rank2.pickle").write_bytes(allocator.pickled())


FIXTURES = [
    framework_database,
    framework_text,
    msprof_database,
    msprof_text,
    task_log,
    raw_capture,
    raw_capture_beside_its_trace,
    raw_framework_files_beside_a_database,
    kernels_beside_their_summary,
    compiled_graph,
    allocator_snapshot,
]
