"""Compiled code is cached, and a cache that is stale, damaged or unwritable never gives a wrong result or an error."""

import os
import subprocess
import sys

import numpy as np
import pytest

from npuscope.runtime.compiled import compiled, read_only

LOOP = """
from npuscope.runtime.compiled import compiled
from helper import factor

@compiled(0)
def times(number: int) -> int:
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
    """Imports the loop in a new process. Gives its result, and whether it ran without numba, from the cache."""
    (tmp_path / "loop.py").write_text(LOOP)

    def run(factor, **places):
        (tmp_path / "helper.py").write_text(HELPER.format(factor))
        program = "import sys; from loop import times; print(times(2), int('numba' not in sys.modules))"
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONSAFEPATH": ""} | places
        command = [sys.executable, "-B", "-c", program]
        result, hits = subprocess.check_output(command, cwd=tmp_path, env=variables).split()
        return int(result), bool(int(hits))

    return run


def test_the_cache_is_used_until_a_helper_changes(start):
    assert [start(3), start(3), start(4)] == [(6, False), (6, True), (8, False)]


@pytest.mark.parametrize("damage", [lambda code: b"", lambda code: code[:-9], lambda code: code[:200] + code[:199:-1]])
def test_a_damaged_cache_is_replaced(start, tmp_path, damage):
    start(3)
    (code,) = tmp_path.glob("cache/compiled/*.o")
    code.write_bytes(damage(code.read_bytes()))
    assert [start(3), start(3)] == [(6, False), (6, True)]


def test_there_need_be_no_place_for_a_cache(start, tmp_path):
    (tmp_path / "__pycache__").touch()
    assert start(3, NUMBA_CACHE_DIR=f"{os.devnull}/cache", XDG_CACHE_HOME=os.devnull) == (6, False)


PRELOADED = """
import numpy as np, psutil
import npuscope.jobs.compiled_loops
from npuscope.columns.depths import call_tree

parents = call_tree(np.zeros(3, np.int32), np.array([0, 1, 9]), np.array([5, 2, 1])).parents
regions = [region for region in psutil.Process().memory_maps() if "libllvmlite" in region.path]
print(*parents, sum(region.rss for region in regions) >> 20)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only there are the linker's pages given back")
def test_preloaded_loops_run_without_the_linker_in_memory():
    *parents, linker_mib = map(int, subprocess.check_output([sys.executable, "-c", PRELOADED]).split())
    assert parents == [-1, 0, -1]
    assert linker_mib < 15


@compiled(read_only(np.int64), np.empty(0, np.int32))
def running_sums(values, sums) -> tuple[int, int]:
    total = 0
    for row in range(len(values)):
        total += values[row]
        sums[row] = total
    return total, len(values)


def test_an_array_that_is_only_read_may_be_narrower_or_strided():
    sums = np.zeros(3, np.int32)
    assert running_sums(np.arange(6, dtype=np.int16)[::-2], sums) == (9, 3)
    assert sums.tolist() == [5, 8, 9]


@pytest.mark.parametrize(
    ("values", "sums"),
    [
        (np.ones(2), np.zeros(2, np.int32)),
        (np.ones((1, 2), int), np.zeros(2, np.int32)),
        (np.ones(2, int), np.zeros(2, np.int64)),
        (np.ones(2, int), np.zeros(4, np.int32)[::2]),
        (np.ones(2, int), np.frombuffer(bytes(8), np.int32)),
    ],
)
def test_an_array_that_the_code_would_misread_is_refused(values, sums):
    with pytest.raises(TypeError):
        running_sums(values, sums)
