"""Calls a running server."""

import sys
import time
from typing import Any

import httpx

from npuscope.errors import BadRequest, Conflict, LimitExceeded, NotFound, NpuscopeError, Unavailable
from npuscope.runtime.hosts import is_loopback
from npuscope.runtime.printable import plain

PATIENCE_SECONDS = 300
ERRORS: dict[int, type[NpuscopeError]] = {
    400: BadRequest,
    404: NotFound,
    409: Conflict,
    413: LimitExceeded,
    422: BadRequest,
    # A server that is shutting down answers 500 to the requests that it cuts off.
    **dict.fromkeys((500, 502, 503, 504), Unavailable),
}


class Connection:
    def __init__(self, url: str, token: str | None) -> None:
        """The URL may be the sign-in link, which carries the token."""
        address, _, linked_token = url.partition("#token=")
        self.url = (address if "://" in address else f"http://{address}").rstrip("/")
        token = linked_token or token
        try:
            self._client = httpx.Client(
                base_url=f"{self.url}/api/v1",
                headers={"Authorization": f"Bearer {token}"} if token else {},
                timeout=httpx.Timeout(600, connect=10),
                trust_env=not is_loopback(httpx.URL(self.url).host),  # a proxy must not see local uploads
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise NpuscopeError(f"The URL or the token is malformed: {error}") from None

    def call(self, method: str, path: str, **options: Any) -> Any:
        """The JSON reply of a route under `/api/v1`."""
        reply = self.request(method, path, **options)
        return None if reply.status_code == httpx.codes.NO_CONTENT else self._json(reply)

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        try:
            reply = self._client.request(method, path, **options)
        except httpx.HTTPError as error:
            raise Unavailable(f"Cannot reach {self.url} ({error}). Run `npuscope serve`, or pass --url.") from None
        if reply.is_success:
            return reply
        problem = self._json(reply)
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            raise NpuscopeError(
                f"{self.url} wants a valid token. Set NPUSCOPE_TOKEN, or pass the sign-in link as --url."
            )
        raise ERRORS.get(reply.status_code, NpuscopeError)(problem.get("detail", reply.reason_phrase))

    def _json(self, reply: httpx.Response) -> Any:
        try:
            return reply.json()
        except ValueError:
            raise ERRORS.get(reply.status_code, NpuscopeError)(
                f"{self.url} answered {reply.status_code}, and not as npuscope does. Check --url."
            ) from None

    def close(self) -> None:
        self._client.close()


class Patience:
    """Waits between attempts, longer each time, and gives up after a while."""

    def __init__(self) -> None:
        self._since: float | None = None

    def wait(self, error: NpuscopeError, remedy: str) -> None:
        if self._since is None:
            self._since = time.monotonic()
            print(f"Retrying for up to {PATIENCE_SECONDS} seconds. {plain(error)}", file=sys.stderr)
        if (waited := time.monotonic() - self._since) > PATIENCE_SECONDS:
            raise NpuscopeError(f"{error} {remedy}")
        time.sleep(min(0.25 + waited / 2, 5))
