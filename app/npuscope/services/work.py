"""The tasks that keep a device busy, and the filters that choose among devices."""

from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel

from npuscope.columns.arrays import Ints, Mask, equals, matches, numbers
from npuscope.columns.sorting import group_starts, sort_order
from npuscope.schema.vocabulary import COMPUTE
from npuscope.services.paging import Filter, Integer
from npuscope.storage.profile import Profile

PLACE = ["run", "rank", "device_id", "step"]


class DeviceFilter(Filter):
    run: Integer | None = None
    rank: Integer | None = None
    device_id: Integer | None = None
    step: Integer | None = None


class OnDevice(BaseModel):
    id: int
    run: int
    rank: int | None
    device_id: int | None
    step: int | None
    start_ns: int
    duration_ns: int


def of_kind(profile: Profile, kind: str) -> Mask:
    kinds = profile.tables["tasks"]["kind"]
    return profile.remember(("kind", kind), lambda: equals(kinds, kind))


def any_kernel_has(profile: Profile, column: str) -> bool:
    return bool((of_kind(profile, COMPUTE) & numbers(profile.tables["tasks"][column].is_valid())).any())


def named(profile: Profile, pattern: str) -> Mask:
    return matches(profile.tables["tasks"]["name"], pattern)


def in_groups(profile: Profile, wanted: Mask, columns: Sequence[str]) -> tuple[Ints, Ints]:
    """The wanted tasks ordered by those columns and then by start, and where each group of equal values begins."""
    rows = np.flatnonzero(wanted)
    keys = [profile.numbers("tasks", name).take(rows) for name in columns]
    order = sort_order(*keys)
    return rows.take(order), group_starts(*(key.take(order) for key in keys))


def times(profile: Profile, rows: Ints) -> tuple[Ints, Ints]:
    starts = profile.numbers("tasks", "start_ns").take(rows)
    return starts, starts + profile.numbers("tasks", "duration_ns").take(rows)
