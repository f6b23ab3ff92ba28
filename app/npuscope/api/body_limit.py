"""Bounds the bodies that are read into memory, which is all but an upload's."""

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from npuscope.limits import MIB

LARGEST_BODY = 4 * MIB
STREAMED = "/api/v1/profiles"


class BodyLimit:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def bounded() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > LARGEST_BODY:
                raise HTTPException(413, f"The body is over {LARGEST_BODY:,} bytes. Only POST {STREAMED} takes more.")
            return message

        await self._app(scope, receive if scope.get("path") == STREAMED else bounded, send)
