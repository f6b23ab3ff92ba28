"""One example GET request for each route. The routes come from the OpenAPI document, so none is missed."""

from collections.abc import Iterator
from typing import Any

import httpx

API = "/api/v1"
_CHOICES = {"get_what_if": {"cause": "compute"}}
"""For routes that need one of several optional parameters."""
OF_SNAPSHOTS = ("list_segments", "download_segments", "list_failures", "download_failures")


def tour(client: httpx.Client, profile_id: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each operation's id, path and required query. Routes that the profile has no data for are left out."""
    values = _values(client, profile_id)
    for template, operations in client.get("/openapi.json").json()["paths"].items():
        if operation := operations.get("get"):
            own = values | {"pool": values["snapshot"]} if operation["operationId"] in OF_SNAPSHOTS else values
            needed = [parameter for parameter in operation.get("parameters", []) if parameter["required"]]
            if all(own[parameter["name"]] is not None for parameter in needed):
                query = {item["name"]: values[item["name"]] for item in needed if item["in"] == "query"}
                yield (
                    operation["operationId"],
                    template.format(**own),
                    query | _CHOICES.get(operation["operationId"], {}),
                )


def _values(client: httpx.Client, profile_id: str) -> dict[str, Any]:
    def first(path: str, **params: Any) -> dict[str, Any]:
        items = client.get(f"{API}/profiles/{profile_id}{path}", params=params | {"limit": 1}).json()["items"]
        return dict(items[0]) if items else {}

    task, pool, graph = first("/tasks", kind="compute", sort="-duration_ns"), first("/memory"), first("/graphs")
    by_axis = first("/memory", sort="axis")
    return {
        "profile_id": profile_id,
        "format": "csv",
        "key": "example",
        "task": task.get("id"),
        "slice": task.get("slice"),
        "q": task.get("name", "a")[-6:],
        "factor": 0.5 if task else None,
        "pool": pool.get("id"),
        "snapshot": by_axis["id"] if by_axis.get("axis") == "event" else None,
        "lifetime": 0 if pool.get("lifetime_count") else None,
        "graph": graph.get("id"),
        "node": min(1, graph["node_count"] - 1) if graph else None,
        "collective": first("/collectives").get("id"),
        "finding": first("/findings").get("id"),
        **dict.fromkeys(("base", "candidate"), profile_id if task else None),
    }
