"""Calls a running server."""

from typing import Any

import httpx

from npuscope.errors import NpuscopeError, Unavailable
from npuscope.runtime.hosts import is_loopback


class Server:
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
        try:
            reply = self._client.request(method, path, **options)
            body: Any = None if reply.status_code == httpx.codes.NO_CONTENT else reply.json()
        except httpx.HTTPError as error:
            raise NpuscopeError(f"Cannot reach {self.url} ({error}). Run `npuscope serve`, or pass --url.") from None
        except ValueError:
            raise NpuscopeError(
                f"{self.url} answered {reply.status_code}, and not as npuscope does. Check --url."
            ) from None
        if reply.status_code == httpx.codes.UNAUTHORIZED:
            raise NpuscopeError(
                f"{self.url} wants a valid token. Set NPUSCOPE_TOKEN, or pass the sign-in link as --url."
            )
        if reply.is_error:
            kind = Unavailable if reply.status_code == httpx.codes.SERVICE_UNAVAILABLE else NpuscopeError
            raise kind(body.get("detail", reply.reason_phrase))
        return body
