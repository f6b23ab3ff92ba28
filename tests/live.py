"""Real servers and workers in child processes, for the tests, the benchmark and the screenshots."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

STOP_SECONDS = 40


@dataclass
class LiveServer:
    url: str
    process: subprocess.Popen[str]
    log_file: Path

    def log(self) -> str:
        return self.log_file.read_text()


@contextmanager
def live_server(data_dir: Path, *args: str, env: Mapping[str, str] | None = None) -> Iterator[LiveServer]:
    """Serves on a free loopback port, with no setting taken from the caller's own variables."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("NPUSCOPE_")}
    command = [sys.executable, "-m", "npuscope", "serve", "--port", "0", "--data-dir", str(data_dir), *args]
    with (
        tempfile.NamedTemporaryFile("w", suffix=".log") as log,
        subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=log, env=inherited | dict(env or {}), text=True
        ) as process,
    ):
        try:
            assert process.stdout is not None
            if not (address := re.search(r"http://\S+", process.stdout.readline())):
                process.wait(STOP_SECONDS)
                raise RuntimeError(f"The server did not start: {Path(log.name).read_text()}")
            httpx.get(f"{address[0]}/healthz", timeout=STOP_SECONDS, trust_env=False).raise_for_status()
            yield LiveServer(address[0], process, Path(log.name))
        finally:
            process.terminate()
            try:
                process.wait(STOP_SECONDS)
            finally:
                process.kill()


START_SECONDS = 90


@dataclass
class LiveWorker:
    process: subprocess.Popen[bytes]
    log_file: Path

    def log(self) -> str:
        return self.log_file.read_text()


@contextmanager
def live_worker(
    data_dir: Path, env: Mapping[str, str], *, jobs: int = 1, launcher: Sequence[str] = ()
) -> Iterator[LiveWorker]:
    """`launcher` goes before the command, as taskset does."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("NPUSCOPE_")} | dict(env)
    command = [*launcher, sys.executable, "-m", "npuscope", "worker", f"--jobs={jobs}", f"--data-dir={data_dir}"]
    with tempfile.NamedTemporaryFile(suffix=".log") as log:
        worker = LiveWorker(subprocess.Popen(command, stderr=log, env=variables), Path(log.name))
        try:
            deadline = time.monotonic() + START_SECONDS
            while "worker ready" not in worker.log():
                if worker.process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"The worker did not start: {worker.log()}")
                time.sleep(0.05)
            yield worker
            worker.process.terminate()
            worker.process.wait(STOP_SECONDS)
        finally:
            worker.process.kill()
            worker.process.wait()
