"""Recognises Chrome trace JSON: a bare array of events, or an object that holds one under `traceEvents`."""

import re

from npuscope.limits import MIB
from npuscope.schema.text import to_text
from npuscope.schema.upload import UploadedFile

KIND = "trace"

HEADER_BYTES = 16 * MIB
"""How much of a wrapping object may come before its events, or is read after them."""

EVENTS_KEY = re.compile(rb'"traceEvents"\s*:\s*\[')

_PHASE = re.compile(rb'"ph"\s*:\s*"')
_VENDOR_NAME = re.compile(r"(trace_view|msprof(_slice)?(_\d+)+)\.json", re.IGNORECASE)


def identify(file: UploadedFile, head: bytes) -> str | None:
    opening = first_character(head)
    if opening == "[":
        return KIND if _PHASE.search(head) or _VENDOR_NAME.fullmatch(file.name) else None
    if opening != "{":
        return None
    if file.size > len(head) and not EVENTS_KEY.search(head):
        with file.open() as stream:
            head = stream.read(HEADER_BYTES)
    return KIND if EVENTS_KEY.search(head) else None


def first_character(head: bytes) -> str:
    """Only a few bytes are decoded, since binary files are slow to decode."""
    return to_text(b"".join(head.split(maxsplit=1))[:16]).lstrip()[:1]
