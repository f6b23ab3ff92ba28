"""Writes a synthetic torch_npu database: a training loop with call stacks, PMU data, collectives and memory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, null_where
from tests.synthetic.sqlite_tables import Table, stacked_rows, write_tables

ORIGIN_NS = 1_767_225_600_000_000_000
FEWEST_SLICES = 100

_NO_ID = 0xFFFF_FFFF
_PID, _MAIN_THREAD, _QUEUE_THREAD = 3_136_495, 3_136_495, 3_140_044
_PERIOD_NS = 100_000
"""Each launch gets this long, on the host and on the device."""
_FRAMES, _OPERATORS, _CANN_CALLS, _STACK_DEPTH = 7, 4, 4, 12
_SLICES_PER_LAUNCH = _FRAMES + _OPERATORS + 2 + _CANN_CALLS + 3
_LAUNCHES_PER_COLLECTIVE, _MOST_STEPS = 40, 20
_API_TYPES = {10000: "node", 20000: "acl", 50001: "op", 50002: "queue", 50003: "trace"}
_OP_TYPES = ("MatMulV2", "BatchMatMul", "FlashAttentionScore", "Add", "Mul", "Cast", "RmsNorm", "SwiGlu", "Transpose")
_CUBE_TYPES = 3
_METRICS = tuple(
    f"{core}_{metric}"
    for core, pipes in (("aic", "mac scalar mte1 mte2 fixpipe"), ("aiv", "vec mac scalar mte1 mte2 mte3"))
    for metric in (
        *("total_time", "total_cycles", "icache_miss_rate"),
        *(f"{pipe}_{measure}" for pipe in pipes.split() for measure in ("time", "ratio")),
    )
)
_KEYS = {"STRING_IDS": "id", "COMPUTE_TASK_INFO": "globalTaskId", "CANN_API": "connectionId"}


class WrittenDatabase(NamedTuple):
    """`host_slices` and `tasks` add up to the number of slices asked for."""

    host_slices: int
    tasks: int
    kernels: int
    collectives: int
    kernel_ns: int
    steps: int


def write_database(path: Path, slices: int, seed: int = 0, rank: int = 0) -> WrittenDatabase:
    """msprof-analyze reads the framework's tables only if the file's name begins with ascend_pytorch_profiler."""
    run = _Run(max(slices, FEWEST_SLICES), seed, rank)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    write_tables(path, run.tables(), _KEYS)
    return run.written()


class _Run:
    def __init__(self, slices: int, seed: int, rank: int) -> None:
        self._rng, self._rank = np.random.default_rng(seed), rank
        self._strings: dict[str, int] = {}
        self._count = count = slices * 97 // (100 * _SLICES_PER_LAUNCH)
        self._steps = min(1 + count // 100, _MOST_STEPS)
        self._collectives = -(-count // _LAUNCHES_PER_COLLECTIVE)
        self._polls = slices - count * _SLICES_PER_LAUNCH - self._steps - self._collectives
        self._launch = np.arange(count)
        self._at = ORIGIN_NS + self._launch * _PERIOD_NS + self._rng.integers(0, 2000, count)
        # Every step runs the same model: a few thousand distinct nodes at most.
        self._nodes = min(-(-count // self._steps), 4000)
        self._node = self._launch % self._nodes
        self._type_of_node = self._rng.integers(0, len(_OP_TYPES), self._nodes)
        typical = np.minimum(self._rng.lognormal(9.5, 1, self._nodes), 80_000)
        self._durations = (typical[self._node] * self._rng.uniform(0.9, 1.1, count)).astype(np.int64) + 1

    def written(self) -> WrittenDatabase:
        tasks = 3 * self._count + self._collectives
        host = self._count * (_SLICES_PER_LAUNCH - 3) + self._steps + self._polls
        return WrittenDatabase(host, tasks, self._count, self._collectives, int(self._durations.sum()), self._steps)

    def tables(self) -> dict[str, Table]:
        tables = {**self._framework(), **self._cann(), **self._kernels(), **self._other_tasks(), **self._memory()}
        return tables | {
            "NPU_INFO": {"id": self._rank % 8, "name": ["Ascend910B"]},
            "RANK_DEVICE_MAP": {"rankId": self._rank, "deviceId": self._rank % 8},
            "META_DATA": {"name": ["SCHEMA_VERSION", "NOTE"], "value": ["1.2.0", "synthetic"]},
            "ENUM_API_TYPE": {"id": list(_API_TYPES), "name": list(_API_TYPES.values())},
            "STRING_IDS": {"id": list(self._strings.values()), "value": list(self._strings)},
        }

    def _ids(self, texts: Sequence[str]) -> Ints:
        return np.array([self._strings.setdefault(text, len(self._strings)) for text in texts])

    def _id(self, text: str) -> int:
        return int(self._ids([text])[0])

    def _per_launch(self, template: str) -> Ints:
        """The id of a text that depends on the launch's node."""
        texts = [
            template.format(node=node, type=_OP_TYPES[kind], width=64 * (1 + node % 97), rows=1 << node % 13)
            for node, kind in enumerate(self._type_of_node)
        ]
        return self._ids(texts)[self._node]

    def _nested(self, depth: int, first_ns: int, last_ns: int, thread: int) -> dict[str, Any]:
        """`depth` calls per launch, each inside the one before."""
        inset = 500 * np.arange(depth) + self._rng.integers(0, 400, (self._count, depth))
        at = self._at[:, None]
        return {"startNs": at + first_ns + inset, "endNs": at + last_ns - inset, "globalTid": (_PID << 32) + thread}

    def _framework(self) -> dict[str, Table]:
        count, launch = self._count, self._launch[:, None]
        lines = self._ids([f"model/layer_{line % 90}.py({line}): forward" for line in range(3000)])
        edges = ORIGIN_NS + np.arange(self._steps + 1) * count // self._steps * _PERIOD_NS
        steps = {"startNs": edges[:-1], "endNs": edges[1:] - 1}
        names = ("aten::{type}", "aten::_{type}", "npu::{type}", "aclnn{type}")
        none = np.full(count, -1)
        # Each launch has three connection rows: its operator's, its enqueue's and its dequeue's.
        calls = stacked_rows(
            self._nested(_OPERATORS, 8000, 30_000, _MAIN_THREAD)
            | {
                "connectionId": np.stack([none, none, none, 3 * self._launch], 1),
                "name": np.stack([self._per_launch(name) for name in names], 1),
                "sequenceNumber": launch,
                "fwdThreadId": 0,
                "inputDtypes": self._id("c10::BFloat16;\r\nc10::BFloat16"),
                "inputShapes": self._per_launch("{rows},{width};\r\n{width}")[:, None],
                "callchainId": np.stack([2 * self._launch, none, none, 2 * self._launch + 1], 1),
                "type": 50001,
            },
            self._nested(1, 12_000, 15_000, _MAIN_THREAD)
            | {"connectionId": 3 * launch + 1, "name": self._id("Enqueue"), "type": 50002},
            self._nested(1, 20_000, 45_000, _QUEUE_THREAD)
            | {"connectionId": 3 * launch + 2, "name": self._per_launch("Dequeue@aclnn{type}")[:, None], "type": 50002},
            self._nested(_FRAMES, 0, 60_000, _MAIN_THREAD)
            | {"name": lines[(self._node[:, None] * 7 + np.arange(_FRAMES)) % len(lines)], "type": 50003},
            steps
            | {
                "globalTid": (_PID << 32) + _MAIN_THREAD,
                "name": self._ids([f"ProfilerStep#{step}" for step in range(self._steps)]),
                "type": 50001,
            },
        )
        queued = count * _CANN_CALLS + self._polls + launch
        chain, depth = np.divmod(np.arange(2 * count * _STACK_DEPTH), _STACK_DEPTH)
        return {
            "PYTORCH_API": calls | {name: calls[name].cast(pa.string()) for name in ("startNs", "endNs")},
            "CONNECTION_IDS": {
                "id": np.arange(3 * count),
                "connectionId": np.hstack([self._connections()[:, None], queued, queued]).ravel(),
            },
            "PYTORCH_CALLCHAINS": {
                "id": chain,
                "stack": lines[(self._node[chain // 2] // (depth + 1) + 31 * depth) % len(lines)],
                "stackDepth": depth,
            },
            "STEP_TIME": {"id": np.arange(self._steps), **steps},
        }

    def _connections(self) -> Ints:
        """The id of each launch's innermost CANN call."""
        return self._launch * _CANN_CALLS + _CANN_CALLS - 1

    def _cann(self) -> dict[str, Table]:
        names = ("aclnn{type}", "{type}_Tiling", "aclrtLaunchKernel", "launch")
        polled = ORIGIN_NS + np.arange(self._polls) * (self._count * _PERIOD_NS // max(self._polls, 1))
        calls = stacked_rows(
            self._nested(_CANN_CALLS, 22_000, 43_000, _QUEUE_THREAD)
            | {"type": np.array([20000, 20000, 20000, 10000]), "name": np.stack([*map(self._per_launch, names)], 1)},
            {
                "startNs": polled,
                "endNs": polled + 900,
                "globalTid": (_PID << 32) + _QUEUE_THREAD + 1,
                "type": 20000,
                "name": self._id("aclrtQueryEventStatus"),
            },
        )
        return {"CANN_API": {**calls, "connectionId": np.arange(len(calls["name"]))}}

    def _kernels(self) -> dict[str, Table]:
        on_cube = (self._type_of_node < _CUBE_TYPES)[self._node]
        names = np.array(_METRICS)
        active = np.char.startswith(names, "aic") == on_cube[:, None]
        share = np.where(np.char.find(names, "total") > 0, 1, self._rng.random(active.shape))
        scale = np.where(
            np.char.endswith(names, "_time") | np.char.endswith(names, "_cycles"), self._durations[:, None], 1
        )
        return {
            "COMPUTE_TASK_INFO": {
                "name": self._per_launch("aclnn{type}_{type}_{node}"),
                "globalTaskId": self._launch,
                "blockNum": np.where(on_cube, 24, 48),
                "mixBlockNum": 0,
                "taskType": np.where(on_cube, self._id("AI_CORE"), self._id("AI_VECTOR_CORE")),
                "opType": self._per_launch("{type}"),
                "inputFormats": self._id("ND;ND"),
                "inputDataTypes": self._id("DT_BF16;DT_BF16"),
                "inputShapes": self._per_launch('"{rows},{width};{width}"'),
                "outputFormats": self._id("ND"),
                "outputDataTypes": self._id("DT_BF16"),
                "outputShapes": self._per_launch('"{rows},{width}"'),
                "attrInfo": self._id("N/A"),
                "opState": self._id("dynamic"),
                "hf32Eligible": self._id("NO"),
            },
            "TASK_PMU_INFO": {
                "globalTaskId": np.tile(self._launch, len(names)),
                "name": np.repeat(self._ids(_METRICS), self._count),
                "value": (active * share * scale).T.ravel(),
            },
        }

    def _other_tasks(self) -> dict[str, Table]:
        """Every launch has a kernel, an event after it, and one piece of the collective that is under way."""
        count, starts = self._count, self._at + 50_000
        ends = starts + self._durations
        collective, context = np.divmod(self._launch, _LAUNCHES_PER_COLLECTIVE)
        pieces = {"startNs": starts + 5000, "endNs": starts + 5000 + self._rng.integers(20, 40_000, count)}
        firsts = np.flatnonzero(context == 0)
        common = {"contextId": _NO_ID, "streamId": 2, "taskId": 2 * self._launch % 65536}
        tasks = stacked_rows(
            {"startNs": starts, "endNs": ends, "connectionId": self._connections(), **common}
            | {"taskType": self._id("KERNEL_AICORE")},
            {"startNs": ends, "endNs": ends + 20, "connectionId": self._connections() - 1, **common}
            | {"taskType": self._id("EVENT_RECORD"), "taskId": (2 * self._launch + 1) % 65536},
            {**pieces, "connectionId": self._connections()[firsts][collective], "taskType": self._id("SDMA")}
            | {"contextId": context, "streamId": 5, "taskId": collective % 65536},
        )
        names = self._ids([f"hcom_allReduce__417_{number}_1" for number in range(self._collectives)])
        group = self._id("192.0.2.7%eth0_60000_0_1767225000000000")
        return {
            "TASK": {**tasks, "deviceId": self._rank % 8, "globalTaskId": np.arange(3 * count), "globalPid": _PID}
            | {"modelId": _NO_ID},
            "COMMUNICATION_TASK_INFO": {
                "name": names[collective],
                "globalTaskId": 2 * count + self._launch,
                "taskType": self._id("Memcpy"),
                "planeId": context % 4,
                "groupName": group,
                "srcRank": self._rank,
                "dstRank": context % 8,
                "size": 4096 * (1 + self._node % 64),
                "opId": collective,
            },
            "COMMUNICATION_OP": {
                "opName": names,
                "startNs": pieces["startNs"][firsts],
                "endNs": np.maximum.reduceat(pieces["endNs"], firsts),
                "connectionId": self._connections()[firsts],
                "groupName": group,
                "opId": np.arange(self._collectives),
                "algType": self._id("MESH-RING"),
                "count": 1 << 20,
                "opType": self._id("hcom_allReduce_"),
            },
        }

    def _memory(self) -> dict[str, Table]:
        sizes = 512 * self._rng.integers(1, 1 << 14, self._nodes)[self._node]
        starts = self._at + 10_000
        ends = starts + self._rng.geometric(0.02, self._count) * _PERIOD_NS + 30_000
        freed = ends < self._at[-1]
        times, changes = np.concatenate([starts, ends[freed]]), np.concatenate([sizes, -sizes[freed]])
        order = np.argsort(times)
        allocated = (1 << 30) + np.cumsum(changes[order])
        totals = {
            "timestamp": times[order],
            "totalAllocated": allocated,
            "totalReserved": (np.maximum.accumulate(allocated) >> 21) + 1 << 21,
            "totalActive": allocated,
            "streamPtr": 897_461_056,
            "deviceId": self._rank % 8,
        }
        return {
            "OP_MEMORY": {
                "name": self._per_launch("aten::{type}"),
                "size": sizes,
                "allocationTime": starts,
                "releaseTime": null_where(ends, ~freed),
                "activeReleaseTime": null_where(ends, ~freed),
                "duration": null_where(ends - starts, ~freed),
                "streamPtr": 897_461_056,
                "deviceId": self._rank % 8,
            },
            "MEMORY_RECORD": stacked_rows(*(totals | {"component": self._id(name)} for name in ("PTA", "PTA+GE"))),
        }
