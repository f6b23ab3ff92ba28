"""The routers under /api/v1, in the order of the reference."""

from app.api.routes import memory, profiles, report, tasks, timeline

ROUTERS = [
    profiles.router,
    report.router,
    tasks.router,
    timeline.router,
    memory.router,
]
