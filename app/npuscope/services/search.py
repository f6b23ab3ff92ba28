"""Finds slices by a part of their name."""

from collections.abc import Iterable

import numpy as np
import pyarrow.compute as pc
from pydantic import Field

from npuscope.columns.arrays import Ints, Mask, contiguous, numbers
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
    width: int | None = Field(None, ge=1, le=20_000, description="Asks for `counts`, in this many parts.")


class Matches(Page[Slice]):
    first: int = Field(description="The position of the first item among all matches. Any position is a `cursor`.")
    counts: list[int] | None = Field(description="How many matches start in each equal part of the whole profile.")


@question("/search", Matches, tag="timeline")
def search_slices(profile: Profile, query: SearchQuery) -> Row:
    """Host and device slices whose name contains `q`, in time order."""
    field = query.sort_field(["start_ns"] if query.from_ns is not None else ["start_ns", "duration_ns"]) or "start_ns"
    rows, sign = _matches(profile, query), -1 if (query.sort or "").startswith("-") else 1
    keys = profile.numbers("slices", field).take(rows)
    keys *= sign
    if query.from_ns is not None and query.cursor is None:
        query = query.model_copy(update={"cursor": str(np.count_nonzero(keys < sign * query.from_ns))})
    counts = _spread(profile, rows, query.width) if query.width else None
    shown = rows[ranked(keys, query.first, query.first + query.limit)]
    return query.reply(slice_records(profile, shown), len(rows)) | {"first": query.first, "counts": counts}


def longest_matches(profile: Profile, q: str, firsts: Ints, stops: Ints) -> tuple[Ints, Ints, Ints]:
    """Of ascending ranges of slices: the positions of those with a match, the longest match of each, and how many."""
    passes = profile.remember(("names containing", q), lambda: _names_containing(profile, q))
    # Most ranges begin where the one before stops, so they are scanned as a few long ones.
    joined = zip(np.setdiff1d(firsts, stops).tolist(), np.setdiff1d(stops, firsts).tolist(), strict=True)
    rows = _rows_named(profile, passes, joined)
    begins = rows.searchsorted(firsts)
    counts = rows.searchsorted(stops) - begins
    filled = np.flatnonzero(counts)
    begins, counts, durations = begins[filled], counts[filled], profile.numbers("slices", "duration_ns")[rows]
    longest = np.flatnonzero(durations == np.repeat(np.maximum.reduceat(durations, begins), counts))
    return filled, rows[longest[longest.searchsorted(begins)]], counts


def _spread(profile: Profile, rows: Ints, width: int) -> list[int]:
    whole = (0, (profile.manifest.duration_ns or 0) + 1)
    counts: list[int] = np.histogram(profile.numbers("slices", "start_ns")[rows], width, whole)[0].tolist()
    return counts


def _matches(profile: Profile, query: SearchQuery) -> Ints:
    ranges = [(track.bounds[0], track.bounds[-1]) for track in query.tracks(profile, "slices")]
    everything = [(0, len(profile.tables["slices"]))]
    return _rows_named(profile, _names_containing(profile, query.q), ranges if query.track else everything)


def _names_containing(profile: Profile, q: str) -> Mask:
    names = contiguous(profile.tables["slices"]["name"]).dictionary
    return numbers(pc.match_substring(names, q, ignore_case=True), False)


def _rows_named(profile: Profile, passes: Mask, ranges: Iterable[tuple[int, int]]) -> Ints:
    codes, found = profile.numbers("slices", "name"), [np.empty(0, np.int64)]
    for first, stop in ranges if passes.any() else ():
        for block in range(first, stop, _BLOCK):
            found.append(block + passes.take(codes[block : min(block + _BLOCK, stop)]).nonzero()[0])
    return np.concatenate(found)
