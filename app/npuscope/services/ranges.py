"""Statistics of the slices in a window."""

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, contiguous, numbers
from npuscope.columns.groups import rounded_means
from npuscope.schema.json_values import Row
from npuscope.services.paging import PageQuery, Selection
from npuscope.services.slices import WindowFilter, layers, parents_in
from npuscope.storage.profile import Profile


class RangeQuery(WindowFilter, PageQuery):
    pass


def range_statistics(profile: Profile, query: RangeQuery) -> Row:
    selection, (start, end) = select_range(profile, query), query.window(profile)
    count = int(numbers(selection.table["count"]).sum())
    return selection.page(query) | {"start_ns": start, "end_ns": end, "slice_count": count}


def select_range(profile: Profile, wanted: WindowFilter) -> Selection:
    key = ("range", tuple(wanted.track), wanted.window(profile))
    return Selection(profile.remember(key, lambda: _by_name(profile, wanted)), default_sort="-total_ns")


def _by_name(profile: Profile, wanted: WindowFilter) -> pa.Table:
    starts, durations, codes = (profile.numbers("slices", name) for name in ("start_ns", "duration_ns", "name"))
    names, (start, end) = contiguous(profile.tables["slices"]["name"]).dictionary, wanted.window(profile)
    counts, totals, nested, longest, longest_slices = np.zeros((5, len(names)), np.int64)
    shortest = np.full(len(names), end - start)
    for layer in layers(profile, wanted):
        own: Ints = codes[layer.rows].astype(np.int64)
        inside = np.minimum(starts[layer.rows] + durations[layer.rows], end) - np.maximum(starts[layer.rows], start)
        np.add.at(counts, own, 1)
        np.add.at(totals, own, inside)
        np.minimum.at(shortest, own, inside)
        np.maximum.at(longest, own, inside)
        leaders = np.flatnonzero(inside == longest[own])
        longest_slices[own[leaders]] = layer.rows.start + leaders
        if layer.depth:
            parents = parents_in(profile, layer)
            np.add.at(nested, codes[layer.above][parents[parents >= 0]], inside[parents >= 0])
    columns = {"name": names, "count": counts, "total_ns": totals, "self_ns": totals - nested}
    columns |= {"mean_ns": rounded_means(totals, np.maximum(counts, 1)), "min_ns": shortest, "max_ns": longest}
    return pa.table(columns | {"longest_slice": longest_slices}).filter(counts > 0)
