"""Writes the ranks of a simulated job as torch_npu exports them."""

import random

import orjson

from tests.synthetic.training_job import AUTOGRAD, COMMUNICATION, COMPUTE, FORWARD, LINK_BYTES, QUEUE

EPOCH_NS = 1_760_000_000_000_000_000
LARGEST_SKEW_NS = 25_000
_PROCESSES = {1: "Python", 2: "CANN", 3: "Python GC", 4: "Ascend Hardware", 5: "Communication"}
_PYTHON, _CANN, _COLLECTOR, _HARDWARE, _GROUPS = _PROCESSES
_TASK_TYPES = {"kernel": "AI_CORE", "copy": "PCIE_DMA_SQE", "record": "EVENT_RECORD_SQE", "wait": "EVENT_WAIT_SQE"}
_STREAM_NAMES = {"Notify_Record": "Write Value", "Notify_Wait": "Notify Wait", "Reduce_Inline": "SDMA"}
_KERNEL_HEADER = "Step Id,Task ID,Stream ID,Name,Type,Accelerator Core,Start Time(us),Duration(us),Wait Time(us)\n"


def write_exports(folder, ranks, level):
    """Each host has a clock of its own, and its device's is a little off that. Level 0 has no runtime calls."""
    for rank in ranks:
        draws = random.Random(rank.job.seed * 1000 + rank.number)
        clock, skew = EPOCH_NS + draws.randrange(2 * 10**9), draws.randint(-LARGEST_SKEW_NS, LARGEST_SKEW_NS)
        output = folder / f"rank{rank.number}_ascend_pt" / "ASCEND_PROFILER_OUTPUT"
        output.mkdir(parents=True)
        events = [*_host(rank, clock, level), *_device(rank, clock, skew, level), *_names(rank)]
        (output / "trace_view.json").write_bytes(orjson.dumps(events))
        if level:
            (output / "kernel_details.csv").write_text(_KERNEL_HEADER + "".join(_kernel_rows(rank, clock + skew)))
        info = {"config": {"experimental_config": {"_profiler_level": f"Level{level}"}}, "rank_id": rank.number}
        (output.parent / f"profiler_info_{rank.number}.json").write_bytes(orjson.dumps(info))
    return folder


def _us(nanoseconds):
    return f"{nanoseconds // 1000}.{nanoseconds % 1000:03}"


def _slice(name, pid, tid, start, end, **more):
    return {"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": _us(start), "dur": (end - start) / 1000, **more}


def _flow(phase, category, id, pid, tid, at):
    return {"ph": phase, "bp": "e", "name": category, "cat": category, "id": id, "pid": pid, "tid": tid, "ts": _us(at)}


def _host(rank, clock, level):
    for call in (call for call in rank.calls if call.start >= rank.capture_start):
        place = call.thread, clock + call.start, clock + call.end
        if call.layer == "GC":
            yield _slice("GC", _COLLECTOR, *place, cat="GC")
        elif call.layer != "acl":
            yield _slice(call.name, _PYTHON, *place, cat=call.layer, args={"correlation_id": call.id or 0})
        elif level:
            yield _slice(f"AscendCL@{call.name}", _CANN, *place, args={"level": "acl", "connection_id": call.id or -1})
        if call.layer in ("enqueue", "dequeue"):
            yield _flow("s" if call.layer == "enqueue" else "f", "async_task_queue", call.id, _PYTHON, *place[:2])


def _recorded(rank):
    return [(number, task) for number, task in enumerate(rank.tasks) if task.start >= rank.capture_start]


def _device(rank, clock, skew, level):
    for number, task in _recorded(rank):
        start, end = clock + skew + task.start, clock + skew + task.end
        if task.kind == "collective":
            lane, args = (_GROUPS, 0), {"data_type": "FP32", "alg_type": "MESH-RING", "count": LINK_BYTES}
            yield from _pieces(rank, task, number, clock + skew, level)
        else:
            lane = _HARDWARE, task.stream
            args = {"Task Type": _TASK_TYPES[task.kind], "Physic Stream Id": task.stream, "Task Id": number}
        yield _slice(task.name, *lane, start, end, args=args | {"connection_id": task.call.id})
        if task.kind in ("record", "wait"):
            continue
        for category, pid, call in (("HostToDevice", _CANN, task.call), ("async_npu", _PYTHON, task.operator)):
            if call.start >= rank.capture_start:
                at = call.start + (call.end - call.start) * 4 // 5 if pid == _CANN else call.start
                yield _flow("s", category, number, pid, call.thread, clock + at)
                yield _flow("f", category, number, *lane, start)


def _pieces(rank, task, number, clock, level):
    for context, (peer, operation, start, end) in enumerate(task.pieces):
        moves, times = operation == "Reduce_Inline", (clock + start, clock + end)
        args = {"Task Type": _STREAM_NAMES[operation], "Physic Stream Id": task.stream, "Task Id": number}
        yield _slice(_STREAM_NAMES[operation], _HARDWARE, task.stream, *times, args=args | {"Subtask Id": context})
        if level:
            args = {"notify_id": "0", "stream id": task.stream, "task id": number, "context id": context}
            args |= {
                "task type": operation,
                "src rank": rank.number,
                "dst rank": peer,
                "size(Byte)": LINK_BYTES * moves,
            }
            args |= {"transport type": "SDMA" if moves else "LOCAL", "link type": "HCCS" if moves else "INVALID_TYPE"}
            yield _slice(operation, _GROUPS, 1 + peer, *times, args=args)


def _kernel_rows(rank, clock):
    for number, task in _recorded(rank):
        step, times = (
            task.key[0] if task.key[0] > 0 else "",
            f"{_us(clock + task.start)}\t,{_us(task.end - task.start)}",
        )
        if task.kind == "kernel":
            yield f"{step},{number},{task.stream},{task.name},{task.name.rpartition('_')[2]},AI_CORE,{times},0\n"
        elif task.kind == "collective":
            yield f"{step},N/A,N/A,{task.name},hcom_allReduce_,COMMUNICATION,{times},0\n"


def _names(rank):
    threads = {thread: f"Thread {thread}" for thread in (FORWARD, AUTOGRAD, QUEUE)}
    lanes = {
        _HARDWARE: {stream: f"Stream {stream}" for stream in (COMPUTE, COMMUNICATION)},
        _GROUPS: {0: "Group 0 Communication"} | {1 + peer: f"Plane {peer}" for peer in range(rank.job.ranks)},
    }
    for pid, name in _PROCESSES.items():
        label = f"NPU {rank.number}" if pid in lanes else "CPU"
        yield {"ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": {"name": name}}
        yield {"ph": "M", "name": "process_labels", "pid": pid, "tid": 0, "args": {"labels": label}}
        for tid, thread in lanes.get(pid, threads).items():
            yield {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": thread}}
