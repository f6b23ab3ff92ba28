"""Compiled code is cached, and a cache that is stale, damaged or unwritable never gives a wrong result or an error."""

import os
import subprocess
import sys

import pytest

LOOP = """
from npuscope.runtime.compiled import compiled
from helper import factor

@compiled(0)
def times(number):
    return number * factor()
"""
HELPER = """
from npuscope.runtime.compiled import inlined

@inlined
def factor():
    return {}
"""


@pytest.fixture
def start(tmp_path):
    """Imports the loop in a new process. Gives its result, and whether it came from the cache."""
    (tmp_path / "loop.py").write_text(LOOP)

    def run(factor, **places):
        (tmp_path / "helper.py").write_text(HELPER.format(factor))
        program = "from loop import times; assert times.signatures; print(times(2), len(times.stats.cache_hits))"
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONSAFEPATH": ""} | places
        command = [sys.executable, "-B", "-c", program]
        result, hits = subprocess.check_output(command, cwd=tmp_path, env=variables).split()
        return int(result), bool(int(hits))

    return run


def test_the_cache_is_used_until_a_helper_changes(start):
    assert [start(3), start(3), start(4)] == [(6, False), (6, True), (8, False)]


def test_a_damaged_cache_is_dropped(start, tmp_path):
    start(3)
    (code,) = tmp_path.glob("cache/*/*.nbc")
    code.write_bytes(b"")
    assert start(3) == (6, False)
    assert not code.exists()


def test_there_need_be_no_place_for_a_cache(start, tmp_path):
    (tmp_path / "__pycache__").touch()
    assert start(3, NUMBA_CACHE_DIR=f"{os.devnull}/cache", XDG_CACHE_HOME=os.devnull) == (6, False)
