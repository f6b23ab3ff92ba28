"""Finds slices by a part of their name."""

import numpy as np
import pyarrow.compute as pc
from pydantic import Field

from npuscope.columns.arrays import Ints, contiguous, numbers
from npuscope.columns.sorting import ranked
from npuscope.schema.json_values import Row
from npuscope.services.declarations import question
from npuscope.services.paging import Integer, Page, PageQuery, Text
from npuscope.services.slices import Slice, TrackFilter, slice_records
from npuscope.storage.profile import Profile

_BLOCK = 1 << 16
"""numpy copies the codes to 64 bits before it looks them up. A copy of this size stays in the processor's cache."""


class SearchQuery(TrackFilter, PageQuery):
    q: Text = Field(description="Part of the name, in any letter case.")
    from_ns: Integer | None = Field(
        None,
        description="Without a cursor, the page begins at the first match that starts at or after this time; "
        "with `sort=-start_ns`, at the last that starts at or before it.",
    )


class Matches(Page[Slice]):
    first: int = Field(description="The position of the first item among all matches. Any position is a `cursor`.")


@question("/search", Matches, tag="timeline")
def search_slices(profile: Profile, query: SearchQuery) -> Row:
    """Host and device slices whose name contains `q`, in time order."""
    field = query.sort_field(["start_ns"] if query.from_ns is not None else ["start_ns", "duration_ns"]) or "start_ns"
    rows, sign = _matches(profile, query), -1 if (query.sort or "").startswith("-") else 1
    keys = profile.numbers("slices", field).take(rows)
    keys *= sign
    if query.from_ns is not None and query.cursor is None:
        query = query.model_copy(update={"cursor": str(np.count_nonzero(keys < sign * query.from_ns))})
    shown = rows[ranked(keys, query.first, query.first + query.limit)]
    return query.reply(slice_records(profile, shown), len(rows)) | {"first": query.first}


def _matches(profile: Profile, query: SearchQuery) -> Ints:
    names, codes = contiguous(profile.tables["slices"]["name"]), profile.numbers("slices", "name")
    passes = numbers(pc.match_substring(names.dictionary, query.q, ignore_case=True), False)
    ranges = [(track.bounds[0], track.bounds[-1]) for track in query.tracks(profile, "slices")]
    found = [np.empty(0, np.int64)]
    for first, stop in (ranges if query.track else [(0, len(codes))]) if passes.any() else ():
        for block in range(first, stop, _BLOCK):
            found.append(block + passes.take(codes[block : min(block + _BLOCK, stop)]).nonzero()[0])
    return np.concatenate(found)
