"""Where the time went."""

from typing import Annotated, Any

from fastapi import Query

from npuscope.api.dependencies import OpenProfile, profile_router
from npuscope.api.schemas.analysis import Collectives, Gap, Operator, Step
from npuscope.api.schemas.common import Page
from npuscope.services import collectives, gaps, operators, steps

router = profile_router("analysis")


@router.get("/operators", response_model=Page[Operator])
def list_operators(profile: OpenProfile, query: Annotated[operators.OperatorQuery, Query()]) -> Any:
    """Kernel time by operator type and core, by name or by shape, the largest total first."""
    return operators.list_operators(profile, query)


@router.get("/steps", response_model=Page[Step])
def list_steps(profile: OpenProfile, query: Annotated[steps.StepQuery, Query()]) -> Any:
    """Computing, communication and free time per step and device. A device without marked steps has one row."""
    return steps.list_steps(profile, query)


@router.get("/collectives", response_model=Collectives)
def list_collectives(profile: OpenProfile, query: Annotated[collectives.CollectiveQuery, Query()]) -> Any:
    """Collectives matched across ranks, with the rank that each waited for, the longest wait first."""
    return collectives.list_collectives(profile, query)


@router.get("/gaps", response_model=Page[Gap])
def list_gaps(profile: OpenProfile, query: Annotated[gaps.GapQuery, Query()]) -> Any:
    """Idle gaps of the devices, the longest first, each with the task that ended it and that task's launch."""
    return gaps.list_gaps(profile, query)
