"""The routers under /api/v1, in the order of the reference."""

from npuscope.api.routes import (
    analysis,
    checks,
    compare,
    downloads,
    graphs,
    memory,
    plan,
    profiles,
    report,
    slices,
    tasks,
    timeline,
    tools,
)

ROUTERS = [
    profiles.router,
    report.router,
    tasks.router,
    timeline.router,
    slices.router,
    analysis.router,
    compare.router,
    memory.router,
    plan.router,
    graphs.router,
    tools.router,
    checks.router,
    downloads.router,
]
