"""A memory pool as boxes."""

from typing import Annotated, Any

from fastapi import Query

from npuscope.api.dependencies import OpenProfile, profile_router
from npuscope.api.replies import ColumnsResponse
from npuscope.api.schemas.plan import PlacedLifetime, Plan
from npuscope.services.memory import find_pool
from npuscope.services.plan import PlanQuery, placed_lifetime, plan_window

router = profile_router("memory")


@router.get("/memory/{pool}/plan", response_model=Plan)
def get_plan(profile: OpenProfile, pool: int, query: Annotated[PlanQuery, Query()]) -> ColumnsResponse:
    """The lifetimes in a window as boxes, nodes or time across and address up. The reply's size follows `limit`."""
    return ColumnsResponse(plan_window(profile, find_pool(profile, pool), query))


@router.get("/memory/{pool}/lifetimes/{lifetime}", response_model=PlacedLifetime)
def get_lifetime(profile: OpenProfile, pool: int, lifetime: int) -> Any:
    """One buffer, with its box in `/plan`."""
    return placed_lifetime(profile, find_pool(profile, pool), lifetime)
