"""Where the time went: operators, steps, collectives and gaps."""

from typing import Literal

from pydantic import BaseModel, Field

from npuscope.api.schemas.common import Page
from npuscope.api.schemas.slices import Slice
from npuscope.api.schemas.tasks import Task


class Durations(BaseModel):
    count: int
    total_ns: int | None = Field(description="Null only if it is too large for JSON.")
    mean_ns: int
    min_ns: int
    max_ns: int


class Operator(Durations):
    """Percentiles are by nearest rank, so each is a duration that occurred."""

    id: int
    name: str = Field(description="What the group is called. Where no type was recorded, it is read from the name.")
    op_type: str | None = Field(description="The recorded operator type.")
    task_type: str | None = Field(description="The core, such as `AI_CORE`.")
    input_shapes: list[list[int]] | None = Field(description="When grouping by shape.")
    input_data_types: list[str] | None = Field(description="When grouping by shape.")
    p50_ns: int
    p90_ns: int
    p99_ns: int
    share: float = Field(description="Of the summed time of all the tasks that pass the filters, from 0 to 1.")
    limiting_pipe: str | None = Field(description="The busiest pipe for most of the group's time, such as `aic_mte2`.")
    pipe_ratio: float | None = Field(description="How busy that pipe was in the tasks it limits, from 0 to 1.")
    longest_task: int


class OnDevice(BaseModel):
    id: int
    run: int
    rank: int | None
    device_id: int | None
    step: int | None
    start_ns: int
    duration_ns: int


class Step(OnDevice):
    """`computing_ns`, `exposed_communication_ns` and `free_ns` add up to `duration_ns`."""

    window: Literal["kernels", "tasks", "until_next_step"] = Field(description="The rule that set the start and end.")
    end_ns: int
    computing_ns: int
    communication_ns: int
    overlap_ns: int = Field(description="Communication while computing.")
    exposed_communication_ns: int = Field(description="Communication while not computing.")
    free_ns: int
    bubble_ns: int | None = Field(description="The summed time of pipeline receives.")
    preparing_ns: int | None = Field(description="From the start of the host's step to the first kernel or collective.")
    kernel_count: int
    collective_count: int
    wait_ns: int | None = Field(description="Time in collectives spent waiting for other devices.")
    caused_wait_ns: int | None = Field(description="Time that other devices spent waiting for this one.")
    slowest: bool | None = Field(description="It holds this step up. Null if no other device has the step.")


class Collective(BaseModel):
    """One collective across its devices. All leave together, so the one that arrives last spends least time in it."""

    id: int
    name: str = Field(description="As the last device calls it.")
    step: int | None
    group: str | None
    device_count: int
    shortest_ns: int
    longest_ns: int
    wait_ns: int | None = Field(description="The time beyond `shortest_ns`, summed over the devices.")
    last_run: int
    last_rank: int | None = Field(description="The rank that the others waited for.")
    last_device_id: int | None
    last_task: int
    longest_task: int = Field(description="The task that waited longest.")


class Collectives(Page[Collective]):
    unmatched: int = Field(description="Collective tasks that have no sure counterpart on another device.")


class Gap(OnDevice):
    """A stretch in which a device ran no kernel and no collective."""

    task: Task = Field(description="The task that ended it.")
    host_calls: list[Slice] = Field(description="The calls that launched that task, innermost first.")
    operator: Slice | None = Field(description="The framework operator among them.")


class RangeRow(Durations):
    """The slices of one name. Each counts only for its time inside the window."""

    id: int
    name: str
    self_ns: int | None = Field(description="`total_ns` less the time of the slices nested directly within.")
    longest_slice: int


class Range(Page[RangeRow]):
    start_ns: int
    end_ns: int
    slice_count: int
