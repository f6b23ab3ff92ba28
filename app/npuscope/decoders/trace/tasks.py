"""Device tasks, from the events on streams, on the lanes of collectives, and of Kineto's GPU categories."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, Mask, first_known, null_where, numbers, stacked, take, text
from npuscope.columns.joins import distinct_rows
from npuscope.decoders.fields import TRANSFER_ARGS
from npuscope.decoders.trace.args import MemberColumns
from npuscope.decoders.trace.events import Spans, Trace
from npuscope.decoders.trace.lanes import Lane, Lanes
from npuscope.decoders.trace.pairing import latest_before
from npuscope.schema import tables
from npuscope.schema.vocabulary import Listing

_LISTINGS = [Listing.NEITHER, Listing.COLLECTIVE, Listing.KERNEL_OR_COLLECTIVE]
_LOGGED, _NEITHER, _COLLECTIVE, _WORK = range(-1, 3)
_CALL_ID = "call_id"
_NO_ID = 0xFFFFFFFF
_COLLECTIVE_TYPE = re.compile(r"hcom_[A-Za-z]+_|Hcom[A-Za-z]+")
_SAME_START_NS = 1000
"""The two copies of a piece are timed apart, and can differ by the rounding of a float."""


class Tasks(NamedTuple):
    spans: Ints
    """The span of each task."""
    table: pa.Table
    call_ids: Ints
    """The connection or correlation id of each task, or -1."""
    is_on_gpu: Mask
    repeated: int
    """How many pieces of collectives were on two lanes."""


class TaskReader:
    def __init__(self, trace: Trace, spans: Spans, lanes: Lanes) -> None:
        self._trace, self._spans, self._lanes = trace, spans, lanes

    def read(self, roles: Ints) -> Tasks:
        on_streams, on_planes, of_groups, on_gpus = (
            np.flatnonzero(wanted)
            for wanted in (
                roles == Lane.STREAM,
                roles == Lane.PLANE,
                roles == Lane.COLLECTIVE,
                (roles == Lane.GPU_KERNEL) | (roles == Lane.GPU_COPY),
            )
        )
        groups: list[dict[str, Any]] = []
        is_repeat = np.zeros(len(on_planes), np.bool_)
        if len(on_streams) or len(on_planes) or not len(on_gpus):  # With no tasks at all, these give the columns.
            *groups, is_repeat = self._without_twins(on_streams, on_planes)
        if len(of_groups):
            groups.append(self._collective_columns(of_groups))
        if len(on_gpus):
            groups.append(self._gpu_columns(on_gpus, roles[on_gpus] == Lane.GPU_KERNEL))
        spans = np.concatenate([on_streams, on_planes[~is_repeat], of_groups, on_gpus])
        call_ids = np.concatenate([columns.pop(_CALL_ID) for columns in groups])
        is_on_gpu = np.arange(len(spans)) >= len(spans) - len(on_gpus)
        return Tasks(spans, stacked([_table(columns) for columns in groups]), call_ids, is_on_gpu, int(is_repeat.sum()))

    def _without_twins(self, on_streams: Ints, on_planes: Ints) -> tuple[dict[str, Any], dict[str, Any], Mask]:
        """The columns of both, and which pieces on planes were merged into a stream's task."""
        streams, planes = self._stream_columns(on_streams), self._plane_columns(on_planes)
        twin = _twins(streams, planes)
        is_repeat = twin >= 0
        # The plane's copy of a piece has the richer arguments: size, ranks, link and bandwidth.
        streams["args"][twin[is_repeat]] = planes["args"][is_repeat]
        streams["listed_as"][twin[is_repeat]] = _NEITHER
        plane_rows = np.full(len(on_streams), -1)
        plane_rows[twin[is_repeat]] = np.flatnonzero(is_repeat)
        streams |= {key: take(planes[key], plane_rows) for key in planes if key.startswith(tables.TRANSFER_PREFIX)}
        if is_repeat.any():
            streams["name"] = first_known(take(planes["name"], plane_rows), streams["name"])
        return streams, {key: column.take(np.flatnonzero(~is_repeat)) for key, column in planes.items()}, is_repeat

    def _stream_columns(self, rows: Ints) -> dict[str, Any]:
        args = self._args(rows)
        lane = self._by_signature(rows, lambda signature: _small_integer(signature.tid))
        return self._common(rows, np.full(len(rows), _LOGGED)) | {
            "stream_id": pc.coalesce(args["Physic Stream Id"], args["Stream Id"], lane),
            "task_id": _id(args["Task Id"]),
            "context_id": _id(args["Subtask Id"]),
            "model_id": _id(args["Model Id"]),
            "runtime_type": args["Task Type"],
            _CALL_ID: numbers(_id(args["connection_id"])),
        }

    def _plane_columns(self, rows: Ints) -> dict[str, Any]:
        args = self._args(rows)
        transfers = {name: args[key] for name, key in TRANSFER_ARGS.items() if name != "plane"}
        transfers |= {name: _id(transfers[name]) for name in ("source", "peer", "bytes")}
        transfers["plane"] = self._by_signature(rows, self._lanes.plane)
        transfers["lane"] = self._by_signature(rows, self._lanes.group_lane)
        return self._common(rows, np.full(len(rows), _NEITHER)) | {
            **{tables.TRANSFER_PREFIX + name: column for name, column in transfers.items()},
            "stream_id": _id(args["stream id"]),
            "task_id": _id(args["task id"]),
            "context_id": _id(args["context id"]),
            "model_id": _id(args["model id"]),
            "runtime_type": args["task type"],
            _CALL_ID: np.full(len(rows), -1),
        }

    def _collective_columns(self, rows: Ints) -> dict[str, Any]:
        columns = self._common(rows, np.full(len(rows), _COLLECTIVE))
        names, args = columns["name"], self._args(rows)
        types = pc.struct_field(pc.extract_regex(names.dictionary, f"(?P<type>{_COLLECTIVE_TYPE.pattern})"), 0)
        hashes = [self._lanes.group_hash(one) for one in self._trace.signatures]
        return columns | {
            tables.TRANSFER_PREFIX + "lane": self._by_signature(rows, self._lanes.group_lane),
            tables.TRANSFER_PREFIX + "group_hash": text(self._spans.signature[rows], hashes),
            "model_id": _id(args["model id"]),
            _CALL_ID: numbers(_id(args["connection_id"])),
            "op_type": text(numbers(names), types),
            "group": text(self._spans.signature[rows], [self._lanes.group(one) for one in self._trace.signatures]),
        }

    def _gpu_columns(self, rows: Ints, is_kernel: Mask) -> dict[str, Any]:
        args = self._args(rows)
        columns = self._common(rows, np.where(is_kernel, _WORK, _NEITHER))
        stated = numbers(args["device"])
        return columns | {
            "device_id": pc.coalesce(null_where(stated, (stated < 0) | (stated >= 1 << 31)), columns["device_id"]),
            "stream_id": args["stream"],
            "task_id": _id(args["correlation"]),
            "runtime_type": text(self._spans.signature[rows], [one.category for one in self._trace.signatures]),
            "grid_dim": _dimensions(args["grid"]),
            "block_dim": _dimensions(args["block"]),
            "group": args["Process Group Name"],
            _CALL_ID: numbers(args["correlation"]),
        }

    def _common(self, rows: Ints, listings: Ints) -> dict[str, Any]:
        processes = self._lanes.processes
        return {
            "listed_as": listings,
            "name": self._trace.named(self._spans.name[rows]),
            "start_ns": self._spans.start[rows],
            "duration_ns": self._spans.duration[rows],
            "device_id": self._by_signature(rows, lambda one: processes[one.pid].device_id),
            "args": self._trace.args.with_call_stacks(self._spans.args[rows]),
        }

    def _args(self, rows: Ints) -> MemberColumns:
        return MemberColumns(self._trace.args, self._spans.args[rows])

    def _by_signature(self, rows: Ints, function: Callable[[Any], int | None]) -> pa.Array:
        values = pa.array([function(signature) for signature in self._trace.signatures], pa.int64())
        return values.take(self._spans.signature[rows])


def _table(columns: dict[str, Any]) -> pa.Table:
    coded = {
        "listed_as": text(columns["listed_as"], _LISTINGS),
        "args": null_where(columns["args"], columns["args"] < 0),
    }
    return tables.build(tables.TASKS, columns | coded)


def _twins(streams: dict[str, Any], planes: dict[str, Any]) -> Ints:
    """For each piece on a plane, the stream's task that is the same run, or -1."""
    count = len(planes["start_ns"])
    if not count:
        return np.empty(0, np.int64)
    keys = ("device_id", "stream_id", "task_id", "context_id")
    task, _ = distinct_rows(*(np.concatenate([numbers(planes[key]), numbers(streams[key])]) for key in keys))
    at = np.concatenate([planes["start_ns"] + _SAME_START_NS, streams["start_ns"]])
    is_stream = np.arange(len(at)) >= count
    twin = latest_before(task, at, is_stream, is_stream)[:count]
    return np.where((twin >= 0) & (at[:count] - at[twin] <= 2 * _SAME_START_NS), twin - count, -1)


def _id(column: pa.Array) -> pa.Array:
    ids = numbers(column)
    return null_where(ids, (ids < 0) | (ids == _NO_ID) | (ids > 1 << 53))


def _small_integer(identifier: str) -> int | None:
    return int(identifier) if re.fullmatch(r"[0-9]{1,9}", identifier) else None


def _dimensions(lists: pa.Array) -> pa.Array:
    return text(numbers(lists), pc.replace_substring_regex(lists.dictionary, r"[\[\]\s]", ""))
