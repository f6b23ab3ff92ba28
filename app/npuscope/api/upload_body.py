"""Streams a request's body, raw or multipart, into a receiver."""

import asyncio
from collections.abc import AsyncIterator, Callable

from fastapi import Request
from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header
from starlette.concurrency import run_in_threadpool

from npuscope.errors import BadInput
from npuscope.limits import MIB
from npuscope.storage.receiving import Receiver

BATCH_BYTES = 4 * MIB  # handing each chunk to a thread would cost more than writing it
LONGEST_HEADER = 16_384


async def receive_body(request: Request, receiver: Receiver, filename: str) -> None:
    media_type, options = parse_options_header(request.headers.get("content-type", ""))
    try:
        if media_type == "multipart/form-data":
            parser = PushMultipartParser(options.get("boundary", ""), max_header_size=LONGEST_HEADER)
            await _pump(request, lambda chunk: _take_parts(parser, chunk, receiver))
            parser.close()
        else:
            receiver.start_file(filename)
            await _pump(request, receiver.write)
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


async def _pump(request: Request, take: Callable[[bytes], None]) -> None:
    def take_all(chunks: list[bytes]) -> None:
        for chunk in chunks:
            take(chunk)

    # One batch is written while the next arrives.
    writing = asyncio.ensure_future(asyncio.sleep(0))
    try:
        async for batch in _batches(request):
            await asyncio.shield(writing)
            writing = asyncio.ensure_future(run_in_threadpool(take_all, batch))
    finally:
        await writing


async def _batches(request: Request) -> AsyncIterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    async for chunk in request.stream():
        batch += [chunk] if chunk else []
        size += len(chunk)
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch
