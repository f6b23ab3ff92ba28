"""How far each rank's clock is from the others'."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import null_where, within
from npuscope.columns.sorting import sort_order
from npuscope.services.alignment import shifts_of
from npuscope.services.communication.analysis import analysis_of
from npuscope.services.declarations import listing
from npuscope.services.paging import Filter, Integer, Page, Selection
from npuscope.storage.profile import Profile

APART_NS = 1_000_000


class ClockFilter(Filter):
    run: Integer | None = None
    rank: Integer | None = None


class Clock(BaseModel):
    id: int
    run: int
    rank: int | None
    device_id: int | None
    offset_ns: int | None = Field(
        description="How far its clock is ahead of the reference's. Subtract it to align the two. Null if it shares no "
        "collective with another device."
    )
    shift_ns: int = Field(description="What `aligned=true` subtracts from its times.")
    reference_run: int = Field(description="The run of the lowest rank that collectives connect it to.")
    reference_rank: int | None
    collective_count: int = Field(description="How many collectives the estimate rests on. 0 for the reference.")
    deviation_ns: int = Field(description="The farthest that the end of one of them is from the estimate.")


class Clocks(Page[Clock]):
    apart: bool = Field(description="Some clocks differ by more than a millisecond, so the page aligns them.")
    aligned_duration_ns: int = Field(description="The profile's duration on one clock.")


@listing("/clocks", Clocks, tag="communication", limit=10_000)
def list_clocks(profile: Profile, query: ClockFilter) -> Selection:
    """Each device's clock offset, from the collectives that it ends together with others."""
    analysis = analysis_of(profile)
    layout, offsets, shifts = analysis.layout, analysis.matches.offsets, shifts_of(profile)
    own = {name: layout.of_parties(name)[: layout.captured_count] for name in ("run", "rank", "device_id")}
    table = pa.table(
        {
            **{name: within(values) for name, values in own.items()},
            "offset_ns": null_where(offsets.offset.copy(), np.bincount(offsets.reference)[offsets.reference] == 1),
            **{f"reference_{name}": within(own[name][offsets.reference]) for name in ("run", "rank")},
            "shift_ns": shifts.of_party.copy(),
            "collective_count": offsets.matched.copy(),
            "deviation_ns": offsets.deviation.copy(),
        }
    ).take(sort_order(own["rank"], own["run"]))
    apart = bool(len(table) and np.ptp(offsets.offset) > APART_NS)
    return Selection(
        table, query.conditions(table), page_fields={"apart": apart, "aligned_duration_ns": shifts.duration_ns}
    )
