"""One example GET request for each route. The routes come from the OpenAPI document, so none is missed."""

from collections.abc import Iterator
from typing import Any

import httpx

API = "/api/v1"
_CHOICES = {"get_what_if": {"cause": "compute"}}
"""For routes that need one of several optional parameters."""


def tour(client: httpx.Client, profile_id: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each operation's id, path and required query. Routes that the profile has no data for are left out."""
    values = _values(client, profile_id)
    for template, operations in client.get("/openapi.json").json()["paths"].items():
        if operation := operations.get("get"):
            needed = [parameter for parameter in operation.get("parameters", []) if parameter["required"]]
            if all(values[parameter["name"]] is not None for parameter in needed):
                query = {item["name"]: values[item["name"]] for item in needed if item["in"] == "query"}
                yield (
                    operation["operationId"],
                    template.format(**values),
                    query | _CHOICES.get(operation["operationId"], {}),
                )


def _values(client: httpx.Client, profile_id: str) -> dict[str, Any]:
    def first(path: str, **params: Any) -> dict[str, Any]:
        items = client.get(f"{API}/profiles/{profile_id}{path}", params=params | {"limit": 1}).json()["items"]
        return dict(items[0]) if items else {}

    task, pool, graph = first("/tasks", kind="compute", sort="-duration_ns"), first("/memory"), first("/graphs")
    return {
        "profile_id": profile_id,
        "format": "csv",
        "key": "example",
        "task": task.get("id"),
        "slice": task.get("slice"),
        "q": task.get("name", "a")[-6:],
        "factor": 0.5 if task else None,
        "pool": pool.get("id"),
        "lifetime": 0 if pool.get("lifetime_count") else None,
        "graph": graph.get("id"),
        "node": min(1, graph["node_count"] - 1) if graph else None,
        "finding": first("/findings").get("id"),
        **dict.fromkeys(("base", "candidate"), profile_id if task else None),
    }
