"""The scanner finds what Python's JSON parser and decimal arithmetic find, and stays inside its buffers."""

import json
import os
import random
import re
import subprocess
import sys
from decimal import ROUND_HALF_UP, Decimal, localcontext

import numpy as np
import pytest

from npuscope.decoders.trace import gather
from npuscope.decoders.trace.scan.output import LATEST_NS, new_output
from npuscope.decoders.trace.scan.scanner import scan
from npuscope.decoders.trace.scan.words import PADDING
from tests.decoders.trace import random_json
from tests.decoders.trace.builders import ASCEND, complete, decode, kernel, rows

SEEDS = range(4)
LENIENCIES = re.compile(rb"nan|\\u[dD]")
"""Here the scanner differs by design: it reads C's constants, and refuses half a surrogate pair."""


def scaled(text, decimals):
    with localcontext(prec=200):
        return int(Decimal(text).scaleb(decimals).quantize(1, ROUND_HALF_UP))


def array_of(events):
    return "[" + ",".join(events) + "]"


@pytest.mark.parametrize("seed", SEEDS)
def test_a_value_ends_where_a_json_parser_ends_it(seed):
    chance, out, verdicts = random.Random(seed), new_output(100_000), set()
    for _ in range(1500):
        data = b"[" + random_json.mutated(chance, random_json.value(chance).encode()) + b"]"
        try:
            expected = json.JSONDecoder(strict=False).raw_decode(data.decode("latin-1"))[1]
        except json.JSONDecodeError as error:
            expected = None if error.msg.startswith("Invalid \\") else -1
        if expected and not LENIENCIES.search(data):
            _, end = scan(np.frombuffer(bytearray(data + bytes(PADDING)), np.uint8), 0, out)
            assert max(end, -1) == expected, data
            verdicts.add(end > 0)
    assert verdicts == {True, False}


@pytest.mark.parametrize("seed", SEEDS)
def test_names_and_args_are_those_of_a_json_parser(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(gather, "PIECE_BYTES", 10 ** (3 + seed))
    chance, events = random.Random(seed), []
    for _ in range(400):
        args = random_json.members(chance) | chance.choice([{}, {"Call stack": random_json.value(chance, 1)}])
        members = {"ph": '"i"', "ts": "1", "name": random_json.string(chance), "other": random_json.value(chance)}
        events.append(random_json.object_of(chance, members | {"args": random_json.object_of(chance, args)}))
    result, expected = decode(tmp_path, array_of(events)), json.loads(array_of(events))
    assert result.names == [event["name"] for event in expected]
    assert result.args(result.part.slices) == [event["args"] for event in expected]
    assert result.notes == {}


@pytest.mark.parametrize("seed", SEEDS)
def test_times_are_exact(tmp_path, seed):
    chance = random.Random(seed)
    times = [random_json.number(chance, 17) for _ in range(2000)] + ["0.0005", "-0.0005", "0.00049", "0e999", "1e-999"]
    events = ['{"ph": "i", "ts": %s}' % chance.choice([time, f'"{time}"']) for time in times]  # noqa: UP031
    expected = [scaled(time, 3) for time in times]
    valid = [time for time in expected if abs(time) < LATEST_NS]
    result = decode(tmp_path, array_of(events))
    assert result.part.slices["start_ns"].to_pylist() == valid
    assert result.notes == {"malformed-event": len(expected) - len(valid)}


def test_counter_values_are_the_nearest_floats(tmp_path):
    chance = random.Random(0)
    values = [random_json.number(chance, 17) for _ in range(2000)] + ["1e-999", '"7."', '"007"']
    result = decode(tmp_path, array_of(f'{{"ph": "C", "ts": 1, "args": {{"value": {value}}}}}' for value in values))
    kept = [float(value.strip('"')) for value in values if abs(scaled(value.strip('"'), 0)) <= 1 << 53]
    assert result.part.counters["value"].to_pylist() == kept


def test_only_the_very_key_gives_a_member(tmp_path):
    near = dict.fromkeys(random_json.KEYS, 99) | {"nested": {"Task Id": 99}, "list": [{"Task Id": 99}]}
    events = [kernel("a", 1, 1, task=5, **near), kernel("b", 2, 1, task="6", **near), kernel("c", 3, 1, task=[7])]
    assert rows(decode(tmp_path, ASCEND + events).part.tasks, "stream_id", "task_id") == [(2, 5), (2, 6), (2, None)]


def test_more_names_than_slots_stay_distinct(tmp_path):
    """Most of these share a slot with another, and differ from it in a byte or two."""
    names = [f"{'x' * (number % 19)}{number % 70_000}" for number in range(90_000)]
    assert decode(tmp_path, [{"ph": "i", "ts": 1, "name": name} for name in names]).names == names


def test_a_call_stack_is_a_column_of_slices_and_stays_in_the_args_of_tasks(tmp_path):
    stack = {"Call stack": "/home/ada/a.py(1): f"}
    events = [*ASCEND, complete("host", 1, 1, args=stack), kernel("device", 2, 1, **stack)]
    result = decode(tmp_path, events)
    assert result.part.slices["call_stack"].to_pylist() == [stack["Call stack"]]
    assert result.args(result.part.tasks) == [events[-1]["args"] | {"Call stack": "~/a.py(1): f"}]


def test_no_damage_takes_the_scanner_out_of_bounds():
    command = [sys.executable, "-m", "tests.decoders.trace.fuzz_scanner", "100"]
    subprocess.run(command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1", "PYTHONSAFEPATH": ""}, check=True)


def test_the_server_imports_neither_the_decoders_nor_llvm():
    program = "import sys, npuscope.cli.serving, npuscope.jobs.queue; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "npuscope.jobs.queue" in loaded
    assert not {"npuscope.decoders.formats", "llvmlite", "numba"} & set(loaded)
