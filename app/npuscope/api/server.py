"""Puts the application together."""

import functools
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.middleware.cors import CORSMiddleware

from npuscope.api.access import AccessControl, AccessRules
from npuscope.api.body_limit import BodyLimit
from npuscope.api.dependencies import refuse_repeats
from npuscope.api.observation import Metrics, Observation
from npuscope.api.openapi import openapi_document
from npuscope.api.pages import mount_pages
from npuscope.api.problems import map_errors
from npuscope.api.routes import access, compare, operations, profiles, sql, tools, uploads
from npuscope.api.routes.questions import question_router
from npuscope.api.turns import Turns
from npuscope.storage.library import Library
from npuscope.storage.unfinished import UnfinishedUploads

DESCRIPTION = (
    "Upload what an Ascend profiler or compiler wrote, and read its tasks, memory lifetimes and memory plan checks. "
    "Times are nanoseconds from the profile's `origin_ns`, sizes are bytes, and unknown is null. "
    "The examples come from the synthetic demo."
)


def create_app(library: Library, rules: AccessRules) -> FastAPI:
    app = FastAPI(
        title="npuscope",
        version=version("npuscope"),
        description=DESCRIPTION,
        docs_url=None,  # FastAPI's own pages load from the internet
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.library, app.state.metrics, app.state.stopping = library, Metrics(library), lambda: False
    app.state.uploads, app.state.rules = UnfinishedUploads(library), rules
    for router in (profiles.router, uploads.router, question_router(), sql.router, compare.router, tools.router):
        app.include_router(router, prefix="/api/v1", dependencies=[Depends(refuse_repeats)])
    app.include_router(access.router, prefix="/api/v1")
    app.include_router(operations.router)
    mount_pages(app)
    app.openapi = functools.cache(lambda: openapi_document(app))  # type: ignore[method-assign]
    map_errors(app)

    app.add_middleware(Turns)
    app.add_middleware(BodyLimit)
    app.add_middleware(AccessControl, rules=rules)
    if rules.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=rules.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["Location", "Content-Disposition", "X-Request-Id"],
        )
    app.add_middleware(Observation)
    return app
