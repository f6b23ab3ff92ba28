"""Memory plan checks."""

from typing import Annotated, Any

from fastapi import Query

from npuscope.api.dependencies import OpenProfile, profile_router
from npuscope.api.schemas.checks import Check, Finding
from npuscope.api.schemas.common import Page
from npuscope.services import findings

router = profile_router("checks")


@router.get("/checks", response_model=Page[Check])
def list_checks(profile: OpenProfile, query: Annotated[findings.CheckQuery, Query()]) -> Any:
    """For each graph and code: whether the check passed, failed, had nothing to look at, or could not run."""
    return findings.list_checks(profile, query)


@router.get("/findings", response_model=Page[Finding])
def list_findings(profile: OpenProfile, query: Annotated[findings.FindingQuery, Query()]) -> Any:
    """The faults that the checks found. An empty list proves a plan sound only where `/checks` says they ran."""
    return findings.list_findings(profile, query)


@router.get("/findings/{finding}", response_model=Finding)
def get_finding(profile: OpenProfile, finding: int) -> Any:
    return findings.get_finding(profile, finding)
