"""The import report."""

from typing import Any

from app.api.dependencies import OpenProfile, profile_router
from app.api.schemas.profiles import Report
from app.services.import_report import import_report

router = profile_router("profiles")


@router.get("/report", response_model=Report)
def get_report(profile: OpenProfile) -> Any:
    """Which files were used and why others were not, what was lost, and why a view is empty."""
    return import_report(profile)
