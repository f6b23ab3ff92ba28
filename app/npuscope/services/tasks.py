"""Device tasks, and the ways to select them that the analyses share."""

import functools
import math
import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, Mask, equals, matches, numbers
from npuscope.columns.sorting import group_starts, sort_order
from npuscope.schema.json_values import Row
from npuscope.schema.tables import PMU_PREFIX, STORED, TENSOR_COLUMNS
from npuscope.schema.vocabulary import COMPUTE
from npuscope.services.declarations import listing, question, row_of
from npuscope.services.graphs import node_named
from npuscope.services.launches import call_stack, launch_of
from npuscope.services.paging import Filter, Integer, NameFragment, Page, Selection, Text, equal_to
from npuscope.services.slices import Slice, args_of, slice_records
from npuscope.storage.profile import Profile

Kind = Literal["compute", "communication", "other"]

COLUMNS = [
    *("kind", "run", "rank", "device_id", "stream_id", "task_id", "context_id", "model_id", "step"),
    *("start_ns", "duration_ns", "wait_ns", "name", "global_task_id", "task_type", "runtime_type", "op_type"),
    *("op_state", "hf32_eligible", "block_num", "mix_block_dim", "grid_dim", "block_dim", *TENSOR_COLUMNS),
    *("attr_info", "slice", "framework_operator", "inner_operator", "module", "source", "user_range", "is_backward"),
    *("flops", "tensor_bytes", "utilisation"),
]
_PIPE_COLUMNS = ["limiting_pipe", "pipe_ratio"]
PLACE = ["run", "rank", "device_id", "step"]
SHORT_NAMES = {"device": "device_id", "stream": "stream_id", "type": "op_type"}


class DeviceFilter(Filter):
    run: Integer | None = None
    rank: Integer | None = None
    device_id: Integer | None = None
    step: Integer | None = None


class TaskFilter(DeviceFilter):
    kind: Kind | None = None
    stream_id: Integer | None = None
    start_ns: Integer | None = Field(None, description="Keeps the tasks that run at or after this time.")
    end_ns: Integer | None = Field(None, description="Keeps the tasks that start before this time.")
    name: NameFragment = None
    op_type: Text | None = Field(None, description="The whole operator type, such as `MatMul`.")
    task_type: Text | None = Field(None, description="The whole core type, such as `AI_CORE`.")
    framework_operator: Text | None = Field(None, description="The whole name, such as `aten::linear`.")
    module: Text | None = Field(None, description="The whole path of a module.")
    source: Text | None = Field(None, description="The whole source line.")
    user_range: Text | None = Field(None, description="The whole name of a range.")
    is_backward: bool | None = None
    device: Integer | None = Field(None, description="Short for `device_id`.")
    stream: Integer | None = Field(None, description="Short for `stream_id`.")
    type: Text | None = Field(None, description="Short for `op_type`.")


@row_of(STORED["tasks"], COLUMNS)
class Task(BaseModel):
    kind: Kind
    grid_dim: list[int] | None
    block_dim: list[int] | None
    input_formats: list[str] | None
    input_data_types: list[str] | None
    input_shapes: list[list[int]] | None
    output_formats: list[str] | None
    output_data_types: list[str] | None
    output_shapes: list[list[int]] | None


class GraphNode(BaseModel):
    graph: int
    node: int


@row_of(STORED["tasks"], _PIPE_COLUMNS)
class TaskDetails(Task):
    track: int
    depth: int
    pmu: dict[str, float] = Field(description="Hardware counters, under the vendor's CSV headers.")
    args: dict[str, Any]
    host_calls: list[Slice] = Field(description="The calls that launched it, innermost first, across threads.")
    operator: Slice | None = Field(description="The outermost framework operator among them, such as `aten::linear`.")
    forward: Slice | None = Field(description="For a backward task, its forward operator.")
    call_stack: list[str] = Field(description="That operator's Python frames, innermost first.")
    node: GraphNode | None = Field(description="The node of the same name in a compiled graph of this profile.")


@listing("/tasks", Page[Task], tag="tasks")
def list_tasks(profile: Profile, query: TaskFilter) -> Selection:
    """Device tasks by start time, without wrapper runs."""
    tasks = profile.tables["tasks"]
    extra = ["group", *_PIPE_COLUMNS, *_pmu_columns(tasks)]
    conditions = task_conditions(tasks, query)
    return Selection(tasks.select([*COLUMNS, *extra]), conditions, expand=with_lists, download_only=extra)


@question("/tasks/{task}", TaskDetails, tag="tasks")
def get_task(profile: Profile, task: int) -> Row:
    """One task, with its PMU metrics and the host calls that launched it, back to the framework's call stack."""
    tasks, record, launch = profile.tables["tasks"], task_record(profile, task), launch_of(profile, task)
    metrics = {name.removeprefix(PMU_PREFIX): tasks[name][task].as_py() for name in _pmu_columns(tasks)}
    return {
        **record,
        **{name: profile.tables["slices"][name][record["slice"]].as_py() for name in ("track", "depth")},
        **{name: tasks[name][task].as_py() for name in _PIPE_COLUMNS},
        **launch,
        "forward": next(iter(slice_records(profile, tasks["forward"].slice(task, 1).drop_null().to_pylist())), None),
        "pmu": {name: value for name, value in metrics.items() if value is not None and math.isfinite(value)},
        "args": args_of(profile, record["slice"]),
        "call_stack": call_stack(profile, launch["host_calls"]),
        "node": node_named(profile, record["name"]),
    }


def task_conditions(tasks: pa.Table, query: TaskFilter, *skip: str) -> list[Mask]:
    short = {column: value for name, column in SHORT_NAMES.items() if (value := getattr(query, name)) is not None}
    conditions = query.conditions(tasks, skip=[*SHORT_NAMES, *skip])
    return conditions + [equal_to(tasks[column], value) for column, value in short.items()]


def task_record(profile: Profile, task: int) -> Row:
    return Selection(profile.tables["tasks"].select(COLUMNS), expand=with_lists).item(task, "task")


def with_lists(row: Row) -> Row:
    """Parses the columns that are stored as text and served as lists."""
    for column in TENSOR_COLUMNS:
        if row.get(column) is not None:
            row[column] = _parse_shapes(row[column]) if column.endswith("shapes") else row[column].split(";")
    for column in ("grid_dim", "block_dim"):
        if row.get(column) is not None:
            row[column] = _parse_shapes(row[column])[0]
    return row


def _pmu_columns(tasks: pa.Table) -> list[str]:
    return [name for name in tasks.column_names if name.startswith(PMU_PREFIX)]


@functools.lru_cache(maxsize=4096)
def _parse_shapes(text: str) -> list[list[int]]:
    return [[int(dim) for dim in re.findall(r"-?[0-9]{1,15}", shape)] for shape in text.split(";")]


def of_kind(profile: Profile, kind: str) -> Mask:
    kinds = profile.tables["tasks"]["kind"]
    return profile.remember(("kind", kind), lambda: equals(kinds, kind))


def any_kernel_has(profile: Profile, column: str) -> bool:
    return bool((of_kind(profile, COMPUTE) & numbers(profile.tables["tasks"][column].is_valid())).any())


def name_matches(profile: Profile, pattern: str) -> Mask:
    return matches(profile.tables["tasks"]["name"], pattern)


def sorted_groups(profile: Profile, wanted: Mask, columns: Sequence[str]) -> tuple[Ints, Ints]:
    """The wanted tasks, sorted by the columns and then by start, and the position at which each group begins."""
    rows = np.flatnonzero(wanted)
    keys = [profile.numbers("tasks", name) for name in columns]
    # Neighbours mostly belong together, so stretches of them are sorted, not rows.
    firsts = rows.searchsorted(group_starts(*keys))
    firsts = firsts[np.diff(firsts, append=len(rows)) > 0]
    keys, lengths = [key.take(rows[firsts]) for key in keys], np.diff(firsts, append=len(rows))
    order = sort_order(*keys)
    places = np.cumsum(lengths[order]) - lengths[order]
    if (moves := firsts[order] - places).any():
        rows = rows.take(np.repeat(moves, lengths[order]) + np.arange(len(rows)))
    return rows, places[group_starts(*(key.take(order) for key in keys))]


def starts_and_ends(profile: Profile, rows: Ints) -> tuple[Ints, Ints]:
    starts, ends = (profile.numbers("tasks", name).take(rows) for name in ("start_ns", "duration_ns"))
    ends += starts
    return starts, ends
