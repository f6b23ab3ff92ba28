"""The split of each step into computing, communication and free time."""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, null_where, numbers, repeated_text, with_columns, within
from npuscope.columns.groups import group_by
from npuscope.columns.intervals import union_lengths
from npuscope.columns.sorting import sort_order
from npuscope.schema.tables import STORED
from npuscope.schema.vocabulary import COMMUNICATION
from npuscope.services.communication.by_step import with_communication, with_summarised_steps
from npuscope.services.declarations import listing, row_of
from npuscope.services.flops import FlopTotals, places_with_flops, share_of_peak
from npuscope.services.paging import Page, Selection, Text
from npuscope.services.step_sources import step_origins, with_chosen_steps
from npuscope.services.tasks import PLACE, DeviceFilter, name_matches, of_kind, sorted_groups, starts_and_ends
from npuscope.storage.profile import Profile

Window = Literal["kernels", "tasks", "until_next_step"]

FoundBy = Literal["capture", "marker", "repetition"]
Phase = Literal["prefill", "decode", "mixed"]

_NEVER = np.iinfo(np.int64).max


class StepChoice(DeviceFilter):
    marker: Text | None = Field(
        None, min_length=1, description="Begins a step at each host slice whose name starts with this text."
    )
    find: bool = Field(True, description="Whether to find steps in a run that marks none. If not, it is one row.")
    single_kernel: bool = Field(False, description="On a device that repeats only one kernel, makes each run a step.")
    phase: Phase | None = None


class StepFilter(StepChoice):
    window: Window = Field(
        "kernels",
        description="`kernels` runs from the step's first kernel or collective to its last. `tasks` also includes its "
        "copies, events and waits. `until_next_step` extends `kernels` to the start of the device's next step.",
    )


@row_of(STORED["tasks"], PLACE)
class Step(BaseModel):
    """`computing_ns`, `exposed_communication_ns` and `free_ns` add up to `duration_ns`."""

    window: Window = Field(description="The rule that set the start and end.")
    start_ns: int | None = Field(description="Null for a rank that has only summaries, like `end_ns`.")
    end_ns: int | None
    duration_ns: int
    period_ns: int | None = Field(
        description="The step time: from the end of the previous step to the end of this one, whatever the `window`. "
        "It includes stalls before the first kernel. Without steps, it runs from the first work to the last."
    )
    has_lead_in: bool | None = Field(
        description="False if the time before its first task is unknown, so that `period_ns` may be too short."
    )
    computing_ns: int
    communication_ns: int
    overlap_ns: int = Field(description="Communication while computing.")
    exposed_communication_ns: int = Field(description="Communication while not computing.")
    free_ns: int
    bubble_ns: int | None = Field(description="Waits for other pipeline stages, outside kernels.")
    preparing_ns: int | None = Field(description="From the start of the host's step to the first kernel or collective.")
    kernel_count: int | None
    collective_count: int | None
    wait_ns: int | None = Field(description="Time in collectives spent waiting for other devices.")
    caused_wait_ns: int | None = Field(description="Time that other devices spent waiting for this one.")
    slowest: bool | None = Field(
        description="Of the ranks in `/stragglers`, it delays this step most. Null if no other device has the step."
    )
    found_by: FoundBy | None = Field(description="What the step is known from. Null for a device with no steps.")
    marker: str | None = Field(description="How the name of the slice that opens it begins.")
    phase: Phase | None = Field(description="Where its marker says so.")
    is_regular: bool | None = Field(description="Whether a step found by repetition runs the usual kernels.")
    flops: int | None = Field(description="Of its kernels that have a count. Recomputation counts as work.")
    counted_ns: int | None = Field(description="The summed time of those kernels.")
    utilisation: float | None = Field(description="Those FLOPs over what the peak allows in `period_ns`, from 0 to 1.")


@listing("/steps", Page[Step], tag="analysis")
def list_steps(profile: Profile, query: StepFilter) -> Selection:
    """Computing, communication and free time per step and device. A device with no steps has one row."""
    choice = query.marker, query.find, query.single_kernel
    key = ("steps", query.window, choice)
    steps = profile.remember(key, lambda: _steps(with_chosen_steps(profile, *choice), query.window))
    return Selection(steps, query.conditions(steps, skip=["window", "marker", "find", "single_kernel"]))


def _steps(profile: Profile, window: Window) -> pa.Table:
    """One row for each step and device, sorted by step, run and device."""
    computes, communicates = profile.numbers("tasks", "is_computing"), of_kind(profile, COMMUNICATION)
    counted = ~name_matches(profile, "^PROFILING_(?:EN|DIS)ABLE$") if window == "tasks" else computes | communicates
    rows, firsts = sorted_groups(profile, counted, ("run", "device_id", "step"))
    (starts, ends), computes, communicates = (
        starts_and_ends(profile, rows),
        computes.take(rows),
        communicates.take(rows),
    )
    works = computes | communicates
    computing = busy = union_lengths(firsts, starts, np.where(computes, ends, starts))
    communication = np.zeros(len(firsts), np.int64)
    if communicates.any():
        collectives = np.union1d(firsts, np.flatnonzero(communicates))  # with a row to begin each group
        its_ends = np.where(communicates[collectives], ends[collectives], starts[collectives])
        communication = union_lengths(collectives.searchsorted(firsts), starts[collectives], its_ends)
        busy = union_lengths(firsts, starts, np.where(works, ends, starts))

    def summed(values: np.ndarray) -> Ints:
        return np.add.reduceat(values, firsts, dtype=np.int64)

    steps = profile.tables["tasks"].select(PLACE).take(rows[firsts])
    devices = group_by(numbers(steps["run"]), numbers(steps["device_id"]))
    is_marked = numbers(steps["step"].is_valid())
    start, end = starts[firsts], np.maximum.reduceat(ends, firsts)
    if window == "until_next_step":
        has_next = is_marked & (devices.of_row == np.append(devices.of_row[1:], -1))
        end = np.where(has_next, np.maximum(end, np.roll(start, -1)), end)
    first_work = np.minimum.reduceat(np.where(works, starts, _NEVER), firsts) if window == "tasks" else start
    host_starts = _host_starts(profile, steps)
    steps = with_columns(
        steps,
        window=repeated_text(window, len(steps)),
        start_ns=start,
        end_ns=end,
        duration_ns=end - start,
        computing_ns=computing,
        communication_ns=communication,
        overlap_ns=computing + communication - busy,
        exposed_communication_ns=busy - computing,
        free_ns=end - start - busy,
        preparing_ns=null_where(first_work - host_starts, (host_starts < 0) | (first_work == _NEVER)),
        kernel_count=summed(computes),
        collective_count=summed(communicates),
        **_work_done(profile, rows, firsts),
    )
    # Tasks outside a device's marked steps lie before, between and after them. They have no window, and get no row.
    steps = steps.filter(is_marked | (devices.sizes[devices.of_row] == 1))
    steps = steps.take(sort_order(numbers(steps["step"])))
    steps = with_communication(profile, with_summarised_steps(profile, with_columns(steps, **_periods(profile, steps))))
    shares = share_of_peak(steps["ns_at_peak"], steps["period_ns"])
    steps = with_columns(steps, utilisation=shares, **step_origins(profile, steps))
    return steps.drop_columns("ns_at_peak")


def _work_done(profile: Profile, rows: Ints, firsts: Ints) -> dict[str, pa.Array]:
    counted = places_with_flops(profile, rows)
    totals = FlopTotals(profile, rows[counted], firsts.searchsorted(counted, "right") - 1, len(firsts))
    return {"flops": totals.flops(), "counted_ns": totals.counted_ns(), "ns_at_peak": totals.ns_at_peak()}


def _periods(profile: Profile, steps: pa.Table) -> dict[str, pa.ChunkedArray]:
    periods = profile.tables["periods"]
    same = group_by(*(np.append(numbers(steps[key]), numbers(periods[key])) for key in ("run", "device_id", "step")))
    rows = same.maxima(np.append(np.full(len(steps), -1), np.arange(len(periods))))[same.of_row[: len(steps)]]
    own = periods.take(within(rows))
    return {"period_ns": pc.subtract(own["end_ns"], own["start_ns"]), "has_lead_in": own["has_lead_in"]}


def _host_starts(profile: Profile, steps: pa.Table) -> Ints:
    """When the host began each step, or -1."""
    marks = profile.tables["steps"].filter(profile.tables["steps"]["device_id"].is_null())
    same = group_by(*(np.concatenate([numbers(steps[key]), numbers(marks[key])]) for key in ("run", "step")))
    earliest = same.minima(np.concatenate([np.full(len(steps), _NEVER), numbers(marks["start_ns"])]))
    return np.where(earliest == _NEVER, -1, earliest)[same.of_row[: len(steps)]]
