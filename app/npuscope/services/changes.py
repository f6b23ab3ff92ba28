"""The change of one figure between two profiles, and of the things that add up to it."""

from collections import Counter
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from npuscope.schema.json_values import Row

MOST_HOLDERS = 100

Holder = Literal["part", "tensor", "weight", "operator", "stack"]


class Change(BaseModel):
    name: str
    unit: Literal["ns", "bytes"]
    base: int | None
    candidate: int | None
    change: int | None
    change_percent: float | None = Field(description="Null if a side is missing or the base is 0.")
    regressed: bool = Field(description="It counts as a regression. Always false without `fail_over`.")


class HolderChange(Change):
    """`base` or `candidate` is 0 on a side where it holds nothing."""

    base_detail: str | None = Field(description="What it is on that side, such as its type and shape.")
    candidate_detail: str | None


class Breakdown(BaseModel):
    """What lies behind a change in memory. Whatever did not change is left out."""

    title: str
    holder: Holder = Field(description="What its items are.")
    change: int = Field(description="The sum of its items' changes.")
    items: list[HolderChange] = Field(description="The largest change first. Past 100, a last item sums the rest.")


class Held(NamedTuple):
    size_bytes: int
    detail: str | None = None


def change_of(name: str, base: int | None, candidate: int | None, limit: float | None, unit: str = "ns") -> Row:
    change = None if base is None or candidate is None else candidate - base
    percent = 100 * change / base if change is not None and base else None
    regressed = limit is not None and change is not None and (change > 0 if percent is None else percent > limit)
    sides = {"name": name, "unit": unit, "base": base, "candidate": candidate}
    return sides | {"change": change, "change_percent": percent, "regressed": regressed}


def breakdown(title: str, holder: Holder, base: dict[str, Held], candidate: dict[str, Held]) -> list[Row]:
    """One `Breakdown` of the holders whose size changed, or none if there are none."""
    nothing, items = Held(0), []
    for name in base | candidate:
        old, new = base.get(name, nothing), candidate.get(name, nothing)
        if old.size_bytes != new.size_bytes:
            items.append(_holder_change(name, old, new))
    items.sort(key=lambda item: (-abs(item["change"]), item["name"]))
    if rest := items[MOST_HOLDERS:]:
        old, new = (Held(sum(item[side] for item in rest)) for side in ("base", "candidate"))
        items[MOST_HOLDERS:] = [_holder_change(f"{len(rest):,} more", old, new)]
    change = sum(item["change"] for item in items)
    return [{"title": title, "holder": holder, "change": change, "items": items}] if items else []


def without_renamed(base: dict[str, Held], candidate: dict[str, Held]) -> tuple[dict[str, Held], dict[str, Held]]:
    """Drops what both sides hold, under any name. The compiler numbers the nodes that it adds afresh in each build."""
    old, new = (
        {name: held for name, held in one.items() if other.get(name) != held}
        for one, other in ((base, candidate), (candidate, base))
    )
    shared = Counter(old.values()) & Counter(new.values())
    for side in (old, new):
        left = shared.copy()
        for name, held in list(side.items()):
            if left[held]:
                left[held] -= 1
                del side[name]
    return old, new


def _holder_change(name: str, old: Held, new: Held) -> Row:
    details = {"base_detail": old.detail, "candidate_detail": new.detail}
    return change_of(name, old.size_bytes, new.size_bytes, None, "bytes") | details
