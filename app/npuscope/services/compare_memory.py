"""Compares the memory of two profiles: their run-time pools, their static plans and their compiled models."""

from dataclasses import dataclass, field

from npuscope.errors import BadInput
from npuscope.schema.json_values import Row
from npuscope.schema.report import Note
from npuscope.schema.rows import PoolInfo
from npuscope.schema.vocabulary import HOST
from npuscope.services.changes import Held, breakdown, change_of
from npuscope.services.compare_models import have_like_sizes, model_breakdowns, model_changes, paired_models
from npuscope.services.memory import comparable_peaks, lifetimes_of, ranges_of
from npuscope.services.models import accounts_of
from npuscope.services.stack_changes import held_by_stack
from npuscope.storage.profile import Profile

ROLES = ("base", "candidate")
_NO_KERNELS = "It has a timeline but no kernels, so no time is compared. Check that the device was profiled."


@dataclass
class MemoryComparison:
    changes: list[Row] = field(default_factory=list)
    breakdowns: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    gaps: list[tuple[str, str]] = field(default_factory=list)
    """A side's role, and what is unknown there that a verdict on memory alone would need."""

    @property
    def is_empty(self) -> bool:
        return all(change["change"] is None for change in self.changes)


def compare_memory(base: Profile, candidate: Profile, limit: float | None) -> MemoryComparison:
    found = MemoryComparison()
    _compare_pools(found, base, candidate, limit)
    _compare_models(found, base, candidate, limit)
    return found


def memory_alone(base: Profile, candidate: Profile, limit: float | None) -> Row:
    """The whole comparison of two profiles that have no kernels, such as two models. It lacks only `operators`."""
    profiles = dict(zip(ROLES, (base, candidate), strict=True))
    for role, profile in profiles.items():
        if not (profile.pools or len(profile.tables["graphs"])):
            raise BadInput(
                f"The {role} has no kernels, memory records or compiled model, so there is nothing to compare. "
                "Check that the device was profiled."
            )
    found = compare_memory(base, candidate, limit)
    if found.is_empty:
        raise BadInput(
            "The sides have no kernels, and no memory pool or model in common. "
            "Compare two compiled models, two snapshots or two profiled runs."
        )
    notes = [(role, note) for role, profile in profiles.items() for note in profile.manifest.report.notes.values()]
    gaps = [*((role, note.message) for role, note in notes if note.incomplete), *found.gaps]
    # A profiled run without kernels must not pass a gate on its memory alone.
    gaps += [(role, _NO_KERNELS) for role, profile in profiles.items() if len(profile.tables["slices"])]
    warnings = [f"In the {role}: {one.message}" for role, one in notes if _qualifies_peaks(one)]
    no_work = {"kernel_count": 0, "device_count": 0, "step_count": 0, "divisor": 1}
    regressions = [change for change in found.changes if change["regressed"]]
    return {role: no_work | {"complete": role not in dict(gaps)} for role in ROLES} | {
        "basis": "memory",
        "complete": not gaps,
        "fail_over": limit,
        "regressed": bool(regressions),
        "regressions": regressions,
        "totals": [],
        "steps": [],
        "memory": found.changes,
        "memory_breakdowns": found.breakdowns,
        "notes": [*(f"The {role} is incomplete: {gap}" for role, gap in gaps), *found.notes, *warnings],
    }


def _qualifies_peaks(note: Note) -> bool:
    return (note.severity != "info" and not note.incomplete) or note.code == "no-history"


def _compare_pools(found: MemoryComparison, base: Profile, candidate: Profile, limit: float | None) -> None:
    old, new = comparable_peaks(base, candidate), comparable_peaks(candidate, base)
    found.changes += [change_of(name, old.get(name), new.get(name), limit, "bytes") for name in old | new]
    if old.keys() != new.keys():
        found.notes.append("Some memory pools are on one side only, and are not compared.")
    old_pools, new_pools = _highest_pools(base), _highest_pools(candidate)
    for name, pool in old_pools.items():
        if name in new_pools:
            found.breakdowns += _pool_breakdown((base, pool), (candidate, new_pools[name]))


def _highest_pools(profile: Profile) -> dict[str, PoolInfo]:
    """For each name, the pool on the device where its peak is highest."""
    pools = (pool for pool in profile.pools if pool.kind != "arena" and pool.peak_bytes is not None)
    pools = (pool for pool in pools if pool.allocator != HOST)
    return {pool.name: pool for pool in sorted(pools, key=lambda pool: pool.peak_bytes or 0)}


def _pool_breakdown(base: tuple[Profile, PoolInfo], candidate: tuple[Profile, PoolInfo]) -> list[Row]:
    if not (base[1].lifetime_count and candidate[1].lifetime_count):
        return []
    title = f"Held at the peak of {base[1].name}"
    if all(pool.axis == "event" for _, pool in (base, candidate)):
        return breakdown(title, "stack", *held_by_stack(base, candidate))
    return breakdown(title, "operator", _held_at_peak(*base), _held_at_peak(*candidate))


def _held_at_peak(profile: Profile, pool: PoolInfo) -> dict[str, Held]:
    (starts, stops), at = ranges_of(profile, pool), pool.peak_at or 0
    live = lifetimes_of(profile, pool).select(["name", "size_bytes"]).filter((starts <= at) & (at < stops))
    sums = live.unify_dictionaries().group_by("name").aggregate([("size_bytes", "sum")]).to_pylist()
    held = {row["name"] or "Unnamed": Held(row["size_bytes_sum"]) for row in sums}
    return held | {"In no listed block": Held((pool.peak_bytes or 0) - sum(one.size_bytes for one in held.values()))}


def _compare_models(found: MemoryComparison, base: Profile, candidate: Profile, limit: float | None) -> None:
    pairs, *unpaired = paired_models(accounts_of(base).to_pylist(), accounts_of(candidate).to_pylist())
    for pair in pairs:
        found.changes += model_changes(*pair, limit)
        found.breakdowns += model_breakdowns((base, candidate), pair)
        if pair[0]["name"] != pair[1]["name"]:
            found.notes.append(f"The base's {pair[0]['label']} is compared with the candidate's {pair[1]['label']}.")
        if not have_like_sizes(*pair):
            found.notes.append(
                f"The peak and the tensors of {pair[0]['label']} are not compared: one side is atc JSON, which records "
                "no padding or workspaces. Compare two .om files."
            )
        found.gaps += [
            (role, f"The size of {model['label']} is unknown. {model['unknown_reason'] or 'It declares no weights.'}")
            for role, model in zip(ROLES, pair, strict=True)
            if model["total_bytes"] is None
        ]
    for role, models in zip(reversed(ROLES), unpaired, strict=True):
        found.gaps += [(role, f"It has no model to compare with {model['label']}.") for model in models]
