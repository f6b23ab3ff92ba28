"""Gives each request an id, a log line and a place in the metrics, and turns an unexpected error into a plain 500."""

import logging
import re
import secrets
import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from npuscope.api.problems import problem
from npuscope.runtime.logs import request_id
from npuscope.storage.library import Library

log = logging.getLogger("npuscope.access")

USABLE_ID = re.compile(r"[\w.-]{1,64}", re.ASCII)
METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class Metrics(Collector):
    def __init__(self, library: Library) -> None:
        self._library = library
        self.registry = CollectorRegistry()
        self.requests = Histogram(
            "npuscope_request_seconds", "Time to answer.", ["method", "route", "status"], registry=self.registry
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        profiles = GaugeMetricFamily("npuscope_profiles", "Profiles by status.", labels=["status"])
        for status in ("queued", "running", "ready", "failed"):
            profiles.add_metric([status], self._library.catalogue.count(status))
        yield profiles


class Observation:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        given = Headers(scope=scope).get("x-request-id", "")
        request_id.set(identifier := given if USABLE_ID.fullmatch(given) else secrets.token_hex(8))
        began, status = time.perf_counter(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(SECURITY_HEADERS | {"X-Request-Id": identifier})
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except Exception as error:
            if status and isinstance(error, FileNotFoundError):
                log.warning("a download was broken off, as its profile was deleted")
                return
            if status:
                raise
            log.exception("a request failed")
            detail = f"The server failed to answer. Its log has the cause, under the request id {identifier}."
            await problem(500, detail)(scope, receive, send_with_headers)
        finally:
            seconds = time.perf_counter() - began
            method = scope["method"] if scope["method"] in METHODS else "other"
            route = getattr(scope.get("route"), "name", "none")
            scope["app"].state.metrics.requests.labels(method, route, status).observe(seconds)
            # Neither the query nor any header is logged, so no token can be.
            fields = {"method": method, "path": scope["path"][:300], "status": status, "ms": round(seconds * 1000, 1)}
            log.info("request", extra=fields)
