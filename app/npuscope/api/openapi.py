"""The OpenAPI document: FastAPI's, with our problem documents, the token and an example of every reply."""

from importlib.resources import files
from typing import Any

import orjson
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from npuscope.api.problems import MEDIA_TYPE, Problem

EXAMPLES = files("npuscope.api") / "examples.json"
SECTIONS = [
    *("profiles", "tasks", "timeline", "analysis", "communication"),
    *("memory", "graphs", "checks", "sql", "tools", "downloads"),
]
PROBLEM_EXAMPLE = Problem(
    type="about:blank",
    title="Not Found",
    status=404,
    detail="There is no profile 'x'. GET /api/v1/profiles lists them.",
)


def openapi_document(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    document["tags"] = [{"name": name} for name in SECTIONS]
    components = document["components"]
    for name in ("HTTPValidationError", "ValidationError"):
        del components["schemas"][name]
    components["schemas"]["Problem"] = Problem.model_json_schema()
    content = {"schema": {"$ref": "#/components/schemas/Problem"}, "example": PROBLEM_EXAMPLE.model_dump()}
    components["responses"] = {"Problem": {"description": "A problem document.", "content": {MEDIA_TYPE: content}}}
    components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer", "description": "Off loopback."}}
    document["security"] = [{}, {"token": []}]

    examples = orjson.loads(EXAMPLES.read_bytes())
    for operation in (operation for path in document["paths"].values() for operation in path.values()):
        replies = operation["responses"]
        replies.pop("422", None)
        for status, reply in replies.items():
            for body in reply.get("content", {}).values():
                if (example := examples.get(f"{operation['operationId']} {status}")) is not None:
                    body["example"] = example
        replies["default"] = {"$ref": "#/components/responses/Problem"}
    return document
