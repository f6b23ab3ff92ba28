"""The keys that the scanner looks for, and a perfect hash table of them."""

import numpy as np

from npuscope.decoders.trace.scan.words import MIXER, Bytes, Word, last_word, signed, word_at
from npuscope.runtime.compiled import inlined
from npuscope.schema.vocabulary import CALL_STACK

SIGNATURE_KEYS = ("ph", "pid", "tid", "cat", "bp", "scope")
EVENT_KEYS = (*SIGNATURE_KEYS, "id2", "name", "id", "ts", "dur", "args")
SELECTOR = "acc_id"
"""Chooses among the accelerators of the counter "Acc PMU", and is not a value."""
TEXT_KEYS = (
    *(CALL_STACK, SELECTOR, "Task Type", "task type", "transport type", "link type"),
    *("grid", "block", "Process Group Name"),
)
INTEGER_KEYS = (
    *("Physic Stream Id", "Stream Id", "Task Id", "Subtask Id", "Model Id", "connection_id"),
    *("stream id", "task id", "context id", "model id", "src rank", "dst rank", "size(Byte)"),
    *("device", "stream", "correlation"),
    *("Addr", "Bytes", "Total Allocated", "Total Reserved", "Device Type", "Device Id"),
)
KEYS = (*EVENT_KEYS, *TEXT_KEYS, *INTEGER_KEYS)
"""A key's code is its place here. The texts and the integers are members of `args`."""
FIRST_TEXT, FIRST_INTEGER = len(EVENT_KEYS), len(EVENT_KEYS) + len(TEXT_KEYS)

_SLOT_BITS = 10
_SHIFT = Word(64 - _SLOT_BITS)
_WORDS = np.array([f'{key}"'.encode() for key in KEYS], "S24").view("<u8").reshape(len(KEYS), -1)
"""Each key with its closing quote, so that none is the start of another."""
_MULTIPLIER = next(
    multiplier
    for multiplier in np.cumprod(np.full(1000, MIXER))
    if len(set(_WORDS[:, 0] * multiplier >> _SHIFT)) == len(KEYS)
)
_CODES = np.zeros(1 << _SLOT_BITS, np.uint8)
_CODES[_WORDS[:, 0] * _MULTIPLIER >> _SHIFT] = np.arange(len(KEYS))


@inlined
def key_code(data: Bytes, start: int, end: int) -> int:
    """The code of a quoted key, or -1."""
    at = start + 1
    word = word_at(data, at) if at + 8 <= end else last_word(data, at, end)
    code = _CODES[word * _MULTIPLIER >> _SHIFT]
    for place in range(_WORDS.shape[1]):
        if word != _WORDS[code, place]:
            return -1
        at += 8
        if at >= end:
            return signed(code)
        word = word_at(data, at) if at + 8 <= end else last_word(data, at, end)
    return -1
