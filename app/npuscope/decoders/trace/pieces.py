"""Cuts a trace's array of events into pieces that parse apart from each other.

A cut is only a guess, since what looks like the start of an event may lie inside a string or an event's arguments.
The parse proves it: a piece that starts between two events and parses as a whole array also ends between two events.
A piece that does not parse is walked event by event, which finds its true end and steps over any damage.
"""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from npuscope.decoders.trace.members import MemberReader, Members
from npuscope.errors import BadInput, LimitExceeded
from npuscope.limits import MIB

EVENT_BYTES = 64 * MIB
"""The largest single event."""

_WINDOW = 2048
_EVENT_START = re.compile(rb'\{\s{0,256}"(?:ph|name|cat|pid|tid|ts|dur|args|id|bp)"')
_CUT = re.compile(rb"\}\s{0,256},\s{0,256}(?=" + _EVENT_START.pattern + b")")
_NEXT_VALUE = re.compile(rb"[^\s,]")
_LONGEST_MATCH = 1024
_PART_OF_A_TOKEN = re.compile(r"[\w.+\\-]{0,12}")
_MOST_FAILURES = 20_000
_MOST_REPAIRS = 32

_LENIENT = json.JSONDecoder(
    parse_float=msgspec.Raw, parse_int=msgspec.Raw, parse_constant=lambda constant: None, strict=False
)
"""Accepts what profilers write though JSON forbids it: NaN, Infinity, and control characters in strings."""
_C_CONSTANT = re.compile(r"-?(?:nan|inf)\b")


@dataclass
class Outcome:
    """How the reading of a piece ended."""

    end: int
    """Where the next piece must start, or where the events stop."""
    is_last: bool = False
    is_cut_off: bool = False
    damaged: int = 0


class _Unfinished(Exception):
    """The file ends inside a value."""


class _Damaged(Exception):
    def __init__(self, position: int) -> None:
        self.position = position


def plan_pieces(location: Path, start: int, piece_bytes: int) -> list[tuple[int, int]]:
    """Byte ranges from `start` to the end of the file. The last is short, as the array's end makes it slow to read."""
    cuts = [start]
    with location.open("rb") as stream:
        size = stream.seek(0, os.SEEK_END)
        for target in [*range(start + piece_bytes, size - 4 * _WINDOW, piece_bytes), size - 4 * _WINDOW]:
            if target > cuts[-1]:
                guess = _search(stream, _CUT, target, min(target + piece_bytes, size))
                cuts.append(guess[1] if guess else target)
    return list(zip(cuts, [*cuts[1:], size + 1], strict=True))


def read_events(location: Path, start: int, stop: int, reader: MemberReader) -> tuple[Members, Outcome]:
    """The events that begin in a range, whose `start` is taken to lie between two events."""
    with location.open("rb") as stream:
        stream.seek(start - 1)
        array = bytearray(stop - start + 1)
        is_whole = stream.readinto(array) == len(array)
        comma = array.rfind(b",", 1)
        if is_whole and comma > 0 and not array[comma + 1 :].strip():
            array[0], array[comma] = b"[]"
            try:
                return reader.read(_valid_utf8(array)), Outcome(stop)
            except (msgspec.DecodeError, RecursionError):
                pass
        events, outcome = _walk(stream, start, stop)
    return reader.read(b"[%b]" % b",".join(events)), outcome


def _valid_utf8(data: bytes | bytearray) -> bytes | bytearray:
    return data if data.isascii() else data.decode(errors="replace").encode()


def _walk(stream: BinaryIO, position: int, stop: int) -> tuple[list[bytes | bytearray], Outcome]:
    events: list[bytes | bytearray] = []
    outcome = Outcome(position)
    is_lost = False
    tries = 0
    while found := _search(stream, _EVENT_START if is_lost else _NEXT_VALUE, position, max(position, stop) + _WINDOW):
        position = found[0]
        if not is_lost:
            outcome.end = position
            outcome.is_last = _read(stream, position, 1) == b"]"
            if outcome.is_last or position >= stop:
                return events, outcome
        if (tries := tries + 1) > _MOST_FAILURES + len(events):
            raise BadInput("A long stretch of it holds nothing that reads as an event. Export the trace again.")
        try:
            value, raw = _value_at(stream, position)
        except _Unfinished:
            outcome.is_last = outcome.is_cut_off = True
            return events, outcome
        except _Damaged as damage:
            outcome.damaged += not is_lost
            is_lost = True
            # A missing quote or brace only shows in the next event, so look for that one from a little way back.
            position = max(position + 1, damage.position - _WINDOW)
            continue
        if isinstance(value, dict) and "ph" in value and (event := _strict(value, raw)):
            if position >= stop:
                outcome.end = position
                return events, outcome
            events.append(event)
            is_lost = False
        elif not is_lost and value != {}:
            outcome.damaged += 1
            is_lost = isinstance(value, str)  # likely a key of an event that lost its opening brace
        position += len(raw)
    size = stream.seek(0, os.SEEK_END)
    if max(position, stop) + _WINDOW < size:
        outcome.end = max(position, stop)
        return events, outcome
    tail = _read(stream, max(size - _WINDOW, 0), _WINDOW)
    outcome.is_last = True
    outcome.is_cut_off = not (is_lost and tail.rstrip().endswith((b"]", b"}")))
    return events, outcome


def _value_at(stream: BinaryIO, position: int) -> tuple[Any, bytes]:
    """The JSON value that starts at `position`, with its numbers raw, and its bytes."""
    length = _WINDOW
    while True:
        data = _read(stream, position, length)
        text = data.decode(errors="surrogateescape")
        try:
            value, end = _lenient_prefix(text)
        except json.JSONDecodeError as error:
            if not (error.msg.startswith("Unterminated string") or _PART_OF_A_TOKEN.fullmatch(text, error.pos)):
                raise _Damaged(position + error.pos) from None
        else:
            return value, data[: len(text[:end].encode(errors="surrogateescape"))]
        if len(data) < length:
            raise _Unfinished
        if length >= EVENT_BYTES:
            raise LimitExceeded(f"An event is longer than {EVENT_BYTES // MIB} MiB. Upload the file as it was written.")
        length = min(4 * length, EVENT_BYTES)


def _lenient_prefix(text: str) -> tuple[Any, int]:
    """Also mends, at equal length, two habits of older Kineto: C's `inf` and `nan`, and bare Windows paths."""
    repairs = 0
    while True:
        try:
            return _LENIENT.raw_decode(text)
        except RecursionError:
            raise BadInput("The JSON is nested too deeply to be a trace. Upload the file as it was written.") from None
        except json.JSONDecodeError as error:
            if (repairs := repairs + 1) > _MOST_REPAIRS or _PART_OF_A_TOKEN.fullmatch(text, error.pos):
                raise
            if constant := _C_CONSTANT.match(text, error.pos):
                text = text[: error.pos] + "NaN".ljust(len(constant[0])) + text[constant.end() :]
            elif error.msg.startswith("Invalid \\"):
                slash = text.rindex("\\", 0, error.pos + 1)
                text = f"{text[:slash]}/{text[slash + 1 :]}"
            else:
                raise


def _strict(value: dict[str, Any], raw: bytes) -> bytes | bytearray | None:
    """The event as valid JSON: its own bytes if they are, otherwise written anew."""
    event = _valid_utf8(raw)
    try:
        msgspec.json.decode(event, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        try:
            return msgspec.json.encode(value)
        except (UnicodeError, RecursionError):
            return None
    return event


def _search(stream: BinaryIO, pattern: re.Pattern[bytes], start: int, stop: int) -> tuple[int, int] | None:
    length = _WINDOW
    while start < stop and (data := _read(stream, start, length + _LONGEST_MATCH)):
        if match := pattern.search(data):
            return start + match.start(), start + match.end()
        start += length
        length = min(2 * length, MIB)
    return None


def _read(stream: BinaryIO, position: int, length: int) -> bytes:
    stream.seek(position)
    return stream.read(length)
