"""A real server in a child process, for the tests, the benchmark and the screenshots."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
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
    command = [sys.executable, "-m", "app", "serve", "--port", "0", "--data-dir", str(data_dir), *args]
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
