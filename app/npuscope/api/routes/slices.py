"""Finding and inspecting slices."""

from typing import Annotated, Any

from fastapi import Query

from npuscope.api.dependencies import OpenProfile, profile_router
from npuscope.api.schemas.analysis import Range
from npuscope.api.schemas.slices import Matches, SliceDetails
from npuscope.services import details, ranges, search

router = profile_router("timeline")


@router.get("/search", response_model=Matches)
def search_slices(profile: OpenProfile, query: Annotated[search.SearchQuery, Query()]) -> Any:
    """Host and device slices whose name contains `q`, in time order."""
    return search.search(profile, query)


@router.get("/slices/{slice}", response_model=SliceDetails)
def get_slice(profile: OpenProfile, slice: int) -> Any:
    """One slice, with its arguments, the slices around it and its arrows."""
    return details.slice_details(profile, slice)


@router.get("/range", response_model=Range)
def get_range(profile: OpenProfile, query: Annotated[ranges.RangeQuery, Query()]) -> Any:
    """Statistics by name of the slices in a window of some tracks, the largest total first."""
    return ranges.range_statistics(profile, query)
