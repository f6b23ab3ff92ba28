"""Bounds the bodies that are read into memory, which is all but an upload's."""

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from npuscope.limits import MIB

LARGEST_BODY = 4 * MIB
ONE_REQUEST, RESUMABLE = "/api/v1/profiles", "/api/v1/uploads/"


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
                raise HTTPException(413, f"The body is over {LARGEST_BODY:,} bytes. Only an upload may have more.")
            return message

        async def send_and_close(message: Message) -> None:
            """After an early answer, the client would otherwise send many gigabytes before it reads that answer."""
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Connection"] = "close"
            await send(message)

        if scope.get("method") == "PUT" and scope["path"].startswith(RESUMABLE):
            await self._app(scope, receive, send_and_close)
        else:
            await self._app(scope, receive if scope.get("path") == ONE_REQUEST else bounded, send)
