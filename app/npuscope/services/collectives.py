"""Matches collectives across devices, and finds who waited for whom.

Hosts' clocks can differ by minutes, and sequence numbers differ between ranks after a warm-up, so neither is used.
All members of a group call their collectives in the same order, and finish each one at the same time.
"""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, Mask, numbers
from npuscope.columns.groups import Groups, group_by
from npuscope.columns.sorting import sort_order
from npuscope.schema.collectives import collective_series
from npuscope.schema.vocabulary import COMMUNICATION
from npuscope.services.declarations import listing
from npuscope.services.paging import Filter, Integer, NameFragment, Page, Selection
from npuscope.services.tasks import of_kind
from npuscope.storage.profile import Profile


class CollectiveFilter(Filter):
    step: Integer | None = None
    last_rank: Integer | None = Field(None, description="Keeps the collectives that waited for this rank.")
    last_run: Integer | None = None
    name: NameFragment = None


class Collective(BaseModel):
    """One collective on all its devices. They finish together, so the last to arrive spends the least time in it."""

    id: int
    name: str = Field(description="Its name on the device that arrived last.")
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
    unmatched: int = Field(description="Collective tasks that cannot be matched with one on another device.")


@listing("/collectives", Collectives, tag="analysis")
def list_collectives(profile: Profile, query: CollectiveFilter) -> Selection:
    """Collectives matched across ranks, with the rank that each waited for, the longest wait first."""
    collectives = _collectives(profile)
    unmatched = int(np.count_nonzero(of_kind(profile, COMMUNICATION))) - len(_matched(profile)[0])
    return Selection(collectives, query.conditions(collectives), "-wait_ns", page_fields={"unmatched": unmatched})


def waits_by_task(profile: Profile, tasks: Ints, firsts: Ints) -> tuple[Mask, Ints, Ints]:
    """For each group of tasks: whether any is matched, how long they waited, and how long others waited for them.

    The groups begin at the positions `firsts`. Together they must include every collective.
    """
    (rows, matches), collectives = _matched(profile), _collectives(profile)
    sizes = np.diff(firsts, append=len(tasks))
    group_of_task = np.empty(len(profile.tables["tasks"]), np.int64)
    if len(rows):
        group_of_task[tasks] = np.repeat(np.arange(len(firsts)), sizes)
    waiting, awaited = (Groups(group_of_task[chosen], sizes) for chosen in (rows, numbers(collectives["last_task"])))
    waits = profile.numbers("tasks", "duration_ns")[rows] - numbers(collectives["shortest_ns"])[matches.of_row]
    return waiting.maxima(waits) >= 0, waiting.sums(waits), awaited.sums(numbers(collectives["wait_ns"]))


def _collectives(profile: Profile) -> pa.Table:
    def compute() -> pa.Table:
        rows, matches = _matched(profile)
        durations = profile.numbers("tasks", "duration_ns")[rows]
        shortest, longest = matches.minima(durations), matches.maxima(durations)
        last_tasks = rows[matches.rows_holding(durations, shortest)]
        last = profile.tables["tasks"].select(["name", "step", "group", "run", "rank", "device_id"]).take(last_tasks)
        return pa.table(
            {
                **{name: last[name] for name in ("name", "step", "group")},
                "device_count": matches.sizes,
                "shortest_ns": shortest,
                "longest_ns": longest,
                "wait_ns": matches.sums(durations) - shortest * matches.sizes,
                **{f"last_{name}": last[name] for name in ("run", "rank", "device_id")},
                "last_task": last_tasks,
                "longest_task": rows[matches.rows_holding(durations, longest)],
            }
        )

    return profile.remember("collectives", compute)


def _matched(profile: Profile) -> tuple[Ints, Groups]:
    """The tasks that could be matched across devices, and their grouping into collectives."""

    def compute() -> tuple[Ints, Groups]:
        rows, kinds = collective_series(profile.tables["tasks"])
        run, device = (profile.numbers("tasks", key)[rows] for key in ("run", "device_id"))
        series = group_by(kinds, numbers(profile.tables["runs"]["capture"])[run])
        members = group_by(series.of_row, run, device)
        counts = members.sizes[members.of_row]
        # If two devices recorded different numbers of calls in a series, their nth calls may not be the same one.
        fewest, most = series.minima(counts), series.maxima(counts)
        is_matched = ((fewest == most) & (series.sizes > most))[series.of_row]
        ordinals = np.empty(len(rows), np.int64)
        firsts = np.cumsum(members.sizes) - members.sizes
        ordinals[sort_order(members.of_row)] = np.arange(len(rows)) - np.repeat(firsts, members.sizes)
        return rows[is_matched], group_by(series.of_row[is_matched], ordinals[is_matched])

    return profile.remember("matched collectives", compute)
