"""Runs the other tools on the same bytes."""

import http.client
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from scripts.benchmark.measuring import Cost, median_time, peak_memory, run, timed
from scripts.benchmark.results import expect

LOAD_DATABASE = """
import sys, time, types
from msprof_analyze.compare_tools.compare_backend.profiling_parser.npu_profiling_db_parser import NPUProfilingDbParser
from msprof_analyze.prof_common.constant import Constant
switches = "profiling operator memory communication api kernel".split()
options = types.SimpleNamespace(**{f"enable_{switch}_compare": True for switch in switches})
options.use_kernel_type, options.max_kernel_num = False, None
began = time.perf_counter()
NPUProfilingDbParser(options, {Constant.PROFILER_DB_PATH: sys.argv[1]})._prepare_data()
print(time.perf_counter() - began)
"""


def perfetto_import(shell: Path, trace: Path, runs: int) -> Cost:
    command: list[str | Path] = [shell, "query", trace, "SELECT count(*) FROM slice"]
    return Cost(median_time(lambda: run(command), runs), peak_memory(command))


def msprof_export(checkout: Path, capture: Path, kernels: int) -> Cost:
    """It writes into the capture, so each run gets a copy."""
    copy = capture.with_name(f"copy-{time.time_ns()}") / capture.name
    script = checkout / "analysis/msprof/msprof.py"
    command: list[str | Path] = [sys.executable, script, "export", "summary", "-dir", copy]
    shutil.copytree(capture, copy)
    os.sync()
    taken = timed(lambda: run(command))
    summaries = copy.glob("mindstudio_profiler_output/op_summary*.csv")
    expect("msprof's kernels", sum(len(path.read_bytes().splitlines()) - 1 for path in summaries), kernels)
    shutil.rmtree(copy)
    shutil.copytree(capture, copy)
    peak = peak_memory(command)
    shutil.rmtree(copy.parent)
    return Cost(taken, peak)


def analyze_load(python: Path, database: Path) -> float:
    """The part of its loader that reads rows, without start-up."""
    return float(run([python, "-c", LOAD_DATABASE, database]).split()[-1])


class PerfettoServer:
    def __init__(self, port: int) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port)

    def query(self, sql: str) -> bytes:
        text = sql.encode().ljust(128)  # so that its length is always a varint of two bytes
        self.connection.request("POST", "/query", bytes([0x0A, len(text) & 0x7F | 0x80, len(text) >> 7]) + text)
        reply = self.connection.getresponse().read()
        if b"Traceback" in reply:
            raise SystemExit(f"Perfetto refused a query: {reply!r}")
        return reply


@contextmanager
def perfetto_server(shell: Path, trace: Path) -> Iterator[PerfettoServer]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command: list[str | Path] = [shell, "--httpd", "--http-ip-address", "127.0.0.1", "--http-port", str(port), trace]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        server = PerfettoServer(port)
        try:
            while process.poll() is None and server.connection.sock is None:
                time.sleep(0.1)
                with suppress(ConnectionRefusedError):
                    server.connection.connect()
            with closing(server.connection):
                yield server
        finally:
            process.kill()
