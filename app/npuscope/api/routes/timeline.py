"""Lanes and windows."""

from typing import Annotated, Any

from fastapi import Query

from npuscope.api.dependencies import CurrentLibrary, OpenProfile, profile_router
from npuscope.api.replies import ColumnsResponse
from npuscope.api.schemas.common import Page
from npuscope.api.schemas.timeline import Timeline, Track
from npuscope.services import timeline

router = profile_router("timeline")


@router.get("/tracks", response_model=Page[Track])
def list_tracks(profile: OpenProfile, query: Annotated[timeline.TrackQuery, Query()]) -> Any:
    """Host, device and counter lanes, in display order."""
    return timeline.list_tracks(profile, query)


@router.get("/timeline", response_model=Timeline)
def get_timeline(
    library: CurrentLibrary, profile: OpenProfile, query: Annotated[timeline.TimelineQuery, Query()]
) -> ColumnsResponse:
    """Tracks in a window, as columns whose length follows `width` and not the number of events."""
    return ColumnsResponse(timeline.window(profile, query, library.limits))
