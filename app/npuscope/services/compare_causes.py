"""Names the cause that made a candidate's step longer."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from npuscope.advice.wording import cause_phrase, duration
from npuscope.schema.json_values import Row
from npuscope.services.mean_step import mean_steps
from npuscope.services.step_graph import CauseName, graph_of
from npuscope.step_time.causes import CAUSES, Cause
from npuscope.storage.profile import Profile

NOTICEABLE_PERCENT = 1
_TIMES = "Step time", "Mean step time", "Span"


class GrownCause(BaseModel):
    cause: CauseName
    rank: int | None = Field(description="Null if it grew on the ranks alike, or if the sides' ranks differ.")
    base_ns: int
    candidate_ns: int
    message: str


def grown_cause(base: Profile, candidate: Profile, totals: list[Row], repetitions: float | None) -> Row | None:
    """Null unless the step or the span grew. `repetitions` is None if the sides are compared per step."""
    times = [total for total in totals if total["name"] in _TIMES]
    if not any(total["regressed"] or (total["change_percent"] or 0) > NOTICEABLE_PERCENT for total in times):
        return None
    (old_ranks, old), (new_ranks, new) = (_by_device(profile, repetitions is None) for profile in (base, candidate))
    if not len(old) or not len(new):
        return None
    new = new / (repetitions or 1)
    if is_unsplit := any(mean_steps(profile).transfer_includes_waits for profile in (base, candidate)):
        old, new = _without_peer_waits(old), _without_peer_waits(new)
    if graph_of(base).tasks_are_linked != graph_of(candidate).tasks_are_linked:
        old, new = _without_host_causes(old), _without_host_causes(new)
    before, after, rank = old.mean(axis=0), new.mean(axis=0), None
    cause = int((after - before).argmax())
    if len(old) > 1 and old_ranks == new_ranks:
        # A slow rank shows on the others as waiting. So what grew on one rank comes first, if it explains the waiting.
        waiting = Cause.TRANSFER if is_unsplit else Cause.PEER_WAIT
        own = np.where(np.arange(len(CAUSES)) == waiting, 0, new - old)
        device, worst = map(int, np.unravel_index(own.argmax(), own.shape))
        if 2 * own[device, worst] >= (after - before)[cause]:
            cause = worst
            if 2 * np.delete(own[:, worst], device).mean() < own[device, worst]:
                before, after, rank = old[device], new[device], new_ranks[device]
    if after[cause] <= before[cause]:
        return None
    label, who = CAUSES[cause], "The device" if rank is None else f"Rank {rank}"
    spent = f"{duration(after[cause])}{' a step' if repetitions is None else ''} {cause_phrase(label, is_unsplit)}"
    return {
        "cause": label,
        "rank": rank,
        "base_ns": round(before[cause]),
        "candidate_ns": round(after[cause]),
        "message": f"What grew most is {label}. {who} spends {spent}, up from {duration(before[cause])}.",
    }


def _by_device(profile: Profile, per_step: bool) -> tuple[list[int | None], NDArray[np.float64]]:
    """In order of rank."""
    steps = mean_steps(profile)
    ranks = [profile.runs[run].rank for run in steps.run]
    order = sorted(range(len(ranks)), key=lambda device: ranks[device] or 0)
    return [ranks[device] for device in order], (steps.by_device if per_step else steps.whole_ns.astype(np.float64))[
        order
    ]


def _without_host_causes(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """A side with no host data has only `unknown` idle time, so the other side's idle time is compared as that."""
    merged = np.where(np.arange(len(CAUSES)) <= Cause.PEER_WAIT, times, 0)
    merged[:, Cause.UNKNOWN] = times[:, Cause.PEER_WAIT + 1 :].sum(axis=1)
    return merged


def _without_peer_waits(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """A side with unknown waits counts them as `transfer`, so the other side's waits are compared as that."""
    merged = times.copy()
    merged[:, Cause.TRANSFER] += merged[:, Cause.PEER_WAIT]
    merged[:, Cause.PEER_WAIT] = 0
    return merged
