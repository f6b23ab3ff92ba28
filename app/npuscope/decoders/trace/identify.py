"""Recognises Chrome trace JSON: a bare array of events, or an object that holds one under `traceEvents`."""

import re

from npuscope.limits import MIB
from npuscope.schema.upload import UploadedFile

KIND = "trace"

HEADER_BYTES = 16 * MIB
"""How much of a wrapping object may come before its events."""

ARRAY_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")
OBJECT_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*\{")
EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')

_PHASE = re.compile(rb'"ph"\s*:\s*"')
_VENDOR_NAME = re.compile(r"(trace_view|msprof(_slice)?(_\d+)+)\.json", re.IGNORECASE)


def identify(file: UploadedFile, head: bytes) -> str | None:
    if ARRAY_START.match(head):
        return KIND if _PHASE.search(head) or _VENDOR_NAME.fullmatch(file.name) else None
    if not OBJECT_START.match(head):
        return None
    if file.size > len(head) and not EVENTS_KEY.search(head):
        with file.location.open("rb") as stream:
            head = stream.read(HEADER_BYTES)
    return KIND if EVENTS_KEY.search(head) else None
