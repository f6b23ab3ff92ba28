"""The step time of many steps: its percentiles by phase, and its course through the capture."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, numbers, with_columns
from npuscope.columns.groups import group_by
from npuscope.columns.joins import find
from npuscope.columns.sorting import sort_order
from npuscope.schema.json_values import Row
from npuscope.services.declarations import listing, question
from npuscope.services.flops import FlopTotals, share_of_peak
from npuscope.services.operators import spread_of
from npuscope.services.paging import Page, Selection, records, rows_where
from npuscope.services.step_sources import step_origins, with_chosen_steps
from npuscope.services.steps import FoundBy, Phase, StepChoice
from npuscope.services.tasks import DeviceFilter
from npuscope.storage.profile import Profile

_KIND = ["found_by", "marker", "phase", "is_regular"]


class StepKind(BaseModel):
    found_by: FoundBy
    marker: str | None
    phase: Phase | None
    is_regular: bool | None = Field(description="False for the steps that differ from those that repeat.")


class StepTimes(StepKind):
    """The periods of one kind of step. Percentiles are by nearest rank."""

    id: int
    count: int = Field(description="A step with no lead-in counts only if there is no other of its kind.")
    mean_ns: int
    min_ns: int
    max_ns: int
    p50_ns: int
    p90_ns: int
    p99_ns: int
    flops: int | None = Field(description="Of the median step, on one device.")
    utilisation: float | None = Field(description="Of the same step.")
    longest_step: int


class CurveQuery(StepChoice):
    width: int = Field(1000, ge=1, le=10_000, description="The most buckets to divide the steps into.")
    first_step: int | None = Field(None, ge=0, le=1 << 53)
    last_step: int | None = Field(None, ge=0, le=1 << 53)


class Bucket(BaseModel):
    """The steps of one kind among some neighbouring steps."""

    id: int
    phase: Phase | None
    is_regular: bool | None
    first_step: int
    last_step: int
    count: int
    min_ns: int
    p50_ns: int
    max_ns: int
    longest_step: int
    run: int = Field(description="This and the next three fields are of the longest step.")
    device_id: int | None
    start_ns: int
    end_ns: int


class StepCurve(BaseModel):
    step_count: int
    buckets: list[Bucket]


@listing("/step-times", Page[StepTimes], tag="analysis")
def list_step_times(profile: Profile, query: StepChoice) -> Selection:
    """Percentiles of the step time, with prefill and decode apart. Each step counts on its slowest device."""
    view = with_chosen_steps(profile, query.marker, query.find, query.single_kernel)
    steps = _periods(view, query)
    kinds, has_lead_in = group_by(*_kinds(steps, _KIND)), numbers(steps["has_lead_in"], False)
    rows = np.flatnonzero(has_lead_in | (kinds.sums(has_lead_in) == 0)[kinds.of_row])
    kinds, periods = group_by(kinds.of_row[rows]), numbers(steps["period_ns"])[rows]
    spread = spread_of(kinds, periods)
    median, longest = (rows[kinds.rows_holding(periods, spread[name])] for name in ("p50_ns", "max_ns"))
    median, longest = steps.take(median), steps["step"].take(longest)
    del spread["total_ns"]
    table = with_columns(median.select(_KIND), **spread, **_work_done(view, median), longest_step=longest)
    return Selection(table, default_sort="-count")


@question("/step-curve", StepCurve, tag="analysis", has_arrays=True)
def get_step_curve(profile: Profile, query: CurveQuery) -> Row:
    """The step time from step to step. A bucket keeps its extremes, so one slow step shows at any width."""
    steps = _periods(with_chosen_steps(profile, query.marker, query.find, query.single_kernel), query)
    ids = numbers(steps["step"])
    last = ids.max(initial=0) if query.last_step is None else query.last_step
    steps = steps.filter((ids >= (query.first_step or 0)) & (ids <= last))
    steps = steps.take(sort_order(numbers(steps["step"])))
    ids, periods = numbers(steps["step"]), numbers(steps["period_ns"])
    groups = group_by(np.arange(len(steps)) * query.width // max(len(steps), 1), *_kinds(steps, _KIND[2:]))
    spread = spread_of(groups, periods)
    longest = steps.take(groups.rows_holding(periods, spread["max_ns"]))
    buckets = with_columns(
        longest.select([*_KIND[2:], "run", "device_id", "start_ns", "end_ns"]),
        first_step=groups.minima(ids),
        last_step=groups.maxima(ids),
        longest_step=longest["step"],
        **{name: spread[name] for name in ("count", "min_ns", "p50_ns", "max_ns")},
    )
    return {"step_count": len(steps), "buckets": records(buckets, sort_order(groups.minima(ids)))}


def _periods(view: Profile, choice: StepChoice) -> pa.Table:
    """These need none of the split that `/steps` works out."""
    periods = view.tables["periods"]
    periods = with_columns(
        periods,
        rank=view.tables["runs"]["rank"].take(periods["run"]),
        period_ns=numbers(periods["end_ns"]) - numbers(periods["start_ns"]),
        **step_origins(view, periods),
    )
    others = type(choice).model_fields.keys() - {*DeviceFilter.model_fields, "phase"}
    return longest_of_each_step(view, Selection(periods, choice.conditions(periods, skip=others)))


def _work_done(view: Profile, steps: pa.Table) -> dict[str, pa.Array]:
    """The FLOPs of a few steps, each on its own device."""
    place = ("run", "device_id", "step")
    rows = np.flatnonzero(np.isin(view.numbers("tasks", "step"), numbers(steps["step"]), kind="sort"))
    rows = rows[numbers(view.tables["tasks"]["flops"].take(rows).is_valid())]
    own = find(
        [numbers(steps[name]) for name in place], [numbers(view.tables["tasks"][name].take(rows)) for name in place]
    )
    totals = FlopTotals(view, rows[own >= 0], own[own >= 0], len(steps))
    return {"flops": totals.flops(), "utilisation": share_of_peak(totals.ns_at_peak(), steps["period_ns"])}


def longest_of_each_step(profile: Profile, chosen: Selection) -> pa.Table:
    """Of the chosen rows, those with the longest period among the devices of their step."""
    is_timed = numbers(chosen.table["step"].is_valid()) & numbers(chosen.table["period_ns"].is_valid())
    steps = chosen.table.take(rows_where(len(chosen.table), is_timed, *chosen.conditions))
    captures, periods = numbers(profile.tables["runs"]["capture"])[numbers(steps["run"])], numbers(steps["period_ns"])
    peers = group_by(captures, numbers(steps["step"]))
    return steps.take(np.sort(peers.rows_holding(periods, peers.maxima(periods))))


def _kinds(steps: pa.Table, columns: list[str]) -> list[Ints]:
    return [numbers(steps[name].cast(pa.int8()) if name == "is_regular" else steps[name]) for name in columns]
