import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import psutil
import pytest
from click.testing import CliRunner

from npuscope.cli.main import cli
from npuscope.errors import LimitExceeded, WorkerCrashed
from npuscope.jobs import memory_budget
from npuscope.jobs.isolation import Isolation
from npuscope.limits import GIB, MIB, Limits
from npuscope.runtime import resources
from tests.reliability.stages import die_while_replying, hold_memory, niceness
from tests.reliability.watching import until, workers


def run(stage, progress=lambda _: None, **limits):
    return Isolation(Limits(decode_seconds=60, **limits)).run(stage, progress)


@pytest.mark.parametrize(("exit_code", "cause"), [(None, "killed"), (3, "exit code 3")])
def test_a_worker_that_dies_while_sending_its_result_is_a_crash_and_not_a_hang(exit_code, cause):
    with pytest.raises(WorkerCrashed, match=cause):
        run(partial(die_while_replying, exit_code))


def test_workers_have_the_servers_priority():
    assert run(niceness) == os.nice(0)


def test_workers_share_one_memory_budget_and_the_largest_waits_its_turn():
    holding = threading.Event()
    with ThreadPoolExecutor() as threads:
        small = threads.submit(run, partial(hold_memory, 150 * MIB, 6), lambda _: holding.set(), decode_bytes=400 * MIB)
        assert holding.wait(60)
        began, _ = run(partial(hold_memory, 300 * MIB, 1), decode_bytes=400 * MIB)
    assert began > small.result()[1]


def test_the_default_budget_is_within_the_containers_limit(monkeypatch):
    own = psutil.Process().memory_info()
    monkeypatch.setattr(
        memory_budget, "usable_memory", lambda: (own.rss - own.shared + 200 * MIB) / memory_budget.DEFAULT_SHARE
    )
    run(partial(hold_memory, 50 * MIB, 0.3))
    with pytest.raises(LimitExceeded, match="out of memory"):
        run(partial(hold_memory, 300 * MIB, 30))


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "250000 100000", "memory.max": MIB}, 3, MIB),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, None),
        (
            "0::/a/b",
            {"a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000", "a/b/memory.max": GIB, "a/memory.max": MIB},
            1,
            MIB,
        ),
        (
            "4:memory:/docker/id\n2:cpu,cpuacct:/docker/id\n0::/",
            {"cpu/cpu.cfs_quota_us": 400000, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": MIB},
            4,
            MIB,
        ),
        (
            "4:memory:/\n2:cpu:/",
            {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": 2**63 - 4096},
            64,
            None,
        ),
    ],
)
def test_a_containers_limits_are_read(tmp_path, monkeypatch, membership, files, cores, memory):
    for name, content in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    monkeypatch.setattr(resources, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert resources.usable_cores.__wrapped__() == cores
    assert resources.usable_memory.__wrapped__() == (memory or psutil.virtual_memory().total)


@pytest.mark.long
def test_compare_exits_2_when_a_decoding_process_is_killed(tmp_path, trace):
    (path := tmp_path / "trace_view.json").write_bytes(trace[0])
    command = [sys.executable, "-m", "npuscope", "compare", path, path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            (decoder,) = until(psutil.Process(process.pid).children)
            until(lambda: workers(SimpleNamespace(process=decoder)))[-1].kill()
            message = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert (process.returncode, "The decoder crashed" in message) == (2, True), message


@pytest.mark.parametrize("fault", [MemoryError, KeyError, KeyboardInterrupt])
def test_no_fault_in_compare_looks_like_a_regression(monkeypatch, fault):
    def fail(*_):
        raise fault

    monkeypatch.setattr("npuscope.open", fail)
    assert CliRunner().invoke(cli, ["compare", __file__, __file__]).exit_code == 2
