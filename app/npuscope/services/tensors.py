"""The tensors of compiled models: the members of each block, the weights and the variables."""

from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, Mask, null_where, numbers, with_columns
from npuscope.memory_plan.results import SpaceCode
from npuscope.schema.json_values import Row
from npuscope.schema.rows import PoolInfo
from npuscope.schema.tables import TENSORS
from npuscope.services.declarations import listing, row_of
from npuscope.services.paging import Filter, Integer, NameFragment, Page, Selection, containing
from npuscope.storage.profile import Profile

Role = Literal["input", "output", "intermediate", "workspace", "weight", "variable"]

_COLUMNS = [name for name in TENSORS.names if name not in ("arena", "pool_graph")]


class TensorFilter(Filter):
    name: NameFragment = None
    role: Role | None = None
    graph: Integer | None = None
    node: Integer | None = None
    pool: Integer | None = None
    lifetime: Integer | None = None
    model: Integer | None = Field(None, description="A model's `graph`, from `/models`.")
    min_size_bytes: Integer | None = None


@row_of(TENSORS, _COLUMNS)
class Tensor(BaseModel):
    role: Role
    space: SpaceCode | None
    pool: int | None = Field(description="Its arena, in `/memory`.")
    model: int = Field(description="The `graph` of the row of `/models` that counts it.")


class Member(BaseModel):
    """A tensor or workspace in a block. `/tensors` has its shape."""

    name: str
    graph: int
    node: int
    offset: int
    size_bytes: int


@listing("/tensors", Page[Tensor], tag="graphs")
def list_tensors(profile: Profile, query: TensorFilter) -> Selection:
    """Every tensor and workspace in an arena, with the block that it belongs to, and every weight and variable."""
    tensors = tensors_of(profile)
    return Selection(tensors, query.conditions(tensors))


def tensors_of(profile: Profile) -> pa.Table:
    return profile.remember("tensors", lambda: _with_owners(profile))


def first_pools(profile: Profile) -> Ints:
    """For each graph, the main arena of the memory plan that includes it, or -1."""

    def find() -> Ints:
        pools = np.full(len(profile.tables["graphs"]), -1)
        for pool in reversed(profile.pools):
            if pool.kind == "arena" and pool.graph is not None:
                pools[pool.graph] = pool.id
        return pools.take(profile.numbers("graphs", "arena_graph"))

    return profile.remember("first pools", find)


def tensor_rows(profile: Profile, graph: int, node: int) -> list[int]:
    """The rows of one node's outputs and workspaces."""

    def index() -> tuple[Ints, Ints]:
        keys = profile.numbers("tensors", "graph").astype(np.int64) << 32 | profile.numbers("tensors", "node")
        rows = np.argsort(keys, kind="stable")
        return keys[rows], rows

    (keys, rows), key = profile.remember("tensors by node", index), graph << 32 | node
    return list(rows[keys.searchsorted(key) : keys.searchsorted(key, "right")].tolist())


def model_graphs(profile: Profile) -> Ints:
    """For each graph, the one whose account includes it: the top of its memory plan, or else its model's root."""
    owners, parents = profile.numbers("graphs", "arena_graph").copy(), profile.numbers("graphs", "parent_graph")
    for graph in np.flatnonzero((first_pools(profile) < 0) & (parents >= 0)).tolist():
        owners[graph] = owners[parents[graph]]
    return owners


def _with_owners(profile: Profile) -> pa.Table:
    arenas, graphs = profile.numbers("tensors", "arena"), profile.numbers("tensors", "pool_graph")
    pools = null_where(first_pools(profile)[graphs] + arenas, arenas < 0)
    return with_columns(profile.tables["tensors"].select(_COLUMNS), pool=pools, model=model_graphs(profile)[graphs])


def members_in(profile: Profile, pool: PoolInfo) -> pa.Table:
    """In the order of their lifetimes."""

    def find() -> pa.Table:
        tensors = tensors_of(profile)
        rows = np.flatnonzero(profile.remember("tensor pools", lambda: numbers(tensors["pool"])) == pool.id)
        return tensors.slice(int(rows[0]) if len(rows) else 0, len(rows))

    return profile.remember(("members", pool.id), find)


def with_members(profile: Profile, pool: PoolInfo, lifetime: Row) -> Row:
    """A lifetime with the list of its tensors, which is null outside an arena."""
    if pool.kind != "arena":
        return lifetime | {"members": None}
    members = members_in(profile, pool)
    lifetimes = profile.remember(("member lifetimes", pool.id), lambda: numbers(members["lifetime"]))
    first, stop = lifetimes.searchsorted(np.array([lifetime["id"], lifetime["id"] + 1], lifetimes.dtype)).tolist()
    return lifetime | {"members": members.slice(first, stop - first).select(list(Member.model_fields)).to_pylist()}


def lifetimes_named(profile: Profile, pool: PoolInfo, names: pa.ChunkedArray, fragment: str) -> Mask:
    """The lifetimes that have `fragment` in their own name, or in that of any member."""
    found = containing(names, fragment)
    if pool.kind == "arena":
        members = members_in(profile, pool)
        lifetimes = numbers(members["lifetime"])[containing(members["name"], fragment)]
        return found | np.isin(np.arange(len(found)), lifetimes)
    return found
