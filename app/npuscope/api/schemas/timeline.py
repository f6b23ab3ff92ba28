"""Lanes and windows."""

from typing import Literal

from pydantic import BaseModel, Field


class Track(BaseModel):
    id: int
    name: str
    kind: Literal["slices", "counter"]
    count: int
    run: int
    rank: int | None
    process: str = Field(description="The heading that it sits under within its run.")
    device_id: int | None
    stream_id: int | None
    holds_tasks: bool
    depths: int = Field(description="How many rows it takes to draw.")
    unit: str | None


class SliceColumns(BaseModel):
    """One entry for each depth and pixel in which slices start: the longest of them, and their number.

    A slice that began before the window counts in the first pixel. Entries are ordered by depth, then time.
    """

    id: int
    kind: Literal["slices"]
    slice: list[int]
    start_ns: list[int]
    duration_ns: list[int]
    depth: list[int]
    count: list[int]
    name: list[int] = Field(description="Positions in `names`.")
    names: list[str]


class CounterColumns(BaseModel):
    """One entry for each pixel that has samples, after the sample still in force when the window starts."""

    id: int
    kind: Literal["counter"]
    at_ns: list[int] = Field(description="The time of the pixel's first sample.")
    count: list[int]
    min: list[float]
    max: list[float]
    last: list[float]


class Timeline(BaseModel):
    start_ns: int
    end_ns: int
    width: int
    tracks: list[SliceColumns | CounterColumns]
