from collections.abc import Iterator

from npuscope.advice.memory import EXPANDABLE, RECORD, is_expandable, place_of, places_of, ranks_with, snapshots
from npuscope.advice.rule import SHOWN_CASES, Case, Evidence, Finding, NotApplicable, NotRun, Rule
from npuscope.advice.wording import percent, size
from npuscope.schema.rows import PoolInfo
from npuscope.storage.profile import Profile

LEAST_SHARE = 0.02


def _inspect(profile: Profile) -> Iterator[Finding]:
    if not (plain := [pool for pool in snapshots(profile) if not is_expandable(profile, pool)]):
        raise NotApplicable
    if not (modelled := [pool for pool in plain if pool.modelled_default_bytes is not None]):
        raise NotRun(
            "The snapshot has no history that the model of the allocator reproduces.",
            f"{RECORD} Keep the default allocator settings.",
        )
    pools = [pool for pool in modelled if _saving(pool) >= max(LEAST_SHARE * (pool.peak_reserved_bytes or 0), 1)]
    if not pools:
        return
    pools.sort(key=_saving, reverse=True)
    best, reserved = pools[0], pools[0].peak_reserved_bytes or 0
    others = f" They would also help on {places_of(profile, pools[1:])}." if len(pools) > 1 else ""
    figures = ("peak_reserved_bytes", "modelled_default_bytes", "modelled_expandable_bytes")
    yield Finding(
        message=f"Expandable segments would reserve about {percent(_saving(best) / reserved)} less on "
        f"{place_of(profile, best)}. The allocator reserves up to {size(reserved)} for a peak of "
        f"{size(best.peak_bytes or 0)} in use.{others}",
        saving_bytes=_saving(best),
        saving_basis="estimate",
        evidence=Evidence(
            share=_saving(best) / reserved,
            ranks=ranks_with(pools),
            figures={name: getattr(best, name) for name in figures},
            cases=[
                Case(name=f"On {place_of(profile, pool)}", bytes=_saving(pool), pool=pool.id, at=pool.peak_at)
                for pool in pools[:SHOWN_CASES]
            ],
        ),
    )


def _saving(pool: PoolInfo) -> int:
    modelled = (pool.modelled_default_bytes or 0) - (pool.modelled_expandable_bytes or 0)
    return min(modelled, (pool.peak_reserved_bytes or 0) - (pool.peak_bytes or 0))


RULE = Rule(
    code="expandable-segments",
    topic="memory",
    title="Expandable segments would reserve less",
    trigger="With expandable segments, a model of the allocator reserves at least 2% less for a snapshot's requests. "
    "The model must first reproduce what the snapshot recorded.",
    saving="The difference of the model's two peaks, and at most the peak reserved less the peak in use.",
    remedy=f"Set {EXPANDABLE}.",
    fired_on_real_files=True,
    inspect=_inspect,
)
