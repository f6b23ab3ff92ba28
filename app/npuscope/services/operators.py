"""Time by operator."""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from npuscope.columns.arrays import TEXT, Ints, contiguous, null_where, numbers, text
from npuscope.columns.batches import cached_batches
from npuscope.columns.groups import Groups, group_by, rounded_means
from npuscope.services.declarations import listing
from npuscope.services.flops import FlopTotals, places_with_flops
from npuscope.services.paging import Page, Selection, rows_where
from npuscope.services.tasks import Kind, TaskFilter, task_conditions, with_lists
from npuscope.storage.profile import Profile

Grouping = Literal["type", "name", "shape", "framework", "module", "source", "range"]

ORIGINS = {"framework": "framework_operator", "module": "module", "source": "source", "range": "user_range"}
"""The groupings in the user's own terms, and the task's column for each."""
PERCENTILES = (50, 90, 99)
_SHAPE_COLUMNS = ("input_shapes", "input_data_types")
_TYPE_IN_NAME = (
    # A compiled operator has a serial number after its type, as in Conv2D12. A version, as in MatMulV2, has one digit.
    r"^([A-Z][A-Za-z0-9]*?[a-zD]V[0-9]|[A-Z][A-Za-z0-9]*?[A-UW-Za-z])[0-9]*$",
    r"^\w+[0-9]_(MemSet|AtomicAddrClean)$",  # what clears the output of Conv2DBackpropFilter6
    r"^aclnn[^_]*_.*_([A-Za-z][A-Za-z0-9]*)$",  # aclnnAdds_AddAiCore_Add
    r"^([A-Za-z][A-Za-z0-9]*)_[0-9a-f]{32}.*$",  # Add_<hash of the binary>_high_performance_210000000
    r"^trans_([A-Za-z]+)_\d+$",  # trans_TransData_6
    r"^(hcom_[A-Za-z]+_)_\d+_\d+(?:_\d+)?$",  # hcom_allReduce__586_2_1
    r"^(?:void )?((?:\w+::)*\w+)[<(].*$",  # a GPU kernel's C++ signature
    r"^(?:.*/)?([A-Za-z]\w*)-op[0-9]+$",  # MindSpore's Default/conv1-Conv2d/Conv2D-op12
)


class OperatorFilter(TaskFilter):
    by: Grouping = Field(
        "type",
        description="`type` also splits by core, and `shape` by input shapes and data types. The last four group by "
        "what led to a kernel: the outermost framework operator, the module, the source line or the user range.",
    )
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
    name: str | None = Field(
        description="What the group is called. Where no type was recorded, it is read from the name. Null for the "
        "kernels that have no framework operator, module, source line or range."
    )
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
    backward_ns: int | None = Field(description="The part in the backward pass. Null if no task is linked to the host.")
    flops: int | None = Field(description="Of its kernels that have a count. Null too if it is too large for JSON.")
    counted_ns: int = Field(description="The time of those kernels. The next five fields are of them alone.")
    flops_per_second: float | None
    flops_per_byte: float | None = Field(description="Over the size of their inputs and outputs.")
    peak_flops_per_second: float | None
    utilisation: float | None = Field(description="Their FLOPs over what the peak allows in their time, from 0 to 1.")
    bytes: int | None = Field(description="The size of their inputs and outputs.")


@listing("/operators", Page[Operator], tag="analysis")
def list_operators(profile: Profile, query: OperatorFilter) -> Selection:
    """Kernel time by type, name or shape, or by framework operator, module, source line or range. Largest first."""

    def compute() -> pa.Table:
        tasks = profile.tables["tasks"]
        return _statistics(profile, rows_where(len(tasks), *task_conditions(tasks, query, "by")), query.by)

    key = query.model_dump_json(include=set(OperatorFilter.model_fields))
    return Selection(profile.remember(("operators", key), compute), default_sort="-total_ns", expand=with_lists)


def labels(profile: Profile, by: Grouping) -> pa.Array:
    """Each task's group. A type that was not recorded is read from the name."""
    tasks = profile.tables["tasks"]
    if by in ORIGINS:
        return contiguous(tasks[ORIGINS[by]])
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


def spread_of(groups: Groups, durations: Ints) -> dict[str, Ints]:
    """The count, total, mean, extremes and percentiles of each group."""
    ordered, counts = groups.ascending(durations), groups.sizes
    firsts = np.cumsum(counts) - counts
    totals = np.add.reduceat(ordered, firsts)
    return {
        "count": counts,
        "total_ns": totals,
        "mean_ns": rounded_means(totals, counts),
        "min_ns": ordered[firsts],
        "max_ns": ordered[firsts + counts - 1],
        **{f"p{level}_ns": ordered[firsts + (counts * level - 1) // 100] for level in PERCENTILES},
    }


def _statistics(profile: Profile, rows: Ints, by: Grouping) -> pa.Table:
    tasks, names = profile.tables["tasks"], labels(profile, by)

    def column(name: str) -> NDArray[Any]:
        return profile.numbers("tasks", name).take(rows)

    splits = () if by in ORIGINS else ("task_type", *(_SHAPE_COLUMNS if by == "shape" else ()))
    groups = group_by(numbers(names).take(rows), *map(column, splits))
    durations = column("duration_ns")
    spread, counts = spread_of(groups, durations), groups.sizes
    examples = rows[groups.rows_holding(durations, spread["max_ns"])]
    described = {name: tasks[name].take(examples) for name in (splits and ("op_type", *splits))}
    counted = places_with_flops(profile, rows)
    return pa.table(
        {
            "name": names.take(examples),
            **{
                name: described.get(name, pa.nulls(len(counts), TEXT))
                for name in ("op_type", "task_type", *_SHAPE_COLUMNS)
            },
            **spread,
            "share": spread["total_ns"] / max(int(spread["total_ns"].sum()), 1),
            **_limiting_pipes(profile, rows, groups, durations),
            "longest_task": examples,
            "backward_ns": _backward_times(profile, rows, groups, durations),
            **FlopTotals(profile, rows[counted], groups.of_row[counted], len(counts)).columns(),
        }
    )


def _backward_times(profile: Profile, rows: Ints, groups: Groups, durations: Ints) -> pa.Array:
    flags = profile.tables["tasks"]["is_backward"]
    if flags.null_count == len(flags):
        return pa.nulls(len(groups.sizes), pa.int64())
    places = np.flatnonzero(numbers(flags, False).take(rows))
    return pa.array(Groups(groups.of_row[places], groups.sizes).sums(durations[places]))


def _limiting_pipes(profile: Profile, rows: Ints, groups: Groups, durations: Ints) -> dict[str, pa.Array]:
    pipes, count = contiguous(profile.tables["tasks"]["limiting_pipe"]), len(groups.sizes)
    if pipes.null_count == len(pipes):
        return {"limiting_pipe": pa.nulls(count), "pipe_ratio": pa.nulls(count)}
    width = len(pipes.dictionary) + 1  # The first cell of each group is for tasks without PMU data.
    ratios, limited, busy = (
        contiguous(profile.tables["tasks"]["pipe_ratio"]),
        np.zeros(count * width),
        np.zeros(count * width),
    )
    for part in cached_batches(len(rows)):
        own = rows[part]
        span, places = slice(own[0], own[-1] + 1), own - own[0]
        cells, times = (
            groups.of_row[part] * width + (numbers(pipes[span]).take(places) + 1),
            durations[part].astype(float),
        )
        np.add.at(limited, cells, times)
        np.add.at(busy, cells, times * numbers(ratios[span]).take(places))
    limited, busy = (times.reshape(count, width)[:, 1:] for times in (limited, busy))
    best = limited.argmax(axis=1)
    limited, busy = (times[np.arange(count), best] for times in (limited, busy))
    return {
        "limiting_pipe": text(np.where(limited > 0, best, -1), pipes.dictionary),
        "pipe_ratio": null_where((busy / np.maximum(limited, 1)).round(6), limited == 0),
    }
