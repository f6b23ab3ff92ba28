"""Streams a request's body, raw or multipart, into a receiver."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable

from fastapi import Request
from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from npuscope.api.turns import reads_keep_coming
from npuscope.errors import BadInput, Unavailable
from npuscope.limits import MIB
from npuscope.storage.receiving import Receiver

BATCH_BYTES = 4 * MIB  # handing each chunk to a thread would cost more than writing it
SMALL_BATCH_BYTES, PAUSE_SECONDS = MIB, 0.004
"""An upload gives way while reads keep coming. A lower priority would instead starve it on a busy machine."""
BATCH_SECONDS = 0.5  # On a slow link, a resumable upload must not wait for a full batch.
LONGEST_HEADER = 16_384


async def receive_body(request: Request, receiver: Receiver, filename: str) -> None:
    media_type, options = parse_options_header(request.headers.get("content-type", ""))
    try:
        if media_type == "multipart/form-data":
            parser = PushMultipartParser(options.get("boundary", ""), max_header_size=LONGEST_HEADER)
            await pump(request, lambda chunk: _take_parts(parser, chunk, receiver))
            parser.close()
        else:
            receiver.start_file(filename)
            await pump(request, receiver.write)
    except MultipartError as error:
        raise BadInput(f"The multipart body is malformed or cut short: {error}. Send it again.") from error


def _take_parts(parser: PushMultipartParser, chunk: bytes, receiver: Receiver) -> None:
    for event in parser.parse(chunk):
        if isinstance(event, MultipartSegment):
            if event.filename is None:
                remedy = "Give every part one, as curl -F file=@PATH does. The profile's name goes in ?name=."
                raise BadInput(f"The form field {event.name!r} has no file name. {remedy}")
            receiver.start_file(event.filename or "upload")
        elif event:
            receiver.write(event)


async def pump(request: Request, take: Callable[[bytes], None], silence_seconds: float | None = None) -> None:
    """Passes the body to `take` in a thread, up to the point where the connection breaks or falls silent."""

    def take_all(chunks: list[bytes]) -> None:
        for chunk in chunks:
            take(chunk)

    # One batch is written while the next arrives.
    writing = asyncio.ensure_future(asyncio.sleep(0))
    try:
        async for batch in _batches(request, silence_seconds):
            await asyncio.shield(writing)
            if reads_keep_coming():
                await asyncio.sleep(PAUSE_SECONDS)
            writing = asyncio.ensure_future(run_in_threadpool(take_all, batch))
    finally:
        await writing


async def _batches(request: Request, silence_seconds: float | None) -> AsyncIterator[list[bytes]]:
    batch: list[bytes] = []
    size, began, chunks = 0, time.monotonic(), request.stream()
    try:
        while True:
            async with asyncio.timeout(silence_seconds):
                chunk = await anext(chunks, None)
            if chunk is None:
                break
            batch += [chunk] if chunk else []
            size += len(chunk)
            most = SMALL_BATCH_BYTES if reads_keep_coming() else BATCH_BYTES
            if size >= most or time.monotonic() - began > BATCH_SECONDS:
                yield batch
                batch, size, began = [], 0, time.monotonic()
    except TimeoutError:
        yield batch
        raise Unavailable(f"No bytes arrived for {silence_seconds} seconds. Resume the upload.") from None
    except ClientDisconnect:
        yield batch
        raise
    yield batch
