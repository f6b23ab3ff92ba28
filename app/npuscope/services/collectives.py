"""Collectives across their ranks, and each rank's call."""

from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import equals, numbers, within
from npuscope.columns.joins import rows_of
from npuscope.columns.sorting import sort_order
from npuscope.schema.json_values import Row
from npuscope.schema.tables import STORED
from npuscope.services.communication.analysis import TIMES, Analysis, analysis_of
from npuscope.services.declarations import listing, question, row_of
from npuscope.services.paging import Filter, Integer, NameFragment, Page, Selection, Text, records
from npuscope.services.tasks import DeviceFilter
from npuscope.storage.profile import Profile

Evidence = Literal["pieces", "summary", "times"]


class CollectiveFilter(Filter):
    step: Integer | None = None
    last_rank: Integer | None = Field(None, description="Keeps the collectives that waited for this rank.")
    last_run: Integer | None = None
    name: NameFragment = None
    group: Text | None = None
    operation: Text | None = Field(None, description="The whole type, such as `allReduce`.")
    with_ranks: bool = Field(True, description="With `false`, `ranks` is left empty, which suits very large groups.")


class CallFilter(DeviceFilter):
    collective: Integer | None = None
    name: NameFragment = None
    group: Text | None = None
    operation: Text | None = None


@row_of(
    STORED["communication_calls"],
    ["run", "device_id", "step", "name", "operation", "start_ns", "duration_ns", "task", "slice"],
)
class Call(BaseModel):
    """One collective on one device. What is neither transfer nor wait is local copies and signalling."""

    rank: int | None
    collective: int = Field(description="Its id in `/collectives`.")
    group: str | None = Field(description="Its `group` in `/groups`.")
    evidence: Evidence = Field(description="What the sizes and times rest on. From a summary they are estimates.")
    bytes: int | None = Field(description="What it moved between devices.")
    transfer_ns: int | None = Field(description="The time in which any of its transfers ran.")
    wait_ns: int | None = Field(
        description="The time it waited for other ranks. Without pieces it is a lower bound if members are missing."
    )
    retry: bool | None = Field(description="It failed and was run again.")
    relay: bool | None = Field(description="It borrowed another chip's network port.")


class Collective(BaseModel):
    """One collective on all its devices, or a send with its receive. The last to arrive spends least time in it."""

    id: int
    name: str = Field(description="Its name on the captured device that arrived last.")
    step: int | None
    group: str | None = Field(description="Its `group` in `/groups`.")
    role: str | None = Field(description="Its group's role, such as `dp`.")
    operation: str = Field(description="Its type, such as `allReduce`.")
    algorithm: str | None = Field(description="The levels of the topology, such as `MESH-RING`, used or not.")
    size: int | None = Field(description="How many ranks take part.")
    device_count: int = Field(description="How many of them are in the upload.")
    seen_count: int = Field(description="Those, and the absent ranks whose arrival the pieces show.")
    shortest_ns: int
    longest_ns: int
    remaining_ns: int = Field(description="From the last arrival that is seen to the end.")
    wait_ns: int | None = Field(description="The time spent waiting, summed over the devices.")
    transfer_ns: int | None = Field(description="The time in transfers, summed over the devices.")
    bytes: int | None = Field(description="What was moved between devices, summed over them.")
    payload_bytes: int | None = Field(description="The size of the whole tensor.")
    algorithm_bandwidth: float | None = Field(description="`payload_bytes` over `remaining_ns`, in GB/s.")
    bus_bandwidth: float | None = Field(description="That, scaled to what each rank's links carry, in GB/s.")
    retry: bool | None = Field(description="It failed and was run again.")
    relay: bool | None = Field(description="It borrowed another chip's network port.")
    last_run: int | None
    last_rank: int | None = Field(description="The rank that the others waited for. Null if that is unknown.")
    last_device_id: int | None
    last_captured: bool | None = Field(description="Whether that rank is in the upload. Null if it is unknown.")
    last_task: int | None
    longest_task: int | None = Field(description="The task that waited longest. A summary has no tasks.")
    longest_slice: int
    ranks: list[Call] = Field(description="Its call on each captured device, in order of rank.")


class Collectives(Page[Collective]):
    unmatched: int = Field(description="Calls that cannot be matched with one on another device.")


class AbsentMember(BaseModel):
    position: int = Field(description="Its position in the group.")
    rank: int | None
    remaining_ns: int | None = Field(description="From its arrival to the end. Null if nobody had to wait for it.")


class CollectiveDetails(Collective):
    absent: list[AbsentMember] = Field(description="The members without a call here whose arrival the pieces show.")


@listing("/collectives", Collectives, tag="communication")
def list_collectives(profile: Profile, query: CollectiveFilter) -> Selection:
    """Collectives matched across ranks, with the rank that each waited for, the longest wait first."""
    analysis = analysis_of(profile)
    table, members = analysis.collectives, analysis.matches.collectives
    says_nothing = analysis.matches.is_ambiguous & equals(analysis.calls["evidence"], TIMES)
    conditions = [*query.conditions(table, skip=["with_ranks"]), members.sums(says_nothing) == 0]
    return Selection(
        table,
        conditions,
        "-wait_ns",
        expand=lambda row: row | {"ranks": _calls(profile, analysis, row["id"]) if query.with_ranks else []},
        page_fields={"unmatched": int(np.count_nonzero(members.sizes == 1))},
    )


@question("/collectives/{collective}", CollectiveDetails, tag="communication")
def get_collective(profile: Profile, collective: int) -> Row:
    """One collective across its ranks, with the arrivals of those that are not in the upload."""
    analysis = analysis_of(profile)
    row = Selection(analysis.collectives).item(collective, "collective")
    absent = rows_of(analysis.arrivals.absent, analysis.arrivals.absent.collective == collective)
    ranks = within(analysis.layout.of_parties("rank")[absent.party])
    table = pa.table({"position": absent.position, "rank": ranks, "remaining_ns": within(absent.remaining)})
    return row | {"ranks": _calls(profile, analysis, collective), "absent": table.sort_by("position").to_pylist()}


@listing("/collective-calls", Page[Call], tag="communication")
def list_collective_calls(profile: Profile, query: CallFilter) -> Selection:
    """Each collective on each device, with its bytes, transfer time and true wait."""
    calls = analysis_of(profile).calls
    return Selection(calls, query.conditions(calls))


def _calls(profile: Profile, analysis: Analysis, collective: int) -> list[Row]:
    members = analysis.matches.collectives
    order, stops = profile.remember(
        "calls by collective",
        lambda: (sort_order(members.of_row, numbers(analysis.calls["rank"])), np.cumsum(members.sizes)),
    )
    return records(analysis.calls, order[stops[collective] - members.sizes[collective] : stops[collective]])
