"""Reads damaged traces in pieces of many sizes. Run as `NUMBA_BOUNDSCHECK=1 python -m MODULE ROUNDS`."""

import json
import random
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from npuscope.decoders.trace import gather
from npuscope.decoders.trace.scan.output import new_output
from npuscope.decoders.trace.scan.scanner import scan
from npuscope.decoders.trace.scan.words import PADDING
from npuscope.errors import BadInput
from tests.decoders.trace import random_json
from tests.decoders.trace.builders import decode, rows
from tests.parts import all_args

DENSEST = [
    ("", '{"ph":%d}', ""),
    ("", '{"ph":1}', ""),
    ("", '{"ph":"i","ts":1}', ""),
    ("", '{"ph":"s","ts":1}', ""),
    ("", '{"ph":"M","name":%d,"args":{}}', ""),
    ('{"ph":"C","ts":1,"args":{', '"":1,', '"":1}}'),
    ('{"ph":"C","ts":1,"args":{', '"%d":1,', '"":1}}'),
    ('{"ph":"i","ts":1,"args":{', '"grid":%d,', '"":1}}'),
    ("{", '"ph":1,', '"":1}'),
    ("", '{"":', ""),
    ("", "[", ""),
]
"""What fills each buffer fastest: a start, a part to repeat, and an end."""


def scan_exactly(data, size=None):
    """With no more room than the scanner is promised."""
    scan(np.frombuffer(bytearray(data + bytes(PADDING)), np.uint8), 0, new_output(len(data) if size is None else size))


def random_event(chance):
    args = random_json.members(chance) | {
        key: random_json.value(chance, 1) for key in chance.sample(["Call stack", "acc_id", "stream", "grid"], 2)
    }
    members = {key: random_json.value(chance, 1) for key in chance.sample(["name", "id", "id2", "cat", "scope"], 3)}
    members |= {"ph": json.dumps(chance.choice("XXXCBEbesfMi?")), "args": random_json.object_of(chance, args)}
    return random_json.object_of(chance, members | {key: random_json.number(chance, 6) for key in ("ts", "dur")})


def read(folder, data, piece_bytes):
    gather.PIECE_BYTES = piece_bytes
    try:
        result = decode(folder, data)
    except BadInput as error:
        return str(error)
    part = result.part
    args = [json.loads(text) for text in all_args(part)]
    details = [(None if row is None else args[row], stack) for row, stack in rows(part.slices, "args", "call_stack")]
    return result.slices, details, rows(part.counters, "at_ns", "value"), result.notes


def main(rounds):
    with pytest.raises(RuntimeError, match="compiled loop"):  # Bounds are really being checked.
        scan_exactly(b'{"ph":1}' * 9, size=8)
    for start, part, end in DENSEST:
        for count in (1, 7, 3000):
            scan_exactly((start + "".join(part.replace("%d", str(one)) for one in range(count)) + end).encode())
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(rounds):
            chance = random.Random(seed)
            events = [random_event(chance).encode() for _ in range(12)]
            for event in events:
                scan_exactly(random_json.mutated(chance, event))
                scan_exactly(event[: chance.randrange(len(event))])
            data = b"[" + random_json.mutated(chance, b",".join(events) + b"]")
            whole, cut = (read(Path(folder), data, size) for size in (len(data) + 1, chance.randint(20, 900)))
            assert whole == cut, seed


if __name__ == "__main__":
    main(int(sys.argv[1]))
