from collections import defaultdict
from collections.abc import Iterator

from npuscope.advice.memory import RECORD, allocators, doubt, own_line, place_of, places_of, ranks_with
from npuscope.advice.rule import SHOWN_CASES, Case, Evidence, Finding, NotApplicable, NotRun, Rule
from npuscope.advice.wording import listed, size
from npuscope.schema.rows import PoolInfo
from npuscope.schema.vocabulary import PYTORCH
from npuscope.services.growth import STEPS_COMPARED, Growth, growing_stacks, step_ends
from npuscope.services.memory import frames_of, lifetimes_with_sites
from npuscope.storage.profile import Profile

MOST_STACKS = 20


def _inspect(profile: Profile) -> Iterator[Finding]:
    pools = [pool for pool in allocators(profile) if pool.allocator == PYTORCH and pool.lifetime_count]
    if not pools:
        raise NotApplicable
    points = {pool: step_ends(profile, pool) for pool in pools if _has_stacks(profile, pool)}
    points = {pool: ends for pool, ends in points.items() if len(ends) >= STEPS_COMPARED}
    if not points:
        raise NotRun(
            f"The call stacks of the allocations show fewer than {STEPS_COMPARED} optimizer steps.",
            f"{RECORD} Dump a snapshot after three steps or more.",
        )
    by_stack: dict[str, list[tuple[PoolInfo, int, Growth]]] = defaultdict(list)
    for pool, ends in points.items():
        for growth in growing_stacks(profile, pool, ends):
            by_stack[growth.call_stack].append((pool, int(ends[-1]), growth))
    findings = [_finding(profile, found) for found in by_stack.values()]
    yield from sorted(findings, key=lambda finding: -(finding.saving_bytes or 0))[:MOST_STACKS]


def _has_stacks(profile: Profile, pool: PoolInfo) -> bool:
    return bool(lifetimes_with_sites(profile, pool)["call_stack"].null_count < pool.lifetime_count)


def _finding(profile: Profile, found: list[tuple[PoolInfo, int, Growth]]) -> Finding:
    """The figures are those of the device on which the stack grew most."""
    found.sort(key=lambda one: one[2].held_bytes[0] - one[2].held_bytes[-1])
    pool, _, growth = found[0]
    frames, held = frames_of(growth.call_stack), growth.held_bytes
    line, per_step = own_line(frames) or frames[0], held[-1] - held[-2]
    others = f" It also grows on {places_of(profile, [one[0] for one in found[1:]])}." if len(found) > 1 else ""
    cases = [
        Case(
            name=line,
            detail=f"still held on {place_of(profile, its_pool)}",
            bytes=its.held_bytes[-1],
            count=its.block_count,
            call_stack=frames,
            run=its_pool.run,
            rank=its_pool.rank,
            pool=its_pool.id,
            lifetime=its.lifetime,
            at=at,
        )
        for its_pool, at, its in found[:SHOWN_CASES]
    ]
    return Finding(
        message=f"Memory grows by {size(per_step)} a step, allocated at `{line}`{doubt(pool)}. After the last "
        f"{len(held)} steps on {place_of(profile, pool)}, that call stack held {listed([size(one) for one in held])}."
        f"{others}",
        saving_bytes=held[-1] - held[0],
        saving_basis="upper_bound",
        evidence=Evidence(
            measured_bytes=held[-1],
            ranks=ranks_with([one[0] for one in found]),
            figures={"growth_per_step_bytes": per_step},
            cases=cases,
        ),
    )


RULE = Rule(
    code="memory-growth",
    topic="memory",
    title="Memory grows from step to step",
    trigger="Over the last three optimizer steps, the bytes in use rise twice, and so do those of one call stack. "
    "The stack must also gain blocks, rise by equal amounts or have risen for six steps. "
    f"Each such stack is a finding, up to the {MOST_STACKS} largest.",
    saving="What the stack holds after the last of those steps, less what it held after the first.",
    remedy="Find what keeps these tensors: a list, a cache or a running total. Keep `.item()` or `.detach().cpu()` "
    "instead, since a tensor that needs a gradient also keeps its whole graph.",
    fired_on_real_files=True,
    inspect=_inspect,
)
