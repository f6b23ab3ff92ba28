"""What all replies share."""

from typing import Generic, TypeVar

from pydantic import BaseModel, Field

Item = TypeVar("Item")


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    total: int = Field(description="How many items match, on all pages together.")
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")


class Health(BaseModel):
    status: str
    version: str
