"""Device tasks."""

from typing import Annotated, Any

from fastapi import Query

from npuscope.api.dependencies import OpenProfile, profile_router
from npuscope.api.schemas.common import Page
from npuscope.api.schemas.tasks import Task, TaskDetails
from npuscope.services import tasks
from npuscope.services.details import task_details

router = profile_router("tasks")


@router.get("/tasks", response_model=Page[Task])
def list_tasks(profile: OpenProfile, query: Annotated[tasks.TaskQuery, Query()]) -> Any:
    """Device tasks by start time, without wrapper runs."""
    return tasks.list_tasks(profile, query)


@router.get("/tasks/{task}", response_model=TaskDetails)
def get_task(profile: OpenProfile, task: int) -> Any:
    """One task, with its PMU metrics and the host calls that launched it, back to the framework's call stack."""
    return task_details(profile, task)
