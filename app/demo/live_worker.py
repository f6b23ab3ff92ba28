"""A real worker of a cluster in a child process, for the tests and the benchmark."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from app.demo.live_server import STOP_SECONDS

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
    command = [*launcher, sys.executable, "-m", "app", "worker", f"--jobs={jobs}", f"--data-dir={data_dir}"]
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
