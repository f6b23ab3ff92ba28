"""The whole diagnosis in one reply, which the page, the command and agents share."""

from collections import Counter
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from npuscope.advice.headline import headline, in_order, is_minor, needs_every_rank
from npuscope.advice.memory import place_of
from npuscope.advice.model_sizes import MOST_MODELS, largest_models
from npuscope.advice.registry import run_rules
from npuscope.schema.json_values import Row, exact
from npuscope.services.advice import Advice, AdviceFilter, list_advice
from npuscope.services.declarations import question
from npuscope.services.mean_step import mean_steps
from npuscope.services.models import accounts_of
from npuscope.services.step_graph import CauseName
from npuscope.services.stragglers import Verdict, stragglers_of
from npuscope.step_time.causes import CAUSES
from npuscope.storage.profile import Profile

MOST_ADVICE = 100


class CauseShare(BaseModel):
    cause: CauseName
    duration_ns: int | None
    share: float


class MeanStep(BaseModel):
    period_ns: int | None
    causes: list[CauseShare] = Field(description="The largest first.")


class DeviceStep(MeanStep):
    run: int
    rank: int | None
    device_id: int | None
    step_count: int = Field(description="How many steps the mean is of.")


class StepAccount(MeanStep):
    """The mean over all devices and steps. A step with no lead-in counts only if its device has no other."""

    basis: Literal["step", "capture"] = Field(description="`capture` if there are no steps.")
    step_count: int = Field(description="The most that one device has.")
    transfer_includes_waits: bool = Field(
        description="Some collectives have no known wait, so part of `transfer` may really be `peer-wait`."
    )
    devices: list[DeviceStep]


class StragglerVerdict(BaseModel):
    verdict: Verdict = Field(description="As in `/stragglers`.")
    message: str
    ranks: list[int] = Field(description="The ranks that delay the others.")


class MemoryPeak(BaseModel):
    pool: int
    name: str
    rank: int | None
    place: str = Field(description="Its device, and its rank or file if there are several.")
    peak_bytes: int | None
    has_history: bool = Field(description="If false, `peak_bytes` is only the last state, and the peak is not known.")


class ModelSize(BaseModel):
    """`/models` has its whole account."""

    graph: int
    total_bytes: int | None
    message: str


class RankedAdvice(Advice):
    is_minor: bool = Field(description="It would save under 1% of the step.")
    needs_every_rank: bool = Field(description="`shared_saving_ns` is over twice `saving_ns`, and is the one to show.")


class MissingInput(BaseModel):
    reason: str
    switch: str | None = Field(description="How to record it.")
    codes: list[str] = Field(description="The rules that were not run for this reason.")


class Diagnosis(BaseModel):
    headline: str = Field(description="One sentence, after a warning if incomplete. Code is between backticks.")
    complete: bool = Field(description="If false, the diagnosis rests on part of the run.")
    losses: list[str] = Field(description="What is missing from an incomplete profile.")
    account: StepAccount | None = Field(description="Null if no device work was recorded.")
    stragglers: StragglerVerdict | None = Field(description="Null if there are no collectives.")
    memory: MemoryPeak | None = Field(description="The pool with the highest peak.")
    models: list[ModelSize] = Field(description=f"The compiled models, the largest first. At most {MOST_MODELS}.")
    model_count: int
    plan_errors: int = Field(description="How many errors `/findings` has for the compiled memory plans.")
    unlisted_findings: int = Field(description="Those that the checks only counted. Their severity is unknown.")
    advice: list[RankedAdvice] = Field(
        description="Failures first, then the largest saving of either kind. At most 100."
    )
    passed: list[str] = Field(description="The rules that ran and found nothing.")
    not_run: list[MissingInput]
    limits: list[str] = Field(description="What the savings of this profile cannot take into account.")


@question("/diagnosis", Diagnosis, tag="analysis")
def get_diagnosis(profile: Profile) -> Row:
    """Why the step takes as long as it does and what to fix first: one sentence, the account and the advice."""
    report, account = profile.manifest.report, _account(profile)
    listed, models = list_advice(profile, AdviceFilter()), accounts_of(profile).to_pylist()
    advice = in_order(listed.items(listed.rows(None)))[:MOST_ADVICE]
    diagnosis = {
        "complete": report.is_complete,
        "losses": [note.message for note in report.notes.values() if note.incomplete],
        "account": account,
        "stragglers": _stragglers(profile),
        "memory": _highest_peak(profile),
        "models": largest_models(models),
        "model_count": len(models),
        "plan_errors": Counter(profile.tables["findings"]["severity"].to_pylist())["error"],
        "unlisted_findings": int(profile.numbers("checks", "omitted").sum()),
        "advice": [
            one | {"is_minor": is_minor(one, account), "needs_every_rank": needs_every_rank(one)} for one in advice
        ],
        "passed": [code for code, result in run_rules(profile).items() if result.outcome == "passed"],
        "not_run": _missing_inputs(listed.page_fields["not_run"]),
        "limits": _limits(profile, advice),
    }
    return dict(exact({"headline": headline(diagnosis), **diagnosis}))


def _account(profile: Profile) -> Row | None:
    steps, periods = mean_steps(profile), profile.tables["periods"]
    if not steps.total_ns.any():
        return None
    places = zip(steps.run.tolist(), steps.device_id.tolist(), steps.step_count.tolist(), steps.by_device, strict=True)
    return {
        **_mean_step(steps.overall),
        "basis": "step" if periods["step"].null_count < len(periods) else "capture",
        "step_count": int(steps.step_count.max()),
        "transfer_includes_waits": steps.transfer_includes_waits,
        "devices": [
            {"run": run, "rank": profile.runs[run].rank, "device_id": None if device < 0 else device}
            | {"step_count": count, **_mean_step(times)}
            for run, device, count, times in places
        ],
    }


def _mean_step(times: NDArray[np.float64]) -> Row:
    period = float(times.sum())
    causes = sorted(zip(CAUSES, times.tolist(), strict=True), key=lambda cause: -cause[1])
    shares = [{"cause": cause, "duration_ns": round(ns), "share": ns / period} for cause, ns in causes if ns]
    return {"period_ns": round(period), "causes": shares}


def _stragglers(profile: Profile) -> Row | None:
    found = stragglers_of(profile)
    if found.verdict == "no_collectives":
        return None
    ranks = [rank for rank in found.table["rank"].to_pylist() if rank is not None]
    return {"verdict": found.verdict, "message": found.message, "ranks": ranks}


def _highest_peak(profile: Profile) -> Row | None:
    pool = max(profile.pools, key=lambda pool: pool.peak_bytes or 0, default=None)
    if pool is None or not pool.peak_bytes:
        return None
    known = {name: getattr(pool, name) for name in ("name", "rank", "peak_bytes", "has_history")}
    return {"pool": pool.id, "place": place_of(profile, pool), **known}


def _missing_inputs(rules: list[Row]) -> list[Row]:
    codes: dict[tuple[str, str | None], list[str]] = {}
    for rule in rules:
        codes.setdefault((rule["reason"], rule["switch"]), []).append(rule["code"])
    return [{"reason": reason, "switch": switch, "codes": some} for (reason, switch), some in codes.items()]


def _limits(profile: Profile, advice: list[Row]) -> list[str]:
    timed = [one for one in advice if one["saving_ns"] is not None]
    has_summaries_alone = bool(len(profile.tables["communication_calls"])) and not len(profile.tables["tasks"])
    limits = {
        "No kernels were uploaded, so the host and the kernels were not judged.": has_summaries_alone,
        "Savings overlap, so do not add them.": len(timed) > 1,
        "Savings are predicted from this recording, which includes the profiler's own overhead.": bool(timed),
        "The step waits for ranks that were not captured. A fix helps only as far as they get faster too.": any(
            one["shared_saving_ns"] is not None for one in advice
        ),
    }
    return [limit for limit, applies in limits.items() if applies]
