"""The comparison of two profiles."""

from typing import Literal

from pydantic import BaseModel, Field

from npuscope.api.schemas.common import Page


class Side(BaseModel):
    kernel_count: int
    device_count: int
    step_count: int = Field(description="0 if no steps were marked.")
    divisor: float = Field(description="What its sums were divided by to make them comparable.")


class Change(BaseModel):
    name: str
    unit: Literal["ns", "bytes"]
    base: int | None
    candidate: int | None
    change: int | None
    change_percent: float | None = Field(description="Null if a side is missing or the base is 0.")
    regressed: bool = Field(description="It fails the gate. Always false without `fail_over`.")


class StepChange(Change):
    """The nth step of each side, on the device where it took longest."""

    base_step: int | None
    candidate_step: int | None


class OperatorChange(Change):
    """`base` and `candidate` are its time on one device, by `basis`; 0 on a side that never ran it."""

    id: int
    base_count: int = Field(description="Its calls in all that was compared.")
    candidate_count: int
    base_mean_ns: int | None
    candidate_mean_ns: int | None
    mean_change_percent: float | None


class Comparison(BaseModel):
    base: Side
    candidate: Side
    basis: Literal["step", "repetition", "capture"] = Field(
        description="Times are per step if both sides mark steps. Otherwise they are for the whole capture, "
        "and scaled to the base's length if the candidate repeats the same work a different number of times."
    )
    fail_over: float | None
    regressed: bool
    regressions: list[Change] = Field(description="Everything that fails the gate.")
    totals: list[Change]
    steps: list[StepChange] = Field(description="The first 1,000.")
    memory: list[Change] = Field(description="The peak of each pool, on the device where it is highest.")
    operators: Page[OperatorChange] = Field(description="The largest change first.")
    notes: list[str] = Field(description="What could not be compared, and why.")
