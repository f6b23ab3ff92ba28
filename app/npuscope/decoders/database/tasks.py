"""The device side of an exported database: kernels with their PMU metrics, collectives and every other task."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import (
    Ints,
    Mask,
    contiguous,
    equals,
    first_known,
    json_objects,
    null_where,
    numbers,
    relabel,
    repeated_text,
    take,
    within,
)
from npuscope.columns.joins import key, ordinals, row_of
from npuscope.decoders import fields
from npuscope.decoders.database.host import Host, timed
from npuscope.decoders.database.labels import Labels
from npuscope.decoders.database.sqlite import Columns, Database, Rows
from npuscope.schema import tables
from npuscope.schema.args import pack_args
from npuscope.schema.collectives import group_hash
from npuscope.schema.part import Part, merge_parts
from npuscope.schema.privacy import without_addresses
from npuscope.schema.report import Report
from npuscope.schema.vocabulary import Listing


def _integers(names: str) -> Columns:
    return dict.fromkeys(names.split(), "integer")


_SPAN: Columns = {"startNs": "time", "endNs": "time"}
TABLES: dict[str, Columns] = {
    "TASK": {**_SPAN, **_integers("deviceId connectionId globalTaskId taskType contextId streamId taskId modelId")},
    "COMPUTE_TASK_INFO": {
        **_integers("name globalTaskId blockNum blockDim gridDim mixBlockNum mixBlockDim"),
        **dict.fromkeys(fields.TEXT_FIELDS, "integer"),
    },
    "COMMUNICATION_SCHEDULE_TASK_INFO": _integers("name globalTaskId taskType opType"),
    "COMMUNICATION_TASK_INFO": _integers(
        "name globalTaskId taskType planeId groupName srcRank dstRank transportType size dataType linkType opId "
        "rdmaType"
    ),
    "MEMCPY_INFO": _integers("globalTaskId size"),
    "COMMUNICATION_OP": {
        **_SPAN,
        **_integers("opName connectionId groupName opId dataType algType count opType deviceId rankSize relay retry"),
    },
    "TASK_PMU_INFO": {"globalTaskId": "integer", "name": "integer", "value": "real"},
}

_TRANSFER_ARGS = fields.TRANSFER_ARGS | {"plane": "plane"}
_LANE = tables.TRANSFER_PREFIX + "lane"


def read_tasks(database: Database, labels: Labels, host: Host, report: Report) -> Part:
    """Tasks and their args. `launch` and `operator` are rows of the host's slices."""
    runs, kernels = timed(database.read("TASK"), report), database.read("COMPUTE_TASK_INFO")
    kernel = row_of(kernels["globalTaskId"], runs["globalTaskId"])
    kept = ~(is_wrapper(runs) & (kernel < 0))
    runs, kernel = {name: column.filter(pa.array(kept)) for name, column in runs.items()}, kernel[kept]

    scheduled, pieces = database.read("COMMUNICATION_SCHEDULE_TASK_INFO"), database.read("COMMUNICATION_TASK_INFO")
    schedule, piece = (row_of(rows["globalTaskId"], runs["globalTaskId"]) for rows in (scheduled, pieces))
    details = {name: take(column, kernel) for name, column in _kernel_details(database, kernels, labels).items()}
    for field, name in (("task_type", "taskType"), ("op_type", "opType")):
        details[field] = first_known(details[field], take(labels(scheduled[name]), schedule))
    runtime_types = labels(runs["taskType"])
    range_names = contiguous(host.part.slices["name"].take(host.user_ranges.of(runs["connectionId"])))
    copies = database.read("MEMCPY_INFO")
    copied = take(within(copies["size"]), row_of(copies["globalTaskId"], runs["globalTaskId"]))
    args = {name: take(column, piece) for name, column in _piece_args(pieces, labels).items()}
    transfers = {tables.TRANSFER_PREFIX + name: args[member] for name, member in _TRANSFER_ARGS.items()}
    args["size(Byte)"] = pc.coalesce(args["size(Byte)"], copied)
    own_names = take(labels(kernels["name"]), kernel), take(labels(scheduled["name"]), schedule), args["task type"]
    names = first_known(*own_names, range_names, runtime_types)

    calls = timed(database.read("COMMUNICATION_OP"), report)
    collectives = _collectives(calls, runs, labels, host)
    if len(pieces["opId"]):
        lanes = pc.coalesce(take(calls["groupName"], row_of(calls["opId"], pieces["opId"])), pieces["groupName"])
        posts = _enum(pieces["rdmaType"], "ENUM_HCCL_RDMA_TYPE", labels)
        is_payload = pa.array(equals(posts, "RDMA_SEND_PAYLOAD"), mask=numbers(posts.is_null()))
        transfers |= {_LANE: take(lanes, piece), tables.TRANSFER_PREFIX + "is_payload": take(is_payload, piece)}
    columns = {
        "listed_as": fields.listed(kernel >= 0, Listing.KERNEL),
        "name": fields.named(names),
        "device_id": fields.device_ids(runs["deviceId"]),
        "runtime_type": runtime_types,
        **{f"{name}_id": fields.valid_id(runs[f"{name}Id"]) for name in ("stream", "task", "context", "model")},
        "global_task_id": within(runs["globalTaskId"]),
        **details,
        **transfers,
        **_pmu_columns(database.read("TASK_PMU_INFO"), runs, labels, report),
    }
    return merge_parts([_tasks(runs, columns, args, host), collectives])


def is_wrapper(runs: Rows) -> Mask:
    """A run without a context that encloses the runs of its own task's contexts."""
    inner = numbers(fields.valid_id(runs["contextId"]).is_valid())
    wrappers = np.zeros(len(inner), bool)
    keys = [numbers(runs[name]) for name in ("taskId", "streamId", "deviceId")]
    starts, ends = numbers(runs["startNs"]), numbers(runs["endNs"])
    order = np.lexsort((inner, starts, *keys))
    outer, following = order[:-1], order[1:]
    encloses = ~inner[outer] & inner[following] & (starts[following] <= ends[outer])
    for ids in keys:
        encloses &= ids[outer] == ids[following]
    wrappers[outer[encloses]] = True
    return wrappers


def _kernel_details(database: Database, kernels: Rows, labels: Labels) -> dict[str, Any]:
    """`blockDim` is the block count, unless `blockNum` is there: then it is the id of the threads' x,y,z."""
    has_count = database.has("COMPUTE_TASK_INFO", "blockNum")
    details = fields.kernel_details(
        {field: labels(kernels[field]) for field in fields.TEXT_FIELDS},
        within(kernels["blockNum" if has_count else "blockDim"]),
        within(pc.coalesce(kernels["mixBlockNum"], kernels["mixBlockDim"])),
    )
    if has_count:
        details |= {"grid_dim": labels(kernels["gridDim"]), "block_dim": labels(kernels["blockDim"])}
    return details


def _groups(ids: pa.Array, labels: Labels) -> pa.Array:
    def public(names: pa.Array) -> pa.Array:
        return pa.array([without_addresses(name) or None for name in names.to_pylist()], pa.string())

    return relabel(labels(ids), public)


def _hashes(ids: pa.Array, labels: Labels) -> pa.Array:
    return relabel(labels(ids), lambda names: pa.array(map(group_hash, names.to_pylist()), pa.string()))


def _enum(ids: pa.Array, table: str, labels: Labels) -> pa.Array:
    """Early releases have no such tables, and use string ids."""
    names = labels(ids, table if labels.has(table) else "STRING_IDS")
    return relabel(names, lambda known: pc.if_else(pc.equal(known, "INVALID_TYPE"), None, known))


def _piece_args(pieces: Rows, labels: Labels) -> dict[str, pa.Array]:
    return {
        "collective": labels(pieces["name"]),
        "task type": labels(pieces["taskType"]),
        "plane": fields.valid_id(within(pieces["planeId"])),
        "src rank": fields.valid_id(within(pieces["srcRank"])),
        "dst rank": fields.valid_id(within(pieces["dstRank"])),
        "size(Byte)": within(pieces["size"]),
        "transport type": _enum(pieces["transportType"], "ENUM_HCCL_TRANSPORT_TYPE", labels),
        "data type": _enum(pieces["dataType"], "ENUM_HCCL_DATA_TYPE", labels),
        "link type": _enum(pieces["linkType"], "ENUM_HCCL_LINK_TYPE", labels),
    }


def _collectives(rows: Rows, runs: Rows, labels: Labels, host: Host) -> Part:
    length = len(rows["opId"])
    devices = pc.coalesce(rows["deviceId"], take(runs["deviceId"], row_of(runs["connectionId"], rows["connectionId"])))
    if len(only := runs["deviceId"].unique().drop_null()) == 1:
        devices = devices.fill_null(only[0])
    columns = {
        "listed_as": repeated_text(Listing.COLLECTIVE, length),
        "name": fields.named(labels(rows["opName"])),
        "device_id": fields.device_ids(devices),
        "op_type": labels(rows["opType"]),
        "group": _groups(rows["groupName"], labels),
        _LANE: rows["groupName"],
        tables.TRANSFER_PREFIX + "group_hash": _hashes(rows["groupName"], labels),
    }
    args = {
        "data_type": _enum(rows["dataType"], "ENUM_HCCL_DATA_TYPE", labels),
        "alg_type": labels(rows["algType"]),
        "count": within(rows["count"]),
        "rank_size": fields.valid_id(within(rows["rankSize"])),
        **{flag: within(rows[flag], stop=2) for flag in ("relay", "retry")},
    }
    return _tasks(rows, columns, args, host)


def _tasks(rows: Rows, columns: dict[str, Any], args: dict[str, pa.Array], host: Host) -> Part:
    has_args = np.logical_or.reduce([numbers(column.is_valid()) for column in args.values()])
    objects = json_objects({name: column.filter(pa.array(has_args)) for name, column in args.items()})
    columns |= {
        "start_ns": rows["startNs"],
        "duration_ns": pc.subtract(rows["endNs"], rows["startNs"]),
        "launch": host.launches.of(rows["connectionId"]),
        "operator": host.operators.of(rows["connectionId"]),
        "args": null_where(np.cumsum(has_args) - 1, ~has_args),
    }
    return Part("tasks", tasks=tables.build(tables.TASKS, columns), args=pack_args(objects))


_TOTAL_TIMES = {"total_time": "aicore_time", "aic_total_time": "aicore_time", "aiv_total_time": "aiv_time"}
_MOST_METRICS = 256


def _pmu_columns(values: Rows, runs: Rows, labels: Labels, report: Report) -> dict[str, pa.Array]:
    names, tasks = labels(values["name"]), len(runs["startNs"])
    metrics, run = numbers(names), row_of(runs["globalTaskId"], values["globalTaskId"])
    if len(run) and (np.diff(np.sort(numbers(runs["globalTaskId"]))) == 0).any():
        run = _spread_over_repeats(run, metrics, runs)
    unplaced = np.flatnonzero((run < 0) | (metrics < 0) | (metrics >= _MOST_METRICS))
    report.note("unplaced-pmu", len(unplaced))
    cells = np.full(min(len(names.dictionary), _MOST_METRICS) * tasks + 1, np.nan)
    positions = metrics * np.int64(tasks) + run
    positions[unplaced] = -1
    cells[positions] = numbers(values["value"], np.nan)
    grid = cells[:-1].reshape(-1, tasks) if tasks else ()
    columns = {}
    for name, readings in zip(names.dictionary.to_pylist(), grid, strict=False):
        header, divisor = _csv_header(name)
        readings /= divisor
        validity = pa.py_buffer(np.packbits(~np.isnan(readings), bitorder="little"))
        columns[tables.PMU_PREFIX + header] = pa.Array.from_buffers(
            pa.float64(), tasks, [validity, pa.py_buffer(readings)]
        )
    return columns


def _csv_header(name: str) -> tuple[str, int]:
    """The database keeps times in nanoseconds, and the CSV in microseconds."""
    if name.endswith("_time"):
        return _TOTAL_TIMES.get(name, name) + "(us)", 1000
    if "(" in name:
        return name, 1
    return name + ("(GB/s)" if "_bw" in name else "(KB)" if "datas" in name else ""), 1


def _spread_over_repeats(first_run: Ints, metrics: Ints, runs: Rows) -> Ints:
    """A static graph's runs share their id. The n-th value of a metric belongs to the n-th run."""
    task = row_of(runs["globalTaskId"], runs["globalTaskId"])
    by_task = np.lexsort((numbers(runs["startNs"]), task))
    slot = np.searchsorted(task[by_task], first_run) + ordinals(key(first_run, metrics))
    found = by_task[np.minimum(slot, len(task) - 1)]
    return np.where((first_run >= 0) & (slot < len(task)) & (task[found] == first_run), found, -1)
