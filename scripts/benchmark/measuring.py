"""Clocks and memory meters, the same for npuscope and its peers."""

import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SAMPLE_SECONDS = 0.02


@dataclass
class Cost:
    seconds: float = 0
    peak_bytes: int = 0


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def median_time(work: Callable[[], object], runs: int) -> float:
    return statistics.median(timed(work) for _ in range(runs))


@contextmanager
def watching_memory(pid: int) -> Iterator[Cost]:
    """The peak over a process and its descendants. Pages that they share count once, and mapped files count."""
    cost, done, root = Cost(), threading.Event(), psutil.Process(pid)

    def sample() -> None:
        while not done.wait(SAMPLE_SECONDS):
            with suppress(psutil.Error):
                used = (process.memory_full_info() for process in [root, *root.children(recursive=True)])
                cost.peak_bytes = max(cost.peak_bytes, sum(getattr(info, "pss", info.rss) for info in used))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        yield cost
    finally:
        done.set()
        sampler.join()


def run(command: Sequence[str | Path], exit_codes: Sequence[int] = (0,)) -> str:
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    if result.returncode not in exit_codes:
        raise SystemExit(f"{command[0]} exited with {result.returncode}: {result.stderr}")
    return result.stdout


def peak_memory(command: Sequence[str | Path]) -> int:
    """Sampling slows what it watches, so memory is never taken from a timed run."""
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        watching_memory(process.pid) as cost,
    ):
        process.wait()
    return cost.peak_bytes
