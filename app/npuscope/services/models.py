"""The account of a compiled model: all the device memory that it needs, and what that memory holds."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, equals, numbers, with_columns
from npuscope.memory_plan.kinds import round_up
from npuscope.schema.json_values import Row, exact
from npuscope.schema.rows import PoolInfo
from npuscope.services.declarations import listing
from npuscope.services.graphs import list_graphs
from npuscope.services.memory import lifetimes_of, ranges_of
from npuscope.services.paging import Filter, Integer, Page, Selection
from npuscope.services.tensors import members_in, model_graphs, tensors_of
from npuscope.storage.profile import Profile

ARENA_PARTS = {
    "input_bytes": "Inputs",
    "output_bytes": "Outputs",
    "intermediate_bytes": "Intermediate tensors",
    "workspace_bytes": "Workspaces",
    "format_padding_bytes": "Format padding",
    "alignment_bytes": "Alignment padding",
    "layout_loss_bytes": "Layout loss",
    "unknown_bytes": "Unknown",
}
_OTHER_ARENAS = ("p2p_memory_size", "session_scope_memory_size")


class ModelFilter(Filter):
    graph: Integer | None = None


class ModelAccount(BaseModel):
    """Weights, variables, the arena and other arenas add up to `total_bytes`.

    The eight figures from `input_bytes` to `unknown_bytes` divide the arena as it is at its peak.
    """

    id: int
    graph: int = Field(description="Its top graph, in `/graphs`.")
    name: str
    label: str = Field(description="Its name, with what tells it from another graph of that name.")
    file: str
    pool: int | None = Field(description="Its arena, in `/memory`.")
    sizes_are_estimates: bool = Field(description="True for atc JSON, which records no padding or workspaces.")
    total_bytes: int | None = Field(description="Null if the arena is unknown.")
    unknown_reason: str | None = Field(description="Why the arena, or a part of it, is unknown.")
    weight_bytes: int | None = Field(description="As declared, or else summed. Weights in files of their own count.")
    variable_bytes: int | None
    other_arena_bytes: int = Field(description="Peer-to-peer memory and long-lived workspaces.")
    arena_bytes: int | None = Field(description="As declared, or else up to the end of the highest block.")
    input_bytes: int | None = Field(description="Pinned: nothing else uses these bytes.")
    output_bytes: int | None = Field(description="Pinned too.")
    intermediate_bytes: int | None
    workspace_bytes: int | None
    format_padding_bytes: int | None = Field(description="Zeros that fill the blocks of formats such as NC1HWC0.")
    alignment_bytes: int | None = Field(description="What rounds each block up to 512 bytes, and the spare 32.")
    layout_loss_bytes: int | None = Field(
        description="The arena minus its peak. Negative if the plan is unsound, or reuses an input's or output's bytes."
    )
    unknown_bytes: int | None
    peak_bytes: int | None
    peak_at: int | None
    zero_copy_bytes: int | None = Field(description="The part of the arena that the caller's own buffers can replace.")


def _column_type(annotation: object) -> pa.DataType:
    return pa.string() if annotation in (str, str | None) else pa.bool_() if annotation is bool else pa.int64()


_SCHEMA = pa.schema((name, _column_type(field.annotation)) for name, field in ModelAccount.model_fields.items())


@listing("/models", Page[ModelAccount], tag="graphs")
def list_models(profile: Profile, query: ModelFilter) -> Selection:
    """What each compiled model needs on the device. A static subgraph of a dynamic model has a row of its own."""
    accounts = accounts_of(profile)
    return Selection(accounts, query.conditions(accounts))


def accounts_of(profile: Profile) -> pa.Table:
    def compute() -> pa.Table:
        graphs = list_graphs(profile, Filter()).items(np.unique(model_graphs(profile)))
        return pa.Table.from_pylist([exact(_account(profile, graph)) for graph in graphs], _SCHEMA).drop_columns("id")

    return profile.remember("models", compute)


def blocks_of(profile: Profile, pool: PoolInfo) -> pa.Table:
    """An arena's lifetimes, each with the description of its largest member and with `is_at_peak`."""
    lifetimes, members = lifetimes_of(profile, pool), members_in(profile, pool)
    owners = numbers(members["lifetime"])
    by_size = np.lexsort((-numbers(members["size_bytes"]), owners))
    largest = members.take(by_size[owners.searchsorted(np.arange(len(lifetimes)))])
    described = ("role", "node_type", "data_type", "format", "shape", "format_padding_bytes")
    is_at_peak = np.zeros(len(lifetimes), np.bool_)
    is_at_peak[_at_peak(profile, pool)] = True
    return with_columns(lifetimes, is_at_peak=is_at_peak, **{name: largest[name] for name in described})


def constants_of(profile: Profile, graph: int, role: str) -> pa.Table:
    """A model's weights or variables. Of those that the compiler stored at one offset, only the first is kept."""
    tensors = tensors_of(profile)
    constants = profile.remember(("constants", role), lambda: tensors.filter(equals(tensors["role"], role)))
    own = constants.filter(numbers(constants["model"]) == graph)
    offsets = numbers(own["offset"])
    places = np.where(offsets > 0, offsets, -1 - np.arange(len(own)))
    return own.take(np.sort(np.unique(np.stack([places, numbers(own["space"])]), axis=1, return_index=True)[1]))


def _at_peak(profile: Profile, pool: PoolInfo) -> Ints:
    """The blocks that make up the peak. Of several batch branches, only the largest counts."""
    lifetimes, (starts, stops), at = lifetimes_of(profile, pool), ranges_of(profile, pool), pool.peak_at or 0
    live = np.flatnonzero((starts <= at) & (at < stops))
    branches = numbers(lifetimes["branch"])[live]
    sizes = np.bincount(branches + 1, numbers(lifetimes["size_bytes"])[live], 2)
    return live.compress((branches < 0) | (branches == sizes[1:].argmax()))


def _account(profile: Profile, graph: Row) -> Row:
    declared = {name: size for name, size in graph["attributes"].items() if type(size) is int and size > 0}
    pools = [pool for pool in profile.pools if pool.graph == graph["id"]]
    main = next((pool for pool in pools if members_in(profile, pool)["space"][0].as_py() == "arena"), None)
    others = sum(_arena_size(profile, pool) for pool in pools if pool is not main)
    account = {name: graph[name] for name in ("name", "label", "file", "sizes_are_estimates")}
    account |= {"graph": graph["id"], "zero_copy_bytes": declared.get("zero_copy_memory_size")}
    account |= _constant_bytes(profile, graph, declared)
    account["other_arena_bytes"] = max(others, sum(declared.get(name, 0) for name in _OTHER_ARENAS))
    account |= _arena_parts(profile, main, graph["sizes_are_estimates"]) if main else _without_blocks(profile, graph)
    parts = [account[f"{part}_bytes"] for part in ("weight", "variable", "other_arena", "arena")]
    return account | {"total_bytes": None if None in parts else sum(parts)}


def _constant_bytes(profile: Profile, graph: Row, declared: dict[str, int]) -> Row:
    """GE counts only Const nodes as weights. Other constants, such as external weights, lie among its variables."""
    if graph["node_count"] is None:
        return {"weight_bytes": declared.get("weight_size"), "variable_bytes": declared.get("variable_size", 0)}
    weights, variables = (constants_of(profile, graph["id"], role) for role in ("weight", "variable"))
    is_inside = equals(weights["space"], "weights")
    inside, outside = (sum(numbers(weights["size_bytes"], 0)[rows].tolist()) for rows in (is_inside, ~is_inside))
    summed = sum(numbers(variables["size_bytes"], 0).tolist())
    return {
        "weight_bytes": declared.get("weight_size", inside) + outside,
        "variable_bytes": max(declared.get("variable_size", 0) - outside, summed),
    }


def _arena_size(profile: Profile, pool: PoolInfo) -> int:
    lifetimes = lifetimes_of(profile, pool)
    ends = numbers(lifetimes["offset"]) + numbers(lifetimes["size_bytes"])
    return pool.declared_bytes or round_up(int(ends.max(initial=0)))


def _arena_parts(profile: Profile, pool: PoolInfo, is_estimated: bool) -> Row:
    blocks = blocks_of(profile, pool)
    live = blocks.filter(blocks["is_at_peak"])
    sizes, alignment = numbers(live["size_bytes"]), numbers(live["padding_bytes"], 0)
    zeros = np.minimum(numbers(live["format_padding_bytes"], 0), sizes - alignment)
    data, size = sizes - alignment - zeros, _arena_size(profile, pool)
    roles = ("input", "output", "intermediate", "workspace")
    parts: Row = {f"{role}_bytes": int(data[equals(live["role"], role)].sum()) for role in roles}
    parts |= {"format_padding_bytes": int(zeros.sum()), "alignment_bytes": int(alignment.sum())}
    rest = size - int(sizes.sum())
    if is_estimated:
        reason = "atc JSON records no workspaces and no padding. Upload the .om file for those."
        parts |= {"workspace_bytes": None, "unknown_bytes": rest, "unknown_reason": reason}
    else:
        parts |= {"layout_loss_bytes": rest, "unknown_bytes": 0}
    return parts | {"pool": pool.id, "arena_bytes": size, "peak_bytes": pool.peak_bytes, "peak_at": pool.peak_at}


def _without_blocks(profile: Profile, graph: Row) -> Row:
    checks = profile.tables["checks"]
    (row,) = np.flatnonzero((profile.numbers("checks", "graph") == graph["id"]) & equals(checks["code"], "overlap"))
    check, size = checks.slice(row, 1).to_pylist()[0], None if graph["dynamic"] else graph["memory_size"]
    if check["outcome"] == "not_applicable":
        return {"arena_bytes": size or 0, "layout_loss_bytes": size or 0, "unknown_bytes": 0}
    reason = check["reason"] or "the file holds no memory plan"
    return {"arena_bytes": size, "unknown_bytes": size, "unknown_reason": f"{reason[0].upper()}{reason[1:]}."}
