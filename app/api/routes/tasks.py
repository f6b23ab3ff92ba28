"""Device tasks."""

from typing import Annotated, Any

from fastapi import Query

from app.api.dependencies import OpenProfile, profile_router
from app.api.schemas.common import Page
from app.api.schemas.tasks import Task
from app.services import tasks

router = profile_router("tasks")


@router.get("/tasks", response_model=Page[Task])
def list_tasks(profile: OpenProfile, query: Annotated[tasks.TaskQuery, Query()]) -> Any:
    """Device tasks by start time, without wrapper runs."""
    return tasks.list_tasks(profile, query)
