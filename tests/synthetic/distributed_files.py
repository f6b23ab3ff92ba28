"""Writes a rank of a synthetic job as torch_npu does: as a trace with pieces, or as summaries."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from tests.synthetic.distributed import MS, Call, Job

EPOCH_NS = 1_767_225_600 * 10**9
_MILLION = 1e6


@cache
def name_hash(name: str) -> str:
    halves = [sum(ord(one) * base**power for power, one in enumerate(reversed(name))) % 2**32 for base in (29, 131)]
    return str(halves[0] * 2**32 + halves[1])


def write_rank(folder: Path, job: Job, rank: int, form: str, skew_ns: int = 0, metadata: bool = True) -> Path:
    """`form` is `pieces`, `times` (a trace without them) or `summary`."""
    folder = folder / f"host_{rank}_20260101_ascend_pt"
    (output := folder / "ASCEND_PROFILER_OUTPUT").mkdir(parents=True)
    (folder / f"profiler_info_{rank}.json").write_bytes(orjson.dumps({"config": {}, "rank_id": rank}))
    if metadata:
        (folder / "profiler_metadata.json").write_bytes(orjson.dumps(_metadata(job, rank)))
    if form == "summary":
        _write_summaries(output, job, rank, EPOCH_NS + skew_ns)
    else:
        (output / "trace_view.json").write_bytes(orjson.dumps(list(_events(job, rank, EPOCH_NS + skew_ns, form))))
        (output / "kernel_details.csv").write_text(_kernel_details(job, rank, EPOCH_NS + skew_ns))
    return folder


def _metadata(job: Job, rank: int) -> dict[str, Any]:
    sizes = {
        "tensor_model_parallel_size": job.width,
        "pipeline_model_parallel_size": job.stages,
        "data_parallel_size": job.replicas,
        "context_parallel_size": 1,
        "expert_model_parallel_size": 1,
    }
    groups = {
        group.name: {"group_name": role, "group_rank": group.ranks.index(rank), "global_ranks": group.ranks}
        for role, group in job.groups[rank].items()
    }
    return {"distributed_args": sizes | {"rank": rank, "world_size": job.size}, "parallel_group_info": groups}


def _named_calls(job: Job, rank: int) -> Iterator[tuple[str, Call]]:
    counts: Counter[str] = Counter()
    for call in job.ranks[rank].calls:
        counts[name := call.request.group.name] += 1
        yield f"hcom_{call.request.operation}__{name_hash(name)[-3:]}_{counts[name]}_1", call


def _kernel_details(job: Job, rank: int, origin: int) -> str:
    state, lines = job.ranks[rank], ["Step Id,Name,Accelerator Core,Start Time(us),Duration(us)"]
    rows = [("MatMul", "AI_CORE", *kernel) for kernel in state.kernels]
    rows += [(name, "HCCL", call.start, call.end - call.start) for name, call in _named_calls(job, rank)]
    for name, core, start, length in rows:
        step = 1 + sum(end <= start for end in state.step_ends)
        lines.append(f"{step},{name},{core},{_microseconds(origin + start)},{_microseconds(length)}")
    return "\n".join(lines) + "\n"


def _microseconds(ns: int) -> str:
    return f"{ns // 1000}.{ns % 1000:03}"


def _events(job: Job, rank: int, origin: int, form: str) -> Iterator[dict[str, Any]]:
    def event(name: str, pid: int, tid: int, start: int, end: int, **args: object) -> dict[str, Any]:
        stamp = _microseconds(origin + start)
        return {"ph": "X", "name": name, "pid": pid, "tid": tid, "ts": stamp, "dur": (end - start) / 1000, "args": args}

    def named(kind: str, pid: int, tid: int, name: str) -> dict[str, Any]:
        return {"ph": "M", "name": f"{kind}_name", "pid": pid, "tid": tid, "args": {"name": name}}

    state, lanes = job.ranks[rank], {group.name: 10 * place for place, group in enumerate(job.groups[rank].values())}
    for pid, name in enumerate(("Ascend Hardware", "Communication"), 2):
        yield named("process", pid, 0, name)
    yield named("thread", 2, 2, "Stream 2")
    for lane in lanes.values():
        yield named("thread", 3, lane, f"Group {lane // 10} Communication")
        yield from (named("thread", 3, lane + 1 + plane, f"Plane {plane}") for plane in range(8))
    for task, (start, length) in enumerate(state.kernels):
        yield event("MatMul", 2, 2, start, start + length, **{"Task Type": "AI_CORE", "Task Id": task})
    for name, call in _named_calls(job, rank):
        group = call.request.group
        facts = {"data_type": "FP16", "alg_type": group.algorithm.upper(), "count": call.request.bytes // 2}
        yield event(name, 3, lanes[group.name], call.start, call.end, **facts)
        for piece in call.pieces if form == "pieces" else ():
            args = {
                "task type": piece.name,
                "src rank": group.ranks.index(rank),
                "dst rank": piece.peer,
                "size(Byte)": piece.bytes,
                "transport type": "LOCAL" if piece.name == "Notify_Wait" else "SDMA",
                "link type": "HCCS" if piece.bytes else "INVALID_TYPE",
            }
            yield event(piece.name, 3, lanes[group.name] + 1 + piece.plane, piece.start, piece.end, **args)


def _traffic(size: int, time: int) -> dict[str, float]:
    rate = round(size / time, 4) if time else 0
    return {"Transit Size(MB)": size / _MILLION, "Transit Time(ms)": time / MS, "Bandwidth(GB/s)": rate}


def _summary(call: Call, origin: int) -> dict[str, Any]:
    moves = [piece for piece in call.pieces if piece.bytes]
    size, time = sum(piece.bytes for piece in moves), sum(piece.end - piece.start for piece in moves)
    main = [piece for piece in call.pieces if piece.plane == 1]
    transit, wait = (
        sum(one.end - one.start for one in main if one.name == kind) for kind in ("Reduce_Inline", "Notify_Wait")
    )
    times = {"Elapse": call.end - call.start, "Transit": transit, "Wait": wait, "Synchronization": wait}
    times["Idle"] = times["Elapse"] - transit - wait
    none = _traffic(0, 0) | {"Large Packet Ratio": 0, "Size Distribution": {}}
    packets = {str(moves[0].bytes / _MILLION): [len(moves), time / MS]} if moves else {}
    return {
        "Communication Time Info": {
            "Start Timestamp(us)": (origin + call.start) / 1000,
            **{f"{name} Time(ms)": value / MS for name, value in times.items()},
            **dict.fromkeys(("Wait Time Ratio", "Synchronization Time Ratio"), round(wait / (wait + transit), 4)),
        },
        "Communication Bandwidth Info": dict.fromkeys(("RDMA", "PCIE", "SIO"), none)
        | {"HCCS": none | _traffic(size, time) | {"Size Distribution": packets}, "SDMA": none | _traffic(size, time)},
    }


def _write_summaries(output: Path, job: Job, rank: int, origin: int) -> None:
    state = job.ranks[rank]
    times: dict[str, Any] = defaultdict(lambda: {"p2p": {}, "collective": {}})
    matrix: dict[str, Any] = defaultdict(lambda: {"p2p": {}, "collective": {}})
    totals: dict[tuple[str, str, str, str], list[int]] = defaultdict(lambda: [0, 0])
    communicating: Counter[int] = Counter()
    for name, call in _named_calls(job, rank):
        group, kind = call.request.group, "collective" if call.request.peer is None else "p2p"
        times[step := f"step{call.step}"][kind][f"{name}@{name_hash(group.name)}"] = _summary(call, origin)
        communicating[call.step] += call.end - call.start
        operation = call.request.operation.lower().replace("reducescatter", "reduce")
        key, position = f"{operation}-total@{name_hash(group.name)}", group.ranks.index(rank)
        for piece in (piece for piece in call.pieces if piece.bytes):
            total = totals[step, kind, key, f"{position}-{piece.peer}"]
            total[:] = total[0] + piece.bytes, total[1] + piece.end - piece.start
    for (step, kind, key, link), total in totals.items():
        for sample in ("total", "top1"):
            own = matrix[step][kind].setdefault(key.replace("total", sample), {})
            own[link] = {"Transport Type": "HCCS", **_traffic(*total)}
    (output / "communication.json").write_bytes(orjson.dumps(times))
    (output / "communication_matrix.json").write_bytes(orjson.dumps(matrix))

    lines = [
        "Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free,Stage,Bubble,"
        "Communication(Not Overlapped and Exclude Receive),Preparing"
    ]
    for number, (start, end) in enumerate(zip([0, *state.step_ends], state.step_ends, strict=False), 1):
        computing, talking = sum(length for at, length in state.kernels if start <= at < end), communicating[number]
        parts = computing, talking, 0, talking, end - start - computing - talking, end - start, 0, talking, 0
        lines.append(",".join([str(number), *(str(part / 1000) for part in parts)]))
    (output / "step_trace_time.csv").write_text("\n".join(lines) + "\n")
