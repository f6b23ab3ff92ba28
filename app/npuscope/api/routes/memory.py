"""Memory pools."""

from typing import Annotated, Any

from fastapi import Query

from npuscope.api.dependencies import OpenProfile, profile_router
from npuscope.api.replies import ColumnsResponse
from npuscope.api.schemas.common import Page
from npuscope.api.schemas.memory import Curve, Lifetime, Peak, Pool
from npuscope.services import memory
from npuscope.services.paging import PageQuery
from npuscope.services.peak import PeakQuery, peak

router = profile_router("memory")


@router.get("/memory", response_model=Page[Pool])
def list_pools(profile: OpenProfile, query: Annotated[PageQuery, Query()]) -> Any:
    """One pool for each static plan, compiled arena and run-time allocator."""
    return memory.list_pools(profile, query)


@router.get("/memory/{pool}", response_model=Pool)
def get_pool(profile: OpenProfile, pool: int) -> Any:
    return memory.describe_pool(profile, memory.find_pool(profile, pool))


@router.get("/memory/{pool}/lifetimes", response_model=Page[Lifetime])
def list_lifetimes(profile: OpenProfile, pool: int, query: Annotated[memory.LifetimeQuery, Query()]) -> Any:
    """The pool's buffers, each with the range in which it is live."""
    return memory.list_lifetimes(profile, memory.find_pool(profile, pool), query)


@router.get("/memory/{pool}/curve", response_model=Curve)
def get_curve(profile: OpenProfile, pool: int, query: Annotated[memory.CurveQuery, Query()]) -> ColumnsResponse:
    """Bytes allocated, reserved and active. The peak is kept at any zoom."""
    return ColumnsResponse(memory.curve(profile, memory.find_pool(profile, pool), query))


@router.get("/memory/{pool}/peak", response_model=Peak)
def get_peak(profile: OpenProfile, pool: int, query: Annotated[PeakQuery, Query()]) -> Any:
    """What is live at the peak, or at `at`."""
    return peak(profile, memory.find_pool(profile, pool), query)
