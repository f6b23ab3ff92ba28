"""Slices, and the arrows between them."""

from typing import Any

from pydantic import BaseModel, Field

from npuscope.api.schemas.common import Page


class Slice(BaseModel):
    id: int
    name: str
    category: str | None
    track: int
    depth: int
    start_ns: int
    duration_ns: int
    task: int | None = Field(description="Its id in `/tasks`, if it is a device task.")


class Arrow(BaseModel):
    kind: str = Field(description="`launch` and `operator` end on a task. Other kinds are the source's own.")
    slice: Slice = Field(description="The other end.")


class SliceDetails(Slice):
    args: dict[str, Any] = Field(description="A number that JSON clients would round or refuse is given as text.")
    parents: list[Slice] = Field(description="The slices around it on its track, innermost first.")
    incoming: list[Arrow] = Field(description="The first 1,000.")
    outgoing: list[Arrow] = Field(description="The first 1,000.")
    incoming_count: int
    outgoing_count: int


class Matches(Page[Slice]):
    first: int = Field(description="The position of the first item among all matches. Any position is a `cursor`.")
