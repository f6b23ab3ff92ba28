"""Access rules. With a token, only its holders may call. Without one, local programs may, but other web pages not."""

import hmac
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from npuscope.api.problems import problem
from npuscope.runtime.hosts import is_loopback

READING = {"GET", "HEAD", "OPTIONS"}
PUBLIC = re.compile(r"/(|docs|healthz|readyz|openapi\.json|static/.*)")  # none of these holds users' data
UPLOADS = re.compile(r".*/upload|/api/v1/uploads.*", re.DOTALL)  # An upload has host names and command lines.
ASKING = re.compile(r"/api/v1/(profiles/\w+/sql(\.\w+)?|ops/decode|tensors/describe)")  # POST, but they change nothing
FIXED = "`npuscope open` only shows the files that it was given. Run it again for others, or run `npuscope serve`."
HOST = re.compile(r"\[?(?P<name>.*?)\]?(:\d*)?")


@dataclass(frozen=True)
class AccessRules:
    token: str | None
    read_token: str | None
    allowed_hosts: list[str]
    cors_origins: list[str]
    is_fixed: bool = False
    """The server shows one profile of local files. Nothing can be added or changed, and the files are not served."""

    def refusal(self, method: str, path: str, headers: Headers) -> Response | None:
        caller = self._without_token(method, headers) if self.token is None else self._with_token(method, path, headers)
        only_asks = (method in READING or ASKING.fullmatch(path)) and not UPLOADS.fullmatch(path)
        return problem(403, FIXED) if caller is None and self.is_fixed and not only_asks else caller

    def _without_token(self, method: str, headers: Headers) -> Response | None:
        host, origin = headers.get("host", "localhost").lower(), headers.get("origin")
        name = match["name"] if (match := HOST.fullmatch(host)) else host
        # Any port will do, since a forwarded port has another number.
        if not is_loopback(name) and name not in map(str.lower, self.allowed_hosts):
            return problem(403, f"This server answers to localhost, not {name!r}. Add that to NPUSCOPE_ALLOWED_HOSTS.")
        if method in READING or origin is None or origin in self.cors_origins or _authority(origin) == host:
            return None
        return problem(403, f"A page from {origin!r} may not change anything here. Add it to NPUSCOPE_CORS_ORIGINS.")

    def _with_token(self, method: str, path: str, headers: Headers) -> Response | None:
        """A browser never adds a bearer token by itself, so hosts and origins need no check."""
        scheme, _, given = headers.get("authorization", "").partition(" ")

        def holds(token: str | None) -> bool:
            return (
                bool(token)
                and scheme.lower() == "bearer"
                and hmac.compare_digest(given.strip().encode(), str(token).encode())
            )

        only_reads = method in READING and not UPLOADS.fullmatch(path)
        if holds(self.token) or (only_reads and (holds(self.read_token) or PUBLIC.fullmatch(path))):
            return None
        if holds(self.read_token):
            return problem(403, "This token is read-only. SQL, changes and fetching uploads take the full one.")
        cause = "The token is wrong." if given else "This server needs a token."
        remedy = "Open the sign-in link that it printed, or send the header 'Authorization: Bearer TOKEN'."
        return problem(401, f"{cause} {remedy}", {"WWW-Authenticate": "Bearer"})


def _authority(origin: str) -> str | None:
    try:
        return urlsplit(origin).netloc.lower()
    except ValueError:
        return None


class AccessControl:
    def __init__(self, app: ASGIApp, rules: AccessRules) -> None:
        self._app, self._rules = app, rules

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = scope["type"] == "http" and self._rules.refusal(scope["method"], scope["path"], Headers(scope=scope))
        await (refusal or self._app)(scope, receive, send)
