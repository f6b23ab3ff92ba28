"""What the rules about collectives share: their inputs, their cases and their savings."""

import numpy as np

from npuscope.advice.rule import SHOWN_CASES, Basis, Case, NotApplicable, NotRun
from npuscope.advice.saving import replayed_saving
from npuscope.columns.arrays import Ints, Mask, numbers
from npuscope.columns.joins import find, lookup
from npuscope.columns.sorting import ranked
from npuscope.services.communication.analysis import Analysis, analysis_of
from npuscope.services.communication.blame import blame_of
from npuscope.services.communication.pieces import by_row
from npuscope.services.step_graph import graph_of
from npuscope.step_time.replay import Change
from npuscope.storage.profile import Profile

SIZES = "Profile at level 1, and upload the trace, the database or communication.json and communication_matrix.json."


def with_collectives(profile: Profile) -> Analysis:
    if not len(profile.tables["communication_calls"]) or (analysis_of(profile).arrivals.size == 1).all():
        raise NotApplicable
    return analysis_of(profile)


def with_transfers(profile: Profile) -> Analysis:
    """NCCL records no transfers, and no switch would supply them."""
    analysis = with_collectives(profile)
    if analysis.calls["bytes"].null_count == len(analysis.calls) and not len(profile.tables["summary_links"]):
        if all("nccl" in name.lower() for name in analysis.calls["name"].unique().to_pylist()):
            raise NotApplicable
        raise NotRun("The collectives have no sizes or transfers.", SIZES)
    return analysis


def per_step(profile: Profile, of_calls: Ints) -> int:
    """A time of each call, in a mean step of a captured rank."""
    return round(int(of_calls.sum()) / max(int(blame_of(profile).windows.steps.sum()), 1))


def call_cases(analysis: Analysis, times: Ints, detail: str) -> list[Case]:
    """The calls with the most of a time."""
    rows = ranked(-times, 0, min(SHOWN_CASES, int(np.count_nonzero(times > 0))))
    calls = analysis.calls.select(["name", "bytes", "run", "rank", "task", "slice"]).take(rows).to_pylist()
    return [Case(**call, duration_ns=ns, detail=detail) for call, ns in zip(calls, times[rows].tolist(), strict=True)]


def has_tasks(analysis: Analysis) -> Mask:
    return numbers(analysis.calls["task"].is_valid())


def shortened(profile: Profile, analysis: Analysis, gains: Ints) -> tuple[int, Basis]:
    """The saving if each collective ends sooner by its gain. Summaries cannot be replayed.

    There the job can gain at most what the rank that gains most does.
    """
    own = analysis.matches.collectives.of_row
    remaining = analysis.arrivals.remaining[own]
    gains = np.minimum(gains[own], remaining)
    if not has_tasks(analysis).all() or not len(profile.tables["periods"]):
        steps = blame_of(profile).windows.steps
        of_ranks = by_row(analysis.layout.party_of_call, len(steps)).sums(gains) // np.maximum(steps, 1)
        return int(of_ranks.max()), "upper_bound"
    graph, tasks = graph_of(profile), numbers(analysis.calls["task"])
    waits = lookup(graph.collectives.waits, find((graph.work.tasks[graph.collectives.work],), (tasks,)), 0)
    transfers = numbers(analysis.calls["duration_ns"]) - waits
    # A rank whose own transfers are quick spends the slow part waiting.
    from_waits = np.clip(remaining - transfers, 0, gains)
    change, rows = Change(graph), gains > 0
    change.scale_waits(tasks[rows], (1 - from_waits / np.maximum(waits, 1))[rows].clip(0))
    change.scale_tasks(tasks[rows], (1 - (gains - from_waits) / np.maximum(transfers, 1))[rows].clip(0))
    return replayed_saving(profile, change), "replay"
