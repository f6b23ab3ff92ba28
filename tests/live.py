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

START_SECONDS, STOP_SECONDS = 90, 40


@dataclass
class LiveProcess:
    process: subprocess.Popen[str]
    log_file: Path
    url: str = ""
    """A server's address."""

    def log(self) -> str:
        return self.log_file.read_text()


@contextmanager
def _launched(launcher: Sequence[str], *args: str, env: Mapping[str, str] | None) -> Iterator[LiveProcess]:
    """Runs an npuscope command, with no setting taken from the caller's own variables."""
    variables = {name: value for name, value in os.environ.items() if not name.startswith("NPUSCOPE_")} | dict(
        env or {}
    )
    command = [*launcher, sys.executable, "-m", "npuscope", *args]
    with (
        tempfile.NamedTemporaryFile("w", suffix=".log") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=variables, text=True) as process,
    ):
        try:
            yield LiveProcess(process, Path(log.name))
        finally:
            process.terminate()
            try:
                process.wait(STOP_SECONDS)
            finally:
                process.kill()


@contextmanager
def live_server(
    data_dir: Path, *args: str, env: Mapping[str, str] | None = None, launcher: Sequence[str] = ()
) -> Iterator[LiveProcess]:
    """Serves on a free loopback port. `launcher` goes before the command, as taskset does."""
    with _launched(launcher, "serve", "--port=0", f"--data-dir={data_dir}", *args, env=env) as server:
        assert server.process.stdout is not None
        if not (address := re.search(r"http://\S+", server.process.stdout.readline())):
            server.process.wait(STOP_SECONDS)
            raise RuntimeError(f"The server did not start: {server.log()}")
        server.url = address[0]
        httpx.get(f"{server.url}/healthz", timeout=START_SECONDS, trust_env=False).raise_for_status()
        yield server


@contextmanager
def live_worker(
    data_dir: Path, env: Mapping[str, str], *, jobs: int = 1, launcher: Sequence[str] = ()
) -> Iterator[LiveProcess]:
    with _launched(launcher, "worker", f"--jobs={jobs}", f"--data-dir={data_dir}", env=env) as worker:
        deadline = time.monotonic() + START_SECONDS
        while "worker ready" not in worker.log():
            if worker.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The worker did not start: {worker.log()}")
            time.sleep(0.05)
        yield worker
