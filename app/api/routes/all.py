"""The routers under /api/v1, in the order of the reference."""

from app.api.routes import checks, graphs, memory, profiles, report, tasks, timeline, tools

ROUTERS = [
    profiles.router,
    report.router,
    tasks.router,
    timeline.router,
    memory.router,
    graphs.router,
    tools.router,
    checks.router,
]
