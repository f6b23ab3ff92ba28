"""A memory pool as boxes."""

from pydantic import BaseModel, Field

from npuscope.api.schemas.memory import Lifetime


class Rectangles(BaseModel):
    left: list[int] = Field(description="A node or time.")
    right: list[int] = Field(description="Exclusive. An open-ended lifetime reaches the end of the pool.")
    bottom: list[int] = Field(description="An address.")
    top: list[int] = Field(description="Exclusive.")


class Boxes(Rectangles):
    """Lifetimes, by the area that they take in the window, largest first."""

    lifetime: list[int] = Field(description="Ids, as in `/lifetimes`.")
    name: list[str | None]
    pinned: list[bool]


class Band(BaseModel):
    """Holds the buffers whose sizes round up to one power of two."""

    bottom: int
    top: int
    largest_bytes: int


class Plan(BaseModel):
    start: int
    end: int
    low: int
    high: int
    height: int = Field(description="The top of the pool's highest box.")
    bands: list[Band] | None = Field(
        description="Null where addresses are the plan's offsets. A pool without offsets is stacked by size instead."
    )
    boxes: Boxes
    omitted: int = Field(description="How many more lifetimes lie in the window.")
    rest: Rectangles = Field(description="Where those lie, on a grid of at most 256 by 128 cells.")


class PlacedLifetime(Lifetime):
    left: int
    right: int
    bottom: int
    top: int
