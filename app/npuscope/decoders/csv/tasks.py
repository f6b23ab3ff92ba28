"""Device tasks from kernel_details, op_summary and task_time."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import first_known, matches, numbers, stacked
from npuscope.decoders import fields
from npuscope.decoders.csv.table import CsvTable, read_tables
from npuscope.schema import tables
from npuscope.schema.part import Part
from npuscope.schema.upload import DecodeContext, Files
from npuscope.schema.vocabulary import Listing

_METRIC = re.compile(
    r"(ai[cv]|aicore)_\w+|(?!task|start|wait)\w+_(time|ratio|cycles|bw|rate|datas|bound|utilization|fops|hit|allocate)(_\w+)?"
)
_METRIC_UNITS = {"gb/s": "GB/s", "kb": "KB"}


def decode_kernels(files: Files, context: DecodeContext) -> Part:
    return Part(files[0].name, tasks=stacked(read_tables(files, context, _kernels)))


def decode_task_times(files: Files, context: DecodeContext) -> Part:
    return Part(files[0].name, tasks=stacked(read_tables(files, context, _task_times)))


def _kernels(table: CsvTable) -> pa.Table:
    """kernel_details or op_summary: kernels and collectives, with all that is known about them."""
    texts = {field: table.text(field.replace("_", "")) for field in fields.TEXT_FIELDS}
    texts["task_type"] = table.text("acceleratorcore", "tasktype")
    texts["op_type"] = table.text("optype", "type")
    stated_names = table.text("name", "opname")
    # Releases of 2024 also list the profiler's own markers, which have neither a name nor a type.
    is_operator = numbers(stated_names.is_valid()) | numbers(texts["op_type"].is_valid())
    block_keys = ("blocknum",) if table.has("blocknum") else ("blockdim",)
    columns = {
        "listed_as": fields.listed(is_operator, Listing.KERNEL_OR_COLLECTIVE),
        "name": fields.named(stated_names),
        "start_ns": table.times("starttime", "taskstarttime"),
        "duration_ns": table.durations("duration", "taskduration"),
        "step": table.integers("stepid"),
        "context_id": fields.valid_id(table.integers("contextid")),
        "model_id": fields.valid_id(table.integers("modelid")),
        **fields.kernel_details(texts, table.integers(*block_keys), table.integers("mixblocknum", "mixblockdim")),
        **_metrics(table),
    }
    if table.has("blocknum"):
        columns |= {"grid_dim": table.text("griddim"), "block_dim": table.text("blockdim")}
    return _tasks(table, columns)


def _task_times(table: CsvTable) -> pa.Table:
    """task_time: every device task. Only kernels have a name, and their type is the core where that is known."""
    names, types = table.text("kernelname"), table.text("kerneltype")
    is_core = numbers(names.is_valid()) & ~matches(types, "^(KERNEL|STARS_COMMON|FFTS_PLUS|HCCL$|COMMUNICATION$)")
    columns = {
        "listed_as": fields.listed(numbers(names.is_valid()), Listing.KERNEL),
        "name": fields.named(first_known(names, types)),
        "start_ns": table.times("taskstart"),
        "duration_ns": table.durations("tasktime"),
        "task_type": types.take(pa.array(np.arange(table.length), mask=~is_core)),
        "runtime_type": types.take(pa.array(np.arange(table.length), mask=is_core)),
    }
    return _tasks(table, columns)


def _tasks(table: CsvTable, columns: dict[str, Any]) -> pa.Table:
    columns |= {
        "device_id": table.devices(),
        "stream_id": fields.valid_id(table.integers("streamid")),
        "task_id": fields.valid_id(table.integers("taskid")),
    }
    complete = table.complete_rows("start and duration", columns["start_ns"], columns["duration_ns"])
    if not complete.all():
        columns = {name: pc.filter(column, pa.array(complete)) for name, column in columns.items()}
    return tables.build(tables.TASKS, columns)


def _metrics(table: CsvTable) -> dict[str, pa.Array]:
    """The PMU columns: an open set, known by the words that their names begin or end with."""
    metrics = {}
    for index, column in enumerate(table.columns):
        name = re.sub(r"[\s-]+", "_", column.title.partition("(")[0].strip().lower())
        if _METRIC.fullmatch(name) and (values := table.measurements(index)).null_count < table.length:
            unit = f"({_METRIC_UNITS.get(column.unit, column.unit)})" if column.unit else ""
            metrics[tables.PMU_PREFIX + name + unit] = values
    return metrics
