"""Cuts a trace's array of events into pieces, scans them side by side, and steps over damage.

A cut is only a guess, since what looks like the start of an event may lie inside a string or an event's arguments.
The scan proves it: the piece before it ends between two events. If it does not, what is left of that piece is put
before the next one, which is scanned again.
"""

import re
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from io import BufferedIOBase
from itertools import cycle

import numpy as np

from npuscope.decoders.trace.batch import Batch, take_batch
from npuscope.decoders.trace.identify import HEADER_BYTES
from npuscope.decoders.trace.scan.output import DAMAGED, EVENTS, Output, new_output
from npuscope.decoders.trace.scan.scanner import scan
from npuscope.decoders.trace.scan.syntax import QUOTE, TOO_DEEP
from npuscope.decoders.trace.scan.words import PADDING, Bytes
from npuscope.errors import BadInput, LimitExceeded
from npuscope.limits import MIB

EVENT_BYTES = 64 * MIB
"""The largest single event."""

_MOST_THREADS = 8
"""One thread reads the file, and it cannot feed more."""
_WINDOW = 2048
_EVENT_START = re.compile(rb'\{\s{0,256}"(?:ph|name|cat|pid|tid|ts|dur|args|id|bp)"')
_CUT = re.compile(rb"\}\s{0,256},\s{0,256}(?=" + _EVENT_START.pattern + b")")
_PART_OF_A_TOKEN = re.compile(rb"[\w.+\\-]{0,12}")
_MOST_FAILURES = 20_000


@dataclass
class Outcome:
    """How the scan of a piece ended."""

    rest: bytes = b""
    """An unfinished event, the end of some damage, or what follows the events from their closing bracket on."""
    is_lost: bool = False
    """Whether the scan was looking for the next event after some damage."""
    is_closed: bool = False
    is_cut_off: bool = True
    """Whether events are missing if the file ends here."""
    damaged: int = 0


class PieceReader:
    def __init__(self, cores: int, piece_bytes: int) -> None:
        self._threads = min(cores, _MOST_THREADS)
        self._piece_bytes = piece_bytes
        self._local = threading.local()

    def read(self, stream: BufferedIOBase) -> Iterator[tuple[Batch, Outcome]]:
        """The stream must stand just inside the array."""
        before = Outcome()
        guesses = self._guesses(stream)
        for piece, guess in guesses:
            if before.rest or before.is_lost or guess.exception():
                batch, before = self._scan(np.append(np.frombuffer(before.rest, np.uint8), piece), before.is_lost)
            else:
                batch, before = guess.result()
            if len(before.rest) >= EVENT_BYTES and not before.is_closed:
                limit = EVENT_BYTES // MIB
                raise LimitExceeded(f"An event is longer than {limit} MiB. Upload the file as it was written.")
            while before.is_closed and len(before.rest) < HEADER_BYTES and (following := next(guesses, None)):
                before.rest += following[0][:-PADDING].tobytes()
            yield batch, before
            if before.is_closed:
                return

    def _guesses(self, stream: BufferedIOBase) -> Iterator[tuple[Bytes, Future[tuple[Batch, Outcome]]]]:
        """Each piece, and its scan as if it started between two events."""
        ahead: deque[tuple[Bytes, Future[tuple[Batch, Outcome]]]] = deque()
        with ThreadPoolExecutor(self._threads) as pool:
            for piece in _cut(stream, self._piece_bytes, buffers=self._threads + 2):
                ahead.append((piece, pool.submit(self._scan, piece, False)))
                if len(ahead) == self._threads + 2:
                    wait([ahead[0][1]])  # even for a wrong guess, since the piece's buffer is filled again next
                    yield ahead.popleft()
            yield from ahead

    def _scan(self, piece: Bytes, is_lost: bool) -> tuple[Batch, Outcome]:
        # A thread reuses its buffers, as fresh memory is slow to touch. After an error it takes new ones.
        size, out = vars(self._local).pop("buffers", (0, None))
        if size < len(piece):
            size = len(piece) + len(piece) // 8
            out = new_output(size)
        outcome = _scan_over_damage(piece, is_lost, out)
        outcome.damaged += int(out.counts[DAMAGED])
        batch = take_batch(out)
        self._local.buffers = size, out
        return batch, outcome


def _cut(stream: BufferedIOBase, piece_bytes: int, buffers: int) -> Iterator[Bytes]:
    """Pieces that end where an event seems to start, with the scanner's padding. They take turns in the buffers."""
    carried = np.empty(0, np.uint8)
    for buffer in cycle(np.empty(2 * piece_bytes + PADDING, np.uint8) for _ in range(buffers)):
        piece = buffer[: len(carried) + piece_bytes + PADDING]
        piece[: len(carried)] = carried
        size = end = len(carried) + stream.readinto(piece[len(carried) : -PADDING].data)
        if not size:
            return
        if size == len(piece) - PADDING:
            guesses = (_CUT.search(piece.data, size - piece_bytes // share, size) for share in (512, 8, 1))
            end = next((guess.end() for guess in guesses if guess), size)
        carried = piece[end:size].copy()
        piece[end : end + PADDING] = 0
        yield piece[: end + PADDING]


def _scan_over_damage(piece: Bytes, is_lost: bool, out: Output) -> Outcome:
    data = piece[:-PADDING].data
    at = damaged = failures = 0
    while True:
        if is_lost:
            if not (found := _EVENT_START.search(data, at)):
                rest = bytes(data[max(at, len(data) - 16 * _WINDOW) :])
                return Outcome(rest, True, is_cut_off=not rest.rstrip().endswith((b"]", b"}")), damaged=damaged)
            at = found.start()
        events = out.counts[EVENTS]
        start, end = scan(piece, at, out)
        is_lost = is_lost and bool(out.counts[EVENTS] == events)
        if piece[start] == ord("]"):
            return Outcome(bytes(data[start:]), is_closed=True, is_cut_off=False, damaged=damaged)
        if end == TOO_DEEP:
            raise BadInput("The JSON is nested too deeply to be a trace. Upload the file as it was written.")
        if end == len(data) or (end < 0 and _PART_OF_A_TOKEN.fullmatch(data, ~end)):
            return Outcome(bytes(data[start:]), is_lost, damaged=damaged)
        if (failures := failures + 1) > _MOST_FAILURES + out.counts[EVENTS]:
            raise BadInput("A long stretch of it holds nothing that reads as an event. Export the trace again.")
        damaged += not is_lost
        # A string is likely a key of an event that lost its opening brace.
        is_lost = is_lost or end < 0 or data[start] == QUOTE
        # A missing quote or brace only shows in the next event, so look for that one from a little way back.
        at = end if end >= 0 else max(start + 1, ~end - _WINDOW)
