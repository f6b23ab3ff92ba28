"""What is in memory at one node or time, and how the total divides among its owners."""

import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import numbers, stacked
from npuscope.schema.json_values import Row
from npuscope.schema.rows import PoolInfo
from npuscope.schema.vocabulary import GRAPH_ENGINE, PYTORCH, Role
from npuscope.services.declarations import question
from npuscope.services.memory import (
    Lifetime,
    LifetimeFilter,
    find_pool,
    lifetimes_of,
    list_lifetimes,
    live_rows,
    members_of,
    peak_of,
    totals_at,
)
from npuscope.services.paging import Integer, Page, PageQuery, Text
from npuscope.storage.profile import Profile

OPERATORS_SHOWN = 50
_NO_LIFETIMES = "The upload has the allocator's totals but none of its blocks. operator_memory.csv lists those."
_UNLISTED = "The allocator's total grew during the capture by bytes that no listed block holds."
_UNLISTED_BY = {
    PYTORCH: f"{_UNLISTED} torch_npu's exports omit external blocks. The raw FRAMEWORK folder, sent alone, has them.",
    GRAPH_ENGINE: f"{_UNLISTED} GE still counts the block that it freed last, until its next record.",
}


class PeakQuery(PageQuery):
    at: Integer | None = Field(None, description="A node, time or entry. The default is the peak.")
    sort: Text | None = "-size_bytes"


class OperatorBytes(BaseModel):
    name: str | None
    kind: str | None = Field(description="Only for a snapshot.")
    bytes: int
    count: int


class ModuleBytes(BaseModel):
    name: str
    bytes: int


class Account(BaseModel):
    """The first six figures add up to `total_bytes`, and the first four to the allocator's own total."""

    known_bytes: int = Field(description="Live buffers whose allocation was recorded.")
    before_capture_bytes: int | None = Field(description="Blocks older than the capture. Null if no block is listed.")
    unknown_bytes: int = Field(description="Allocated, but the upload does not say when or by whom.")
    unrecorded_release_bytes: int = Field(description="0, or negative where known buffers exceed the recorded total.")
    cache_bytes: int | None = Field(description="Reserved by the allocator, but not in use.")
    other_modules_bytes: int | None = Field(description="Held outside this allocator, at the latest sample.")
    total_bytes: int = Field(description="All that the process is known to hold on the device.")
    allocated_bytes: int = Field(description="The allocator's own total: what is in use.")
    unknown_reason: str | None = Field(description="Why `unknown_bytes` is not 0, and which file would tell.")
    operators: list[OperatorBytes] = Field(description="The largest owners of the known buffers.")
    other_operators_bytes: int
    modules: list[ModuleBytes]
    process_bytes: int | None = Field(description="The driver's sample for the whole process, for comparison.")
    device_bytes: int | None


class Peak(Page[Lifetime]):
    """`items` are the lifetimes that are live at `at`, largest first. A sum has none, but has an account."""

    at: int
    bytes: int | None
    peak_bytes: int | None
    peak_at: int | None
    account: Account | None = Field(description="For run-time allocators.")


@question("/memory/{pool}/peak", Peak, tag="memory")
def get_peak(profile: Profile, pool: int, query: PeakQuery) -> Row:
    """What is live at the peak, or at `at`."""
    stored = find_pool(profile, pool)
    at = (stored.peak_at or 0) if query.at is None else query.at
    live, totals = list_lifetimes(profile, pool, LifetimeFilter(at=at)), totals_at(profile, stored, at)
    reply = {"at": at, "bytes": totals["allocated_bytes"], **peak_of(stored)}
    account = _account(profile, stored, at, totals) if stored.kind == "allocator" else None
    return reply | {"account": account} | live.page(query)


def _known_buffers(profile: Profile, pool: PoolInfo, at: int) -> pa.Table:
    """A snapshot can have the call stack of a block that is older than its history."""
    buffers = lifetimes_of(profile, pool).select(["name", "kind", "size_bytes", "start", "call_stack"])
    buffers = buffers.take(profile.remember(("live rows", pool.id, at), lambda: live_rows(profile, pool, at)))
    return buffers.filter(numbers(buffers["start"].is_valid()) | numbers(buffers["call_stack"].is_valid()))


def _unlisted_bytes(profile: Profile, pool: PoolInfo, at: int) -> int:
    """What the allocator's total has beyond its known buffers."""
    known_bytes = int(numbers(_known_buffers(profile, pool, at)["size_bytes"]).sum())
    return max((totals_at(profile, pool, at)["allocated_bytes"] or 0) - known_bytes, 0)


def _older_bytes(profile: Profile, pool: PoolInfo, at: int) -> int:
    """Blocks that are older than the capture cannot hold more than they did at its first record."""
    first_at = int(profile.numbers("totals", "at")[pool.first_total])
    return min(_unlisted_bytes(profile, pool, at), _unlisted_bytes(profile, pool, first_at))


def _unknown_reason(profile: Profile, members: list[PoolInfo], at: int) -> str:
    if not all(member.lifetime_count for member in members):
        return _NO_LIFETIMES
    largest = max(members, key=lambda one: _unlisted_bytes(profile, one, at) - _older_bytes(profile, one, at))
    return _UNLISTED_BY.get(largest.allocator or "", _UNLISTED)


def _account(profile: Profile, pool: PoolInfo, at: int, totals: Row) -> Row:
    members = members_of(profile, pool)
    known = stacked([_known_buffers(profile, member, at) for member in members]).unify_dictionaries()
    operators = known.group_by(["name", "kind"]).aggregate([("size_bytes", "sum"), ([], "count_all")])
    operators = operators.rename_columns({"size_bytes_sum": "bytes", "count_all": "count"})
    shown = operators.sort_by([("bytes", "descending")]).slice(0, OPERATORS_SHOWN).to_pylist()
    known_bytes = int(operators["bytes"].to_numpy().sum())
    allocated = known_bytes if totals["allocated_bytes"] is None else totals["allocated_bytes"]
    reserved, unlisted = totals["reserved_bytes"], max(allocated - known_bytes, 0)
    with_lifetimes = [member for member in members if member.lifetime_count]
    older = min(unlisted, sum(_older_bytes(profile, member, at) for member in with_lifetimes))
    # The driver counts the framework's allocator as the module APP, and the graph engine's as GE.
    own_modules = {"GE" if member.allocator == GRAPH_ENGINE else "APP" for member in members}
    samples = _samples(profile, pool, at, Role.MODULE_MEMORY)
    modules = {name: size for name, size in samples.items() if size and name not in own_modules}
    modules |= {"Workspace": pool.workspace_bytes} if pool.workspace_bytes else {}
    parts = {
        "known_bytes": known_bytes,
        "before_capture_bytes": older if with_lifetimes else None,
        "unknown_bytes": unlisted - older,
        "unrecorded_release_bytes": min(allocated - known_bytes, 0),
        "cache_bytes": None if reserved is None else max(reserved - allocated, 0),
        "other_modules_bytes": sum(modules.values()) if modules else None,
    }
    return parts | {
        "total_bytes": sum(size for size in parts.values() if size),
        "allocated_bytes": allocated,
        "unknown_reason": _unknown_reason(profile, members, at) if unlisted > older else None,
        "operators": shown,
        "other_operators_bytes": known_bytes - sum(operator["bytes"] for operator in shown),
        "modules": [{"name": name, "bytes": size} for name, size in sorted(modules.items(), key=lambda item: -item[1])],
        "process_bytes": next(iter(_samples(profile, pool, at, Role.PROCESS_MEMORY).values()), None),
        "device_bytes": next(iter(_samples(profile, pool, at, Role.DEVICE_MEMORY).values()), None),
    }


def _samples(profile: Profile, pool: PoolInfo, at: int, role: Role) -> dict[str, int]:
    """The latest sample of each of the device's counters with this role, or its first if none is that early."""
    times, values = profile.numbers("counters", "at_ns"), profile.numbers("counters", "value")
    samples = {}
    for track in profile.tracks:
        devices = {track.device_id, pool.device_id} - {None}
        if (track.run, track.role) == (pool.run, role) and len(devices) < 2:
            first, stop = track.bounds
            samples[track.name] = int(values[first + max(int(times[first:stop].searchsorted(at, "right")) - 1, 0)])
    return samples
