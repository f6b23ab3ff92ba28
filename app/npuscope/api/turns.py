"""Makes reads of profiles take turns, so that heavy ones neither fill the memory nor delay anything else.

A read waits only for other reads of the same route. Probes, uploads and the list of profiles never queue here.
"""

import asyncio
import math
import re
import time
from contextlib import AsyncExitStack
from weakref import WeakValueDictionary

import anyio.to_thread
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from npuscope.runtime.resources import usable_cores

READ = re.compile(r"/api/v1(?:/profiles/(?P<profile>[^/]+)(?=/)|(?=/compare))(?P<route>.+)")
DOWNLOAD = re.compile(r"\.(csv|parquet|json)$")
MOST_FOR_ONE_PROFILE, PROFILES_AT_ONCE = 8, 3
RECENT_SECONDS = 0.02
THREADS = 1000  # more than the turns allow, so that no request ever waits for a thread


def reads_keep_coming() -> bool:
    return time.monotonic() - Turns.last_read_at < RECENT_SECONDS


class Turns:
    last_read_at = -math.inf

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._queues: WeakValueDictionary[tuple[str, ...], asyncio.Semaphore] = WeakValueDictionary()
        self._width = min(max(usable_cores(), 2), MOST_FOR_ONE_PROFILE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            anyio.to_thread.current_default_thread_limiter().total_tokens = THREADS
        if scope["type"] != "http" or not (read := READ.fullmatch(scope["path"])):
            await self._app(scope, receive, send)
            return
        Turns.last_read_at = time.monotonic()
        route = "download" if DOWNLOAD.search(read["route"]) else re.sub(r"\d+", "0", read["route"])
        queues = (
            self._queues.setdefault((route, read["profile"]), asyncio.Semaphore(self._width)),
            self._queues.setdefault((route,), asyncio.Semaphore(self._width * PROFILES_AT_ONCE)),
        )
        turn = AsyncExitStack()

        async def wait_for_turn() -> None:
            await turn.aclose()
            for queue in queues:
                await turn.enter_async_context(queue)

        # A request has no turn while it waits for its client, so a slow client holds nobody up.
        async def receive_then_wait() -> Message:
            message = await receive()
            if message["type"] == "http.request" and not message.get("more_body"):
                await wait_for_turn()
            return message

        async def send_out_of_turn(message: Message) -> None:
            await turn.aclose()
            await send(message)
            if message.get("more_body") or (route == "download" and message["type"] == "http.response.start"):
                await wait_for_turn()

        async with turn:
            if scope["method"] == "GET":
                await wait_for_turn()
            await self._app(scope, receive if scope["method"] == "GET" else receive_then_wait, send_out_of_turn)
