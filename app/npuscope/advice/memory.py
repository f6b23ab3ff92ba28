"""What the rules about run-time memory share."""

from collections.abc import Iterator

import pyarrow as pa

from npuscope.advice.rule import SHOWN_CASES, Case, Evidence, Finding, NotApplicable, NotRun
from npuscope.advice.wording import percent, plural, size
from npuscope.columns.arrays import equals, numbers
from npuscope.decoders.phases import is_users
from npuscope.schema.json_values import Row
from npuscope.schema.rows import PoolInfo
from npuscope.schema.vocabulary import HOST
from npuscope.services.failures import Cause, judged_failures
from npuscope.services.memory import frames_of
from npuscope.services.segments import layout_at
from npuscope.services.stacks import stack_groups
from npuscope.storage.profile import Profile

LAST_FAILURES = 10
NEARLY_FULL = 0.95
EXPANDABLE = "`PYTORCH_NPU_ALLOC_CONF=expandable_segments:True` (`PYTORCH_CUDA_ALLOC_CONF` on a GPU)"
RECORD = "Call `_record_memory_history()` of `torch_npu.npu.memory` or `torch.cuda.memory` when the program starts."
SHRINK = (
    "For activations, use a smaller batch or checkpointing, or `torch.no_grad()` in inference. For parameters, "
    "gradients and optimizer state, shard them or lower their precision."
)
_FIGURES = ("allocated", "reserved", "cache", "device_free", "shortfall", "lost")


def allocators(profile: Profile) -> list[PoolInfo]:
    """The devices' own allocators. A sum of two would count everything twice."""
    return [pool for pool in profile.pools if pool.kind == "allocator" and not pool.is_sum and pool.allocator != HOST]


def snapshots(profile: Profile) -> list[PoolInfo]:
    if not (found := [pool for pool in allocators(profile) if pool.axis == "event"]):
        raise NotApplicable
    return found


def place_of(profile: Profile, pool: PoolInfo) -> str:
    """Such as `device 0`, with the rank or the file if the upload has several runs."""
    device = "the device" if pool.device_id is None else f"device {pool.device_id}"
    if pool.run is None or len(profile.runs) == 1:
        return device
    is_told_by_rank = pool.rank is not None and sum(run.rank == pool.rank for run in profile.runs) == 1
    return f"{device} of {f'rank {pool.rank}' if is_told_by_rank else profile.runs[pool.run].name}"


def places_of(profile: Profile, pools: list[PoolInfo]) -> str:
    """Two pools can be one device, dumped twice, so they are not counted as devices."""
    return place_of(profile, pools[0]) + (f", and in {plural(len(pools) - 1, 'more pool')}" if len(pools) > 1 else "")


def doubt(pool: PoolInfo) -> str:
    """What ends a verdict's first sentence."""
    return " (uncertain, because the history does not add up)" if pool.mismatch_count else ""


def ranks_with(pools: list[PoolInfo]) -> list[int]:
    return sorted({pool.rank for pool in pools if pool.rank is not None})


def own_line(frames: list[str]) -> str | None:
    """The innermost frame of the user's own code."""
    texts = pa.array(frames, pa.string())
    return next(iter(texts.filter(is_users(texts)).to_pylist()), None)


def is_expandable(profile: Profile, pool: PoolInfo) -> bool:
    segments = profile.tables["memory_segments"]
    return bool(numbers(segments["expandable"])[numbers(segments["pool"]) == pool.id].any())


class Failure:
    """One request that ran out of memory, with the allocator's state at that moment."""

    def __init__(self, profile: Profile, pool: PoolInfo, row: Row) -> None:
        self.profile, self.pool, self.row = profile, pool, row
        self.groups = stack_groups(profile, pool, row["at"])
        self.largest_hole = None
        if pool.axis == "event":
            self.largest_hole = int(layout_at(profile, pool, row["at"]).holes.size.max(initial=0))

    def size(self, figure: str) -> str:
        return size(self.row[f"{figure}_bytes"])

    def opening(self, cause: str) -> str:
        place = place_of(self.profile, self.pool)
        return f"A request for {self.size('size')} ran out of memory on {place}, {cause}{doubt(self.pool)}."

    @property
    def most_bytes(self) -> int:
        """What the allocator held, and what the driver is known to have had left."""
        return int(self.row["reserved_bytes"] + (self.row["device_free_bytes"] or 0))

    @property
    def is_nearly_full(self) -> bool:
        """Then a cure for this one request only moves the failure to a later one."""
        return self.row["device_free_bytes"] is not None and self.row["allocated_bytes"] > NEARLY_FULL * self.most_bytes

    def capacity(self) -> str:
        if self.row["device_free_bytes"] is None:
            return "What the driver had left is not recorded."
        return (
            f"The allocator could have {size(self.most_bytes)} in all. If the device is larger than that, the rest is "
            "held outside this allocator."
        )

    def largest_kind(self) -> str:
        """A sentence on what most of the memory holds, if stacks tell."""
        kinds = self.groups.group_by("kind").aggregate([("bytes", "sum")]).to_pylist()
        largest = max(kinds, key=lambda kind: kind["bytes_sum"], default=None)
        if largest is None or largest["kind"] in ("unknown", "other") or not self.row["allocated_bytes"]:
            return ""
        share = percent(largest["bytes_sum"] / self.row["allocated_bytes"])
        held = {"temporary": "temporary buffers"}.get(largest["kind"], largest["kind"].replace("_", " "))
        return f" Going by the call stacks, {share} of what is allocated is {held}."

    def finding(self, message: str, saving_bytes: int | None = None, remedy: str | None = None) -> Finding:
        pool, row, asked_by = self.pool, self.row, frames_of(self.row["call_stack"])
        later = int((numbers(judged_failures(self.profile, pool)["at"]) > row["at"]).sum())
        figures = {"requested_bytes": row["size_bytes"]} | {f"{name}_bytes": row[f"{name}_bytes"] for name in _FIGURES}
        figures |= {"largest_free_bytes": self.largest_hole, "requested_by": own_line(asked_by)}
        cases = [self._case(group) for group in self.groups[:SHOWN_CASES].to_pylist()]
        message += f" The request came from `{figures['requested_by']}`." if figures["requested_by"] else ""
        return Finding(
            message=message + (f" {plural(later, 'more request')} failed after it." if later else ""),
            saving_bytes=saving_bytes,
            saving_basis=None if saving_bytes is None else "upper_bound",
            remedy=remedy,
            is_failure=True,
            evidence=Evidence(measured_bytes=row["size_bytes"], ranks=ranks_with([pool]), figures=figures, cases=cases),
        )

    def _case(self, group: Row) -> Case:
        frames = frames_of(group["call_stack"])
        return Case(
            name=group["name"] or "Unnamed",
            detail=group["kind"].replace("_", " "),
            source=own_line(frames),
            call_stack=frames,
            at=self.row["at"],
            run=self.pool.run,
            rank=self.pool.rank,
            **{field: group[field] for field in ("bytes", "pool", "lifetime")},
            count=group["count"] or None,
        )


def failures(profile: Profile, cause: Cause) -> Iterator[Failure]:
    """Those of each allocator's last failed requests that have this cause, the latest first."""
    pools = [pool for pool in allocators(profile) if pool.axis == "event" or pool.failure_count]
    recorded = [pool for pool in pools if pool.failure_count or pool.has_history]
    if pools and not recorded and cause == "full":  # One rule says it for all four.
        raise NotRun("The snapshot has no history, so it shows only its last state, and no failed request.", RECORD)
    if not recorded:
        raise NotApplicable
    for pool in recorded:
        last = judged_failures(profile, pool)[-LAST_FAILURES:] if pool.failure_count else None
        for row in reversed(last.filter(equals(last["cause"], cause)).to_pylist()) if last else ():
            yield Failure(profile, pool, row)
