"""Takes one upload all the way from its bytes to the replies of the read routes, and fails on any surprise."""

import asyncio
import functools
import io
import logging
import signal
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson
import pyarrow.compute as pc
from fastapi import Request, Response
from pydantic import TypeAdapter
from starlette.types import Message

from npuscope.api.replies import ColumnsResponse
from npuscope.api.upload_body import receive_body
from npuscope.errors import BadInput, BadRequest, NotFound
from npuscope.importer import stages
from npuscope.limits import MIB, Limits
from npuscope.schema.json_values import LARGEST_JSON_INTEGER
from npuscope.schema.report import Report
from npuscope.schema.upload import DecodeContext
from npuscope.services import tools
from npuscope.services.declarations import Question, declared_questions
from npuscope.services.slices import SliceFilter, WindowFilter, list_slices
from npuscope.services.table_export import stream_table
from npuscope.services.tasks import TaskFilter, list_tasks
from npuscope.services.trace_export import stream_trace
from npuscope.storage.profile import Profile
from npuscope.storage.receiving import Receiver
from npuscope.storage.upload_files import list_files

Upload = dict[str, bytes]

CPU_SECONDS = 10
LIMITS = Limits(unpacked_bytes=64 * MIB, graph_bytes=64 * MIB)
FORM, BOUNDARY = "body.multipart", "edge"
"""A file of that name stands for a request's body."""
LONE_OP = "lone.op"
_NEVER_NEGATIVE = [
    *((table, column) for table in ("tasks", "slices") for column in ("start_ns", "duration_ns")),
    ("tasks", "wait_ns"),
    ("lifetimes", "size_bytes"),
]
_REQUIRED_QUERIES = {"q": "a", "factor": 0.5}
_QUESTIONS = [(question, question.parameters()) for question in declared_questions() if question.reply]


class Runaway(BaseException):
    """Not an Exception, so that nothing under test can catch it."""


def pack(upload: Upload, compression: int = zipfile.ZIP_STORED) -> bytes:
    """The fuzzer knows only byte strings. A zip is one that people can open too."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, content in upload.items():
            archive.writestr(zipfile.ZipInfo(path), content, compression)
    return packed.getvalue()


def unpack(packed: bytes) -> Upload:
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        return {path: archive.read(path) for path in archive.namelist()}


def exercise(upload: Upload, reads: slice = slice(None)) -> Profile | None:
    """The profile, or None if the upload was properly refused. `reads` picks among the routes."""
    with _strictly(), tempfile.TemporaryDirectory() as folder:
        if LONE_OP in upload:
            with suppress(BadInput):
                _check_reply(tools.DecodedOp, tools.decode_op(upload[LONE_OP]))
        try:
            profile = _ingest(upload, Path(folder))
        except BadInput as error:
            str(error).encode()
            return None
        readers: list[Callable[[Profile], None]] = [functools.partial(_read, *question) for question in _QUESTIONS]
        readers += [_download_tables, _download_trace]
        for read in readers[reads]:
            read(profile)
        return profile


def _ingest(upload: Upload, folder: Path) -> Profile:
    """The stages of `pipeline.ingest`, without its process pool, which would hide coverage."""
    receiver = Receiver(folder / "upload", LIMITS)
    try:
        for path, content in upload.items():
            _receive(receiver, path, content)
        receiver.finish()
    finally:
        receiver.close()
    report, files = Report(), list_files(receiver.folder)
    parts = [
        stages.decode(source, DecodeContext(report, LIMITS))
        for source in stages.plan(files, folder / "unpacked", LIMITS, report)
    ]
    stages.finish(parts, report, folder / "tables")
    unlisted = {file.path for file in files} - report.files.keys()
    assert not unlisted, f"The report does not list {unlisted}"
    profile = Profile(folder / "tables")
    for table, column in _NEVER_NEGATIVE:  # numpy lets whole arrays overflow without a warning
        assert (pc.min(profile.tables[table][column]).as_py() or 0) >= 0, f"Negative {column} in {table}"
    return profile


def _receive(receiver: Receiver, path: str, content: bytes) -> None:
    if path != FORM:
        receiver.start_file(path)
        receiver.write(content)
        return
    half = len(content) // 2
    chunks = [content[half:], content[:half]]

    async def receive() -> Message:
        return {"type": "http.request", "body": chunks.pop(), "more_body": bool(chunks)}

    headers = [(b"content-type", f"multipart/form-data; boundary={BOUNDARY}".encode())]
    asyncio.run(receive_body(Request({"type": "http", "headers": headers}, receive), receiver, path))


def _read(question: Question[..., Any], parameters: dict[str, Any], profile: Profile) -> None:
    """Asks the question with its default query, for a few ids."""
    for number in (0, 1, 3) if int in parameters.values() else (0,):
        given: dict[str, Any] = {"profile": profile, "limits": LIMITS, "graph": number // 3}
        if query := parameters.get("query"):
            given["query"] = query(
                **{key: text for key, text in _REQUIRED_QUERIES.items() if key in query.model_fields}
            )
        with suppress(NotFound, BadRequest, BadInput):
            reply = question.answer(**{name: given.get(name, number) for name in parameters})
            _check_reply(question.reply, ColumnsResponse(reply) if question.has_arrays else reply)


def _download_tables(profile: Profile) -> None:
    b"".join(stream_table(list_tasks(profile, TaskFilter()), None, "csv"))
    b"".join(stream_table(list_slices(profile, SliceFilter()), None, "parquet"))


def _download_trace(profile: Profile) -> None:
    orjson.loads(b"".join(stream_trace(profile, WindowFilter())))


def _check_reply(schema: Any, reply: Any) -> None:
    adapter = _adapter(schema)
    if isinstance(reply, Response):
        body = bytes(reply.body)
        adapter.validate_json(body)
    else:
        body = adapter.dump_json(adapter.validate_python(reply))
    try:
        orjson.dumps(orjson.loads(body), option=orjson.OPT_STRICT_INTEGER)
    except orjson.JSONEncodeError:
        inexact = [number for number in _integers(orjson.loads(body)) if abs(number) > LARGEST_JSON_INTEGER]
        assert not inexact, f"{schema.__name__} holds numbers that JSON would round: {inexact[:3]}"


@functools.cache
def _adapter(schema: Any) -> TypeAdapter[Any]:
    return TypeAdapter(schema)


def _integers(value: Any) -> Iterator[int]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _integers(item)
    elif isinstance(value, int):
        yield value


class _Reraise(logging.Handler):
    """The pipeline logs what it did not expect and goes on. Here that is a failure."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and record.exc_info[1]:
            raise record.exc_info[1]


@contextmanager
def _strictly() -> Iterator[None]:
    def stop(*_: object) -> None:
        raise Runaway(f"One small upload took {CPU_SECONDS} seconds of CPU")

    handler, before = _Reraise(), signal.signal(signal.SIGPROF, stop)
    swallowed: list[Any] = []  # raised in a callback from native code, or in a destructor
    hook, sys.unraisablehook = sys.unraisablehook, lambda unraisable: swallowed.append(unraisable.exc_value)
    logging.getLogger("npuscope").addHandler(handler)
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
        logging.getLogger("npuscope").removeHandler(handler)
        sys.unraisablehook = hook
    if swallowed:
        raise swallowed[0]
