"""Time by operator."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, contiguous, null_where, numbers, text
from npuscope.columns.groups import Groups, group_by, rounded_means
from npuscope.services.declarations import listing
from npuscope.services.paging import Page, Selection, rows_where
from npuscope.services.tasks import Kind, TaskFilter, task_conditions, with_lists
from npuscope.storage.profile import Profile

Grouping = Literal["type", "name", "shape"]

PERCENTILES = (50, 90, 99)
_SHAPE_COLUMNS = ("input_shapes", "input_data_types")
_TYPE_IN_NAME = (
    r"^aclnn[^_]*_.*_([A-Za-z][A-Za-z0-9]*)$",  # aclnnAdds_AddAiCore_Add
    r"^([A-Za-z][A-Za-z0-9]*)_[0-9a-f]{32}.*$",  # Add_<hash of the binary>_high_performance_210000000
    r"^trans_([A-Za-z]+)_\d+$",  # trans_TransData_6
    r"^(hcom_[A-Za-z]+_)_\d+_\d+(?:_\d+)?$",  # hcom_allReduce__586_2_1
    r"^(?:void )?((?:\w+::)*\w+)[<(].*$",  # a GPU kernel's C++ signature
)


class OperatorFilter(TaskFilter):
    by: Grouping = Field("type", description="`type` also splits by core, and `shape` by input shapes and data types.")
    kind: Kind | None = "compute"


class Durations(BaseModel):
    count: int
    total_ns: int | None = Field(description="Null only if it is too large for JSON.")
    mean_ns: int
    min_ns: int
    max_ns: int


class Operator(Durations):
    """Percentiles are by nearest rank, so each is a duration that occurred."""

    id: int
    name: str = Field(description="What the group is called. Where no type was recorded, it is read from the name.")
    op_type: str | None = Field(description="The recorded operator type.")
    task_type: str | None = Field(description="The core, such as `AI_CORE`.")
    input_shapes: list[list[int]] | None = Field(description="When grouping by shape.")
    input_data_types: list[str] | None = Field(description="When grouping by shape.")
    p50_ns: int
    p90_ns: int
    p99_ns: int
    share: float = Field(description="Of the summed time of all the tasks that pass the filters, from 0 to 1.")
    limiting_pipe: str | None = Field(description="The busiest pipe for most of the group's time, such as `aic_mte2`.")
    pipe_ratio: float | None = Field(description="How busy that pipe was in the tasks it limits, from 0 to 1.")
    longest_task: int


@listing("/operators", Page[Operator], tag="analysis")
def list_operators(profile: Profile, query: OperatorFilter) -> Selection:
    """Kernel time by operator type and core, by name or by shape, the largest total first."""

    def compute() -> pa.Table:
        tasks = profile.tables["tasks"]
        return _statistics(profile, rows_where(len(tasks), *task_conditions(tasks, query, "by")), query.by)

    key = query.model_dump_json(include=set(OperatorFilter.model_fields))
    return Selection(profile.remember(("operators", key), compute), default_sort="-total_ns", expand=with_lists)


def labels(profile: Profile, by: Grouping) -> pa.Array:
    """Each task's name or operator type. A type that was not recorded is read from the name."""
    tasks = profile.tables["tasks"]
    names, types = contiguous(tasks["name"]), contiguous(tasks["op_type"])
    if by == "name":
        return names

    def compute() -> pa.Array:
        codes = numbers(types).copy()
        untyped = np.flatnonzero(codes < 0)
        used = pa.array(numbers(names)[untyped]).dictionary_encode()
        codes[untyped] = numbers(used.indices) + len(types.dictionary)
        inferred = types_in(names.dictionary.take(used.dictionary))
        return text(codes, pa.concat_arrays([types.dictionary, inferred]))

    return profile.remember("operator types", compute) if types.null_count else types


def types_in(names: pa.Array) -> pa.Array:
    """The operator type that each name contains, or the name itself if it contains none."""
    for pattern in _TYPE_IN_NAME:
        names = pc.replace_substring_regex(names, pattern, r"\1")
    return names


def _statistics(profile: Profile, rows: Ints, by: Grouping) -> pa.Table:
    tasks, names = profile.tables["tasks"], labels(profile, by)

    def column(name: str) -> NDArray[Any]:
        return profile.numbers("tasks", name).take(rows)

    splits = ("task_type", *(_SHAPE_COLUMNS if by == "shape" else ()))
    groups = group_by(numbers(names).take(rows), *map(column, splits))
    durations = column("duration_ns")
    ordered, counts = groups.ascending(durations), groups.sizes
    firsts = np.cumsum(counts) - counts
    totals, longest = np.add.reduceat(ordered, firsts), ordered[firsts + counts - 1]
    examples = rows[groups.rows_holding(durations, longest)]
    described = {name: tasks[name].take(examples) for name in ("op_type", *splits)}
    return pa.table(
        {
            "name": names.take(examples),
            **{name: described.get(name, pa.nulls(len(counts))) for name in ("op_type", "task_type", *_SHAPE_COLUMNS)},
            "count": counts,
            "total_ns": totals,
            "mean_ns": rounded_means(totals, counts),
            "min_ns": ordered[firsts],
            "max_ns": longest,
            **{f"p{level}_ns": ordered[firsts + (counts * level - 1) // 100] for level in PERCENTILES},
            "share": totals / max(int(totals.sum()), 1),
            **_limiting_pipes(profile, rows, groups, durations),
            "longest_task": examples,
        }
    )


def _limiting_pipes(profile: Profile, rows: Ints, groups: Groups, durations: Ints) -> dict[str, pa.Array]:
    pipes, count = contiguous(profile.tables["tasks"]["limiting_pipe"]), len(groups.sizes)
    if pipes.null_count == len(pipes):
        return {"limiting_pipe": pa.nulls(count), "pipe_ratio": pa.nulls(count)}
    width = len(pipes.dictionary) + 1  # The first cell of each group is for tasks without PMU data.
    cells = groups.of_row * width + (profile.numbers("tasks", "limiting_pipe").take(rows) + 1)
    ratios = profile.numbers("tasks", "pipe_ratio").take(rows)
    limited, busy = (
        np.bincount(cells, weights, count * width).reshape(count, width)[:, 1:]
        for weights in (durations, durations * ratios)
    )
    best = limited.argmax(axis=1)
    limited, busy = (times[np.arange(count), best] for times in (limited, busy))
    return {
        "limiting_pipe": text(np.where(limited > 0, best, -1), pipes.dictionary),
        "pipe_ratio": null_where((busy / np.maximum(limited, 1)).round(6), limited == 0),
    }
