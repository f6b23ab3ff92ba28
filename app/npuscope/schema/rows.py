"""The tables that have few rows. Each is declared as a struct, and a field's annotation holds its doc."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec
import pyarrow as pa
from msgspec import Struct

from npuscope.columns.intervals import Axis
from npuscope.schema.tables import FLAG, INT, optional
from npuscope.schema.vocabulary import HEADINGS, Role

RowType = TypeVar("RowType", bound=Struct)


class Run(Struct, frozen=True):
    """One profiled process."""

    id: int
    name: str
    rank: int | None
    level: Annotated[int | None, "The profiler's level. Level 0 records no types, shapes or PMU data."]
    capture: Annotated[int, "Runs that were profiled together share it. Only those are matched as peers."] = 0
    summary_only: Annotated[bool, "True if it has no device tasks, only summaries of its collectives and steps."] = (
        False
    )


class ProcessGroup(Struct, frozen=True):
    """Ranks that call collectives together, as the files name them. Several captures can share a row."""

    id: int
    label: Annotated[str | None, "The last three digits of HCCL's hash, or NCCL's name."]
    hash: Annotated[str | None, "HCCL's hash of the name."]
    name: str | None
    role: Annotated[str | None, "What the program calls it, such as `tp`, `dp` or `pp`."]
    ranks: Annotated[tuple[int, ...], "Its members in order of position. Empty if no file states them."]


class Parallelism(Struct, frozen=True):
    """What a run states about its job."""

    run: int
    world_size: Annotated[int | None, "The number of ranks."]
    stages: Annotated[int | None, "The number of pipeline stages."]
    pipeline_group: Annotated[int | None, "Its pipeline's row in `process_groups`."]


class Device(Struct, frozen=True):
    id: int
    chip: str | None = None
    run: int = 0
    cube_cores: Annotated[int | None, "As the capture states it."] = None
    core_mhz: Annotated[int | None, "The AI Core's clock, as the capture states it."] = None


class Track(Struct, frozen=True):
    """A lane of slices, or a counter. Decoders fill the fields up to `role`."""

    process: Annotated[str, "The heading that it sits under within its run."]
    name: str
    kind: Literal["slices", "counter"] = "slices"
    device_id: int | None = None
    unit: str | None = None
    role: Role | None = None
    id: int = 0
    run: int = 0
    rank: int | None = None
    stream_id: int | None = None
    holds_tasks: bool = False
    count: int = 0
    depths: Annotated[int, "How many rows it takes to draw."] = 0
    range_depths: Annotated[int, "How many of those, from the top, hold the ranges that cross Python frames."] = 0
    bounds: Annotated[tuple[int, ...], "Depth d is rows `bounds[d]:bounds[d + 1]` of `slices` or `counters`."] = ()


def track_with_role(role: Role, name: str, device_id: int | None = None) -> Track:
    """A host thread, or a counter of bytes."""
    if role in (Role.FRAMEWORK, Role.CANN, Role.USER_RANGES, Role.GARBAGE_COLLECTION):
        return Track(HEADINGS[role], name, role=role)
    return Track(HEADINGS[role], name, "counter", device_id, "bytes", role)


class PoolInfo(Struct, frozen=True):
    """A static plan, a compiled arena or a run-time allocator. Decoders fill the fields before `id`."""

    name: str
    kind: Literal["static_plan", "arena", "allocator"]
    device_id: int | None = None
    allocator: Annotated[str | None, "Whose allocator it is, such as `PTA` for PyTorch's or `GE`."] = None
    graph: Annotated[int | None, "An arena's graph, in `/graphs`."] = None
    graph_id: Annotated[int | None, "The compiler's id of a static plan's graph."] = None
    parent_operator: Annotated[str | None, "The dynamic operator that a static subgraph belongs to."] = None
    total_bytes: Annotated[int | None, "A static plan's TOTAL: all that was asked for, before any reuse."] = None
    declared_bytes: Annotated[int | None, "The size that the model declares for the arena."] = None
    possible_headroom_bytes: Annotated[int | None, "What re-planning might save. Untested on a device."] = None
    end: Annotated[int, "Where its axis ends."] = 0
    start: int = 0
    axis: Annotated[Axis, "Points are node numbers, nanoseconds from the origin, or a snapshot's entries."] = "node"
    workspace_bytes: Annotated[int | None, "torch_npu's workspaces at a snapshot's dump. No total includes them."] = (
        None
    )
    request_pad_bytes: Annotated[int | None, "What a snapshot's allocator adds to a request before rounding it."] = None
    has_history: Annotated[bool, "False for a snapshot of the last state alone. Its true peak is not known."] = True
    mismatch_count: Annotated[int, "How often a snapshot's replay departs from what it recorded."] = 0
    modelled_default_bytes: Annotated[int | None, "The most that a model of the allocator reserves for it."] = None
    modelled_expandable_bytes: Annotated[int | None, "The same with expandable segments."] = None
    id: int = 0
    run: int | None = None
    rank: int | None = None
    peak_bytes: int | None = None
    peak_at: int | None = None
    peak_reserved_bytes: Annotated[int | None, "The most that an allocator ever held, its cache included."] = None
    failure_count: Annotated[int, "How many requests ran out of memory."] = 0
    counted_in: Annotated[int | None, "The pool that adds this allocator to the device's other one."] = None
    is_sum: Annotated[bool, "True if it only adds up the pools that are `counted_in` it. They hold the lifetimes."] = (
        False
    )
    first_lifetime: int = 0
    lifetime_count: int = 0
    first_total: int = 0
    total_count: int = 0
    totals_are_recorded: Annotated[bool, "False if its curve was swept from its lifetimes."] = False


@cache
def schema_of(row_type: type[Struct]) -> pa.Schema:
    return pa.schema(_column(name, hint) for name, hint in get_type_hints(row_type, include_extras=True).items())


def _column(name: str, hint: Any) -> pa.Field:
    hint, doc = get_args(hint) if get_origin(hint) is Annotated else (hint, "")
    is_optional = type(None) in get_args(hint)
    kinds = {int: INT, bool: FLAG, tuple[int, ...]: pa.list_(INT)}
    return optional(name, kinds.get(get_args(hint)[0] if is_optional else hint, pa.string()), doc).with_nullable(
        is_optional
    )


def to_table(rows: Sequence[RowType], row_type: type[RowType]) -> pa.Table:
    return pa.Table.from_pylist(msgspec.to_builtins(rows), schema_of(row_type))


def from_table(table: pa.Table, row_type: type[RowType]) -> list[RowType]:
    return [msgspec.convert(row, row_type) for row in table.to_pylist()]
