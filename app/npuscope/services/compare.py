"""Compares two profiles, and decides whether the candidate has regressed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from statistics import fmean, median_low
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import equals, numbers
from npuscope.columns.groups import group_by
from npuscope.schema.json_values import Row
from npuscope.schema.vocabulary import COMPUTE
from npuscope.services.changes import Breakdown, Change, change_of
from npuscope.services.compare_causes import GrownCause, grown_cause
from npuscope.services.compare_memory import compare_memory, memory_alone
from npuscope.services.compare_scopes import Matching, Scope, ScopeOptions, common_labels, scopes_of
from npuscope.services.operators import ORIGINS
from npuscope.services.paging import Page, PageQuery, Selection
from npuscope.services.steps import Phase
from npuscope.services.tasks import of_kind
from npuscope.storage.profile import Profile

NOTICEABLE_SHARE = 0.01
"""An operator is a regression only if it adds this share of the base's kernel time. Tiny kernels are noisy."""
RATIO_TOLERANCE, AGREEING_SHARE = 0.05, 0.9
MOST_STEPS_SHOWN = 1000
UNGROUPED_SHARE = 0.5
"""More than this is a sign of a replayed graph, whose kernels have no operator or module."""

_STEP_PARTS = {
    "period_ns": "Step time",
    "computing_ns": "Computing",
    "exposed_communication_ns": "Exposed communication",
    "free_ns": "Free",
}


class CompareOptions(ScopeOptions):
    fail_over: float | None = Field(None, ge=0, le=1e6, description="Growth past this percentage is a regression.")


class Side(BaseModel):
    complete: bool = Field(description="False if some of its events are or may be missing.")
    kernel_count: int
    device_count: int
    step_count: int = Field(description="0 if no steps were marked.")
    divisor: float = Field(description="What its sums were divided by to make them comparable.")


class StepChange(Change):
    """The nth step of each side, on the device where it took longest."""

    base_step: int | None
    candidate_step: int | None


class OperatorChange(Change):
    """`base` and `candidate` are its time on one device, by `basis`; 0 on a side that never ran it."""

    id: int
    name: str | None = Field(description="Null for the kernels with no group.")  # type: ignore[assignment]
    base_count: int = Field(description="Its kernels in all the compared steps and devices.")
    candidate_count: int
    base_mean_ns: int | None
    candidate_mean_ns: int | None
    mean_change_percent: float | None


class Comparison(BaseModel):
    base: Side
    candidate: Side
    by: Matching | None = Field(None, description="What the operators are grouped by.")
    phase: Phase | None = Field(None, description="The phase of the compared steps, if their markers name one.")
    basis: Literal["step", "repetition", "capture", "memory"] = Field(
        description="Times are per step if both sides have steps. Otherwise they are for the whole capture, "
        "and scaled to the base's length if the candidate repeats the same work a different number of times. "
        "If neither side has kernels, only `memory` is compared."
    )
    complete: bool = Field(description="Whether both sides are. If not, `regressed` is no verdict.")
    fail_over: float | None
    regressed: bool
    regressions: list[Change] = Field(description="Every change that counts as a regression.")
    totals: list[Change]
    grown_cause: GrownCause | None = Field(None, description="The cause in `/account` that made the step longer.")
    steps: list[StepChange] = Field(description="The first 1,000.")
    memory: list[Change] = Field(
        description="Each pool's peak, on the device where it is highest, and each model's arena, weights and peak."
    )
    memory_breakdowns: list[Breakdown] = Field(description="The tensors, weights or allocations behind those changes.")
    operators: Page[OperatorChange] = Field(description="The largest change first.")
    notes: list[str] = Field(description="What is missing from a side, then what could not be compared, and why.")


_NO_OPERATORS = pa.table({name: pa.array([], pa.int64()) for name in OperatorChange.model_fields if name != "id"})


class Outcome(NamedTuple):
    summary: Row
    operators: Selection

    def page(self, query: PageQuery) -> Row:
        return self.summary | {"operators": self.operators.page(query)}


class _Calls(NamedTuple):
    number: int = 0
    total_ns: int = 0

    @property
    def mean_ns(self) -> int | None:
        return (self.total_ns + self.number // 2) // self.number if self.number else None


@dataclass
class _Side:
    operators: dict[str | None, _Calls]
    steps: list[Row]
    """Each step on the device where it took longest."""
    device_count: int
    divisor: float
    span_ns: int
    """From the first work to the last, on the device where that is longest."""
    outside: _Calls
    """The kernels that no step counts."""
    complete: bool

    @property
    def timed_steps(self) -> list[Row]:
        """A step with no lead-in is too short by an unknown time, so it counts only if there is no other."""
        return [step for step in self.steps if step["has_lead_in"]] or self.steps

    def scaled(self, nanoseconds: int) -> int:
        return nanoseconds if self.divisor == 1 else round(nanoseconds / self.divisor)

    @cached_property
    def kernel_ns(self) -> int:
        return self.scaled(sum(calls.total_ns for calls in self.operators.values()))

    def describe(self) -> Row:
        return {
            "complete": self.complete,
            "kernel_count": sum(calls.number for calls in self.operators.values()),
            "device_count": self.device_count,
            "step_count": len(self.steps),
            "divisor": self.divisor,
        }


def compare(base: Profile, candidate: Profile, options: CompareOptions) -> Outcome:
    if not any(of_kind(profile, COMPUTE).any() for profile in (base, candidate)):
        return Outcome(memory_alone(base, candidate, options.fail_over), Selection(_NO_OPERATORS))
    scopes = scopes_of(base, candidate, options)
    per_step, limit = all(scope.has_steps for scope in scopes), options.fail_over
    by, names = common_labels(scopes, options.by)
    old, new = _measure(scopes[0], names[0], per_step), _measure(scopes[1], names[1], per_step)
    repetitions = 1 if per_step else _repetitions(old, new)
    new.divisor *= repetitions

    totals = [change_of("Kernel time", old.kernel_ns, new.kernel_ns, limit)]
    if per_step:
        totals += _step_totals(old, new, limit) + _other_phases(scopes, limit)
    else:
        totals.append(change_of("Span", old.span_ns, round(new.span_ns / repetitions), limit))
    memory = compare_memory(base, candidate, limit)
    operators = [_operator_change(name, old, new, limit, by in ORIGINS) for name in old.operators | new.operators]
    operators.sort(key=lambda operator: (-abs(operator["change"]), operator["name"] or ""))
    changes = (*totals, *memory.changes, *operators)
    regressions = [{key: one[key] for key in totals[0]} for one in changes if one["regressed"]]

    sides = {"base": (base, old), "candidate": (candidate, new)}
    levels = [{run.level for run in profile.runs} - {None} for profile in (base, candidate)]
    shared = (old.operators.keys() & new.operators) - {None}
    has_other_phases = any(len(scope.phases) > 1 for scope in scopes)
    is_narrowed = any(scope.rank is not None or scope.step_range for scope in scopes)
    caveats = {
        f"The {role} is incomplete: {note.message}": note.incomplete
        for role, (profile, _) in sides.items()
        for note in profile.manifest.report.notes.values()
    }
    caveats |= {
        f"The {role} is incomplete: {run.name} has only summaries. Upload its kernels, or leave it out.": True
        for role, scope in zip(sides, scopes, strict=True)
        for run in scope.summarised_runs[:3]
    }
    caveats |= {
        "Steps are not marked on both sides, so the span of the work is compared, not step time.": not per_step,
        f"The candidate does the base's work {repetitions:.3g} times over, so its times are scaled. Without steps, it "
        "is unknown whether it was captured for longer or does more work. Mark steps to tell.": repetitions != 1,
        "The sides have different numbers of devices. Times are per device.": old.device_count != new.device_count,
        "The sides share no operator, so only the totals are comparable.": not shared,
        **_phase_caveats(scopes, per_step),
        "Memory is compared for the whole of each profile, not for the chosen ranks and steps.": is_narrowed
        and bool(base.pools or candidate.pools),
        **dict.fromkeys([*memory.notes, *(f"In the {role}: {gap}" for role, gap in memory.gaps)], True),
        "The sides were profiled at different levels. A higher level slows the host, which alone can change the step "
        "time. Capture both at one level.": all(levels) and levels[0] != levels[1],
    }
    for role, (profile, side) in sides.items():
        caveats |= _step_caveats(role, side) if per_step else {}
        ungrouped = side.scaled(side.operators.get(None, _Calls()).total_ns) / max(side.kernel_ns, 1)
        caveats[
            f"In the {role}, {ungrouped:.0%} of the kernel time is in no group, so rows may lack some of theirs."
        ] = ungrouped > UNGROUPED_SHARE
        notes = profile.manifest.report.notes.values()
        caveats |= {f"In the {role}: {one.message}": one.severity != "info" and not one.incomplete for one in notes}
    # The account is of a whole profile.
    is_whole, scale = not is_narrowed and not has_other_phases, None if per_step else repetitions
    cause = grown_cause(scopes[0].profile, scopes[1].profile, totals, scale) if is_whole else None
    summary = {
        "base": old.describe(),
        "candidate": new.describe(),
        "by": by,
        "phase": scopes[0].phase,
        "basis": "step" if per_step else "capture" if repetitions == 1 else "repetition",
        "complete": old.complete and new.complete,
        "fail_over": limit,
        "regressed": bool(regressions),
        "regressions": regressions,
        "totals": totals,
        "grown_cause": cause,
        "steps": _step_changes(old, new) if per_step else [],
        "memory": memory.changes,
        "memory_breakdowns": memory.breakdowns,
        "notes": [note for note, applies in caveats.items() if applies],
    }
    return Outcome(summary, Selection(pa.Table.from_pylist(operators)))


def _step_totals(old: _Side, new: _Side, limit: float | None) -> list[Row]:
    """The median is steady, and the mean sees a stall that hits only a few steps. Both are gated."""

    def typical(column: str, average: Callable[[list[int]], float]) -> list[int]:
        return [round(average([step[column] for step in side.timed_steps])) for side in (old, new)]

    medians = {name: typical(column, median_low) for column, name in _STEP_PARTS.items()}
    totals = [
        change_of(name, one, other, limit if name == "Step time" else None) for name, (one, other) in medians.items()
    ]
    means = typical("period_ns", fmean)
    is_uneven = not np.allclose(means, medians["Step time"], rtol=NOTICEABLE_SHARE / 10)
    return totals + [change_of("Mean step time", means[0], means[1], limit)] * is_uneven


def _step_caveats(role: str, side: _Side) -> dict[str, bool]:
    outside = f"{side.outside.number:,} of its kernels, with {side.outside.total_ns / 1e6:,.3f} ms in all"
    return {
        f"In the {role}, {outside}, lie outside its steps and are not compared.": side.outside.number > 0,
        f"The {role}'s step time rests on one step, so noise can decide. Capture more.": len(side.timed_steps) == 1,
        f"The {role} has no host side and no two steps in a row, so a stall before a step's first kernel is not seen. "
        "Capture consecutive steps.": not side.timed_steps[0]["has_lead_in"],
    }


def _phase_caveats(scopes: tuple[Scope, Scope], per_step: bool) -> dict[str, bool]:
    mixed = [scope for scope in scopes if len(scope.phases) > 1]
    if phase := scopes[0].phase:
        return {f"Only {phase} steps are compared in full. Choose a phase to see another.": bool(mixed)}
    return {
        f"The {scope.role} has {' and '.join(scope.phases)} steps, but the other side names no phase, so they are "
        "taken together. Choose a range of steps to take one phase.": per_step
        for scope in mixed
    }


def _other_phases(scopes: tuple[Scope, Scope], limit: float | None) -> list[Row]:
    """A mean over all phases would follow their mix, so each has its own step time."""
    return [
        change_of(f"Step time, {phase}", _median_period(scopes[0], phase), _median_period(scopes[1], phase), limit)
        for phase in scopes[0].phases
        if phase in scopes[1].phases and phase != scopes[0].phase
    ]


def _median_period(scope: Scope, phase: str) -> int:
    steps = scope.steps_of_any_phase
    return int(median_low(numbers(steps["period_ns"])[equals(steps["phase"], phase)]))


def _measure(scope: Scope, names: pa.Array, per_step: bool) -> _Side:
    profile, kernels, steps = scope.profile, scope.all_kernels, scope.profile.numbers("tasks", "step")
    rows = np.flatnonzero(scope.kernels_in_steps() if per_step else kernels)
    operators = group_by(numbers(names)[rows])
    calls = map(
        _Calls, operators.sizes.tolist(), operators.sums(profile.numbers("tasks", "duration_ns")[rows]).tolist()
    )
    devices = group_by(*(profile.numbers("tasks", key)[rows] for key in ("run", "device_id")))
    outside = profile.numbers("tasks", "duration_ns")[kernels & (steps < 0)]
    return _Side(
        operators=dict(zip(names.take(rows[operators.first_rows()]).to_pylist(), calls, strict=True)),
        steps=[
            # The time before a step's first kernel is free too, or a slower loader would show as less free time.
            step | {"free_ns": max(step["period_ns"] - step["computing_ns"] - step["exposed_communication_ns"], 0)}
            for step in scope.steps.select(["step", "has_lead_in", *_STEP_PARTS]).to_pylist()
        ],
        device_count=len(devices.sizes),
        divisor=len((group_by(devices.of_row, steps[rows]) if per_step else devices).sizes),
        span_ns=0 if per_step else _longest_span(scope),
        outside=_Calls(len(outside), int(outside.sum())),
        complete=profile.manifest.report.is_complete and not scope.summarised_runs,
    )


def _longest_span(scope: Scope) -> int:
    periods, runs = (
        scope.profile.tables["periods"],
        [run.id for run in scope.profile.runs if scope.rank in (None, run.rank)],
    )
    periods = periods.filter(np.isin(numbers(periods["run"]), runs))
    devices = group_by(numbers(periods["run"]), numbers(periods["device_id"]))
    return int((devices.maxima(numbers(periods["end_ns"])) - devices.minima(numbers(periods["start_ns"]))).max())


def _repetitions(old: _Side, new: _Side) -> float:
    """How often the candidate repeats the base's work. It is 1 unless nearly all operators give the same ratio."""
    calls, times = np.array(list(old.operators.values()), np.float64).T
    ratios = np.array([new.operators.get(name, _Calls()).number for name in old.operators]) / calls
    ratio = float(ratios[times.argmax()])
    agrees = np.isclose(ratios, ratio, rtol=RATIO_TOLERANCE)
    if not ratio or any(work[agrees].sum() < AGREEING_SHARE * work.sum() for work in (calls, times)):
        return 1
    ratio *= old.divisor / new.divisor
    return 1 if math.isclose(ratio, 1) else ratio


def _operator_change(name: str | None, old: _Side, new: _Side, limit: float | None, is_origin: bool) -> Row:
    """An operator is a regression only if its time per call grew.

    One that is new or called more often may have replaced others, so it counts only towards the totals. A module
    or a framework operator can run other kernels for the same work, so its total decides.
    """
    before, after = (side.operators.get(name, _Calls()) for side in (old, new))
    total = change_of(name or "", old.scaled(before.total_ns), new.scaled(after.total_ns), limit)
    mean = change_of(name or "", before.mean_ns, after.mean_ns, limit)
    has_grown = bool(name and before.number) if is_origin else mean["regressed"]
    total["regressed"] &= has_grown and total["change"] >= NOTICEABLE_SHARE * old.kernel_ns
    total |= {"name": name, "base_count": before.number, "candidate_count": after.number}
    total |= {"base_mean_ns": before.mean_ns, "candidate_mean_ns": after.mean_ns}
    return total | {"mean_change_percent": mean["change_percent"]}


def _step_changes(old: _Side, new: _Side) -> list[Row]:
    missing: Row = {}
    pairs = zip_longest(old.steps[:MOST_STEPS_SHOWN], new.steps[:MOST_STEPS_SHOWN], fillvalue=missing)
    return [
        change_of(f"Step {(before or after)['step']}", before.get("period_ns"), after.get("period_ns"), None)
        | {"base_step": before.get("step"), "candidate_step": after.get("step")}
        for before, after in pairs
    ]
