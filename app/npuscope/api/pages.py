"""Serves the web page and the API reference. Neither is part of the API."""

import functools
import threading
from importlib import import_module
from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

WEB = Path(__file__).parent.parent / "web"


class _RevalidatedFiles(StaticFiles):
    """File names have no version in them, so a browser must revalidate its cached copy."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


@functools.cache
def _load_loops_meanwhile() -> None:
    """The Overview needs these compiled loops. They take 110 MB, so a server does not load them at its start."""
    threading.Thread(target=import_module, args=["npuscope.step_time.loops"], name="load loops", daemon=True).start()


def mount_pages(app: FastAPI) -> None:
    files = _RevalidatedFiles(directory=WEB)
    app.mount("/static/swagger", _RevalidatedFiles(packages=[("fastapi_offline", "static")]), name="static")
    app.mount("/static", files, name="static")

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page(request: Request) -> Response:
        _load_loops_meanwhile()
        return await files.get_response("index.html", request.scope)

    @app.api_route("/docs", methods=["GET", "HEAD"], include_in_schema=False)
    async def reference(request: Request) -> Response:
        return await files.get_response("docs.html", request.scope)
