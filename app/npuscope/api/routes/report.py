"""The import report."""

from typing import Any

from npuscope.api.dependencies import OpenProfile, profile_router
from npuscope.api.schemas.profiles import Report
from npuscope.services.report import import_report

router = profile_router("profiles")


@router.get("/report", response_model=Report)
def get_report(profile: OpenProfile) -> Any:
    """Which files were used and why others were not, what was lost, and why a view is empty."""
    return import_report(profile)
