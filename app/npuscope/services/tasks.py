"""Device tasks."""

import functools
import math
import re
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from npuscope.columns.arrays import Mask
from npuscope.schema.json_values import Row
from npuscope.schema.tables import PMU_PREFIX
from npuscope.services.paging import Integer, PageQuery, Query, Text, containing, equal_to, page, records
from npuscope.storage.profile import Profile, require_row

TENSOR_COLUMNS = [f"{side}_{fact}" for side in ("input", "output") for fact in ("formats", "data_types", "shapes")]
COLUMNS = [
    *("kind", "run", "rank", "device_id", "stream_id", "task_id", "context_id", "model_id", "step"),
    *("start_ns", "duration_ns", "wait_ns", "name", "global_task_id", "task_type", "runtime_type", "op_type"),
    *("op_state", "hf32_eligible", "block_num", "mix_block_dim", "grid_dim", "block_dim", *TENSOR_COLUMNS),
    *("attr_info", "slice"),
]
SHORT_NAMES = {"device": "device_id", "stream": "stream_id", "type": "op_type"}


class TaskFilter(Query):
    kind: Literal["compute", "communication", "other"] | None = None
    run: Integer | None = None
    rank: Integer | None = None
    device_id: Integer | None = None
    stream_id: Integer | None = None
    step: Integer | None = None
    start_ns: Integer | None = Field(None, description="Keeps the tasks that run at or after this time.")
    end_ns: Integer | None = Field(None, description="Keeps the tasks that start before this time.")
    name: Text | None = Field(None, description="Part of the name, in any letter case.")
    op_type: Text | None = Field(None, description="The whole operator type, such as `MatMul`.")
    task_type: Text | None = Field(None, description="The whole core type, such as `AI_CORE`.")
    device: Integer | None = Field(None, description="Short for `device_id`.")
    stream: Integer | None = Field(None, description="Short for `stream_id`.")
    type: Text | None = Field(None, description="Short for `op_type`.")


class TaskQuery(TaskFilter, PageQuery):
    pass


def task_conditions(profile: Profile, wanted: TaskFilter) -> list[Mask]:
    tasks = profile.tables["tasks"]
    exact = wanted.model_dump(include=set(TaskFilter.model_fields) - {"start_ns", "end_ns", "name"})
    short = {column: exact.pop(name) for name, column in SHORT_NAMES.items()}
    conditions = equal_to(tasks, exact) + equal_to(tasks, short) + containing(tasks["name"], wanted.name)
    starts = profile.numbers("tasks", "start_ns")
    if wanted.start_ns is not None:
        conditions.append(starts + np.maximum(profile.numbers("tasks", "duration_ns"), 1) > wanted.start_ns)
    if wanted.end_ns is not None:
        conditions.append(starts < wanted.end_ns)
    return conditions


def list_tasks(profile: Profile, query: TaskQuery) -> Row:
    reply = page(profile.tables["tasks"], query, *task_conditions(profile, query), columns=COLUMNS)
    return reply | {"items": [_with_lists(task) for task in reply["items"]]}


def task_record(profile: Profile, task_id: int) -> Row:
    tasks = profile.tables["tasks"]
    require_row(tasks, task_id, "task")
    return _with_lists(records(tasks.select(COLUMNS), [task_id])[0])


def task_pmu(tasks: pa.Table, task_id: int) -> dict[str, float]:
    names = [name for name in tasks.column_names if name.startswith(PMU_PREFIX)]
    metrics = {name.removeprefix(PMU_PREFIX): tasks[name][task_id].as_py() for name in names}
    return {name: value for name, value in metrics.items() if value is not None and math.isfinite(value)}


def _with_lists(task: Row) -> Row:
    for column in TENSOR_COLUMNS:
        if task[column] is not None:
            task[column] = parse_shapes(task[column]) if column.endswith("shapes") else task[column].split(";")
    for column in ("grid_dim", "block_dim"):
        if task[column] is not None:
            task[column] = parse_shapes(task[column])[0]
    return task


@functools.lru_cache(maxsize=4096)
def parse_shapes(text: str) -> list[list[int]]:
    return [[int(dim) for dim in re.findall(r"-?[0-9]{1,15}", shape)] for shape in text.split(";")]
