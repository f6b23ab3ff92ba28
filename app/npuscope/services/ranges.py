"""Statistics of the slices in a window."""

import numpy as np
import pyarrow as pa
from pydantic import Field

from npuscope.columns.arrays import Ints, contiguous, numbers
from npuscope.columns.groups import rounded_means
from npuscope.schema.json_values import LARGEST_JSON_INTEGER
from npuscope.services.declarations import listing
from npuscope.services.operators import Durations
from npuscope.services.paging import Page, Selection
from npuscope.services.slices import WindowFilter, layers
from npuscope.storage.profile import Profile


class RangeRow(Durations):
    """The slices of one name. Each counts only for its time inside the window."""

    id: int
    name: str
    self_ns: int = Field(description="The time in which they are the innermost open slice of their track.")
    longest_slice: int
    longest_uncut_ns: int = Field(description="The whole duration of `longest_slice`, of which `max_ns` is inside.")
    cut_count: int = Field(description="How many of them reach beyond the window.")


class Range(Page[RangeRow]):
    start_ns: int
    end_ns: int
    slice_count: int
    cut_count: int = Field(description="How many slices reach beyond the window.")
    busy_ns: int | None = Field(
        description="The time in which a slice is open, summed over the tracks. Null only if it is too large for JSON."
    )


@listing("/range", Range, tag="timeline")
def get_range(profile: Profile, query: WindowFilter) -> Selection:
    """Statistics by name of the slices in a window of some tracks, the largest total first."""
    start, end = query.window(profile)
    names = profile.remember(("range", tuple(query.track), start, end), lambda: _by_name(profile, query))
    window = {"start_ns": start, "end_ns": end, "slice_count": int(numbers(names["count"]).sum())}
    busy = numbers(names["self_ns"]).sum(dtype=np.float64)
    totals = {
        "cut_count": int(numbers(names["cut_count"]).sum()),
        "busy_ns": int(busy) if busy <= LARGEST_JSON_INTEGER else None,
    }
    return Selection(names, default_sort="-total_ns", page_fields=window | totals)


def _by_name(profile: Profile, wanted: WindowFilter) -> pa.Table:
    columns = ("start_ns", "duration_ns", "name", "parent", "uncrossed_ns")
    starts, durations, codes, parents, uncrossed = (profile.numbers("slices", name) for name in columns)
    names, (start, end) = contiguous(profile.tables["slices"]["name"]).dictionary, wanted.window(profile)
    counts, totals, self_times, longest, longest_slices, cuts = np.zeros((6, len(names)), np.int64)
    shortest = np.full(len(names), end - start)
    for layer in layers(profile, wanted):
        own: Ints = codes[layer.rows].astype(np.int64)
        inside = np.minimum(starts[layer.rows] + durations[layer.rows], end) - np.maximum(starts[layer.rows], start)
        np.add.at(counts, own, 1)
        np.add.at(cuts, own[inside < durations[layer.rows]], 1)
        np.add.at(totals, own, inside)
        np.minimum.at(shortest, own, inside)
        np.maximum.at(longest, own, inside)
        leaders = np.flatnonzero(inside == longest[own])
        longest_slices[own[leaders]] = layer.rows.start + leaders
        # With each slice cut short where another crosses its end, all of them nest.
        if (uncrossed[layer.rows] != durations[layer.rows]).any():
            ends = np.minimum(starts[layer.rows] + uncrossed[layer.rows], end)
            inside = np.maximum(ends - np.maximum(starts[layer.rows], start), 0)
        np.add.at(self_times, own, inside)
        if (has_parent := parents[layer.rows] >= 0).any():
            np.subtract.at(self_times, codes[parents[layer.rows][has_parent]], inside[has_parent])
    found = {"name": names, "count": counts, "total_ns": totals, "self_ns": self_times}
    found |= {"mean_ns": rounded_means(totals, np.maximum(counts, 1)), "min_ns": shortest, "max_ns": longest}
    uncut = durations[longest_slices] if len(durations) else longest
    found |= {"longest_slice": longest_slices, "longest_uncut_ns": uncut, "cut_count": cuts}
    return pa.table(found).filter(counts > 0)
