"""Memory pools."""

from typing import Literal

from pydantic import BaseModel, Field

from npuscope.api.schemas.common import Page

Axis = Literal["node", "time"]


class Pool(BaseModel):
    id: int
    name: str
    kind: Literal["static_plan", "arena", "allocator"]
    axis: Axis = Field(description="Whether points are node numbers or nanoseconds from the origin.")
    start: int
    end: int
    peak_bytes: int | None
    peak_at: int | None
    lifetime_count: int
    run: int | None
    rank: int | None
    device_id: int | None
    graph: int | None = Field(description="An arena's graph, in `/graphs`.")
    graph_id: int | None = Field(description="The compiler's id of a static plan's graph.")
    parent_operator: str | None = Field(description="The dynamic operator that a static subgraph belongs to.")
    total_bytes: int | None = Field(description="A static plan's TOTAL: all that was asked for, before any reuse.")
    declared_bytes: int | None = Field(description="The size that the model declares for the arena.")
    possible_headroom_bytes: int | None = Field(description="What re-planning might save. Untested on a device.")


class Lifetime(BaseModel):
    id: int
    name: str | None
    size_bytes: int
    start: int | None = Field(description="Null if it was allocated before the capture.")
    end: int | None = Field(
        description="The last node at which it is live, or the time of release. Null if open-ended."
    )
    offset: int | None
    address: str | None = Field(description="The run-time device address, in hex.")
    active_end: int | None = Field(description="When the allocator could use it again.")
    node: str | None = Field(description="The graph node that owns it.")
    padding_bytes: int | None
    pinned: bool | None = Field(description="Nothing else ever uses its bytes, so it counts as live throughout.")
    first_use: int | None
    last_use: int | None
    branch: str | None = Field(description="Its batch branch. Only one branch runs at a time.")


class Curve(BaseModel):
    """One entry for each pixel in which a total changes, after the value in force when the window starts."""

    axis: Axis
    start: int
    end: int
    peak_bytes: int | None
    peak_at: int | None
    at: list[int] = Field(description="Where in the pixel `bytes` is reached.")
    bytes: list[int | None] | None = Field(description="The most in use within the pixel.")
    last_bytes: list[int | None] | None = Field(description="What is in use from there to the next entry.")
    reserved_bytes: list[int | None] | None
    last_reserved_bytes: list[int | None] | None
    active_bytes: list[int | None] | None
    last_active_bytes: list[int | None] | None


class OperatorBytes(BaseModel):
    name: str | None
    bytes: int
    count: int


class ModuleBytes(BaseModel):
    name: str
    bytes: int


class Account(BaseModel):
    """The first five figures add up to `total_bytes`, and the first three to the allocator's own total."""

    known_bytes: int = Field(description="Live buffers whose allocation was recorded.")
    before_capture_bytes: int = Field(description="The rest of what is allocated: blocks older than the capture.")
    unrecorded_release_bytes: int = Field(description="0, or negative where known buffers exceed the recorded total.")
    cache_bytes: int | None = Field(description="Reserved by the allocator, but not in use.")
    other_modules_bytes: int | None = Field(description="Held outside this allocator, at the latest sample.")
    total_bytes: int
    operators: list[OperatorBytes] = Field(description="The largest owners of the known buffers.")
    other_operators_bytes: int
    modules: list[ModuleBytes]
    process_bytes: int | None = Field(description="The driver's sample for the whole process, for comparison.")
    device_bytes: int | None


class Peak(Page[Lifetime]):
    """`items` are the lifetimes that are live at `at`, largest first."""

    at: int
    bytes: int | None
    peak_bytes: int | None
    peak_at: int | None
    account: Account | None = Field(description="For run-time allocators.")
