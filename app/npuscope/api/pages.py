"""Serves the web page and the API reference. Neither is part of the API."""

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


def mount_pages(app: FastAPI) -> None:
    files = _RevalidatedFiles(directory=WEB)
    app.mount("/static/swagger", _RevalidatedFiles(packages=[("fastapi_offline", "static")]), name="static")
    app.mount("/static", files, name="static")

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page(request: Request) -> Response:
        return await files.get_response("index.html", request.scope)

    @app.api_route("/docs", methods=["GET", "HEAD"], include_in_schema=False)
    async def reference(request: Request) -> Response:
        return await files.get_response("docs.html", request.scope)
