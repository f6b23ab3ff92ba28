"""The critical path beside HolisticTraceAnalysis, and what the graph and a what-if cost beside the import."""

import csv
import re
import time
from functools import partial
from pathlib import Path

import numpy as np

from scripts.benchmark.bench import Bench, Client
from scripts.benchmark.measuring import median_time, run, timed
from scripts.benchmark.results import expect, megabytes, seconds
from scripts.benchmark.workloads import repeat_trace
from tests.synthetic.database import write_database

REAL_TRACE, FIRST_STEP, STEPS = "gpu/resnet-full-queue.json.gz", 101, 5
SLICES, REPEATED_BYTES = 2_000_000, 110_000_000
PEER = "HolisticTraceAnalysis"
PEER_PATH = """
import sys, time
from hta.trace_analysis import TraceAnalysis
steps = int(sys.argv[2]), int(sys.argv[3])
began = time.perf_counter()
analysis = TraceAnalysis(trace_dir=sys.argv[1])
loaded = time.perf_counter()
graph, _ = analysis.critical_path_analysis(rank=0, annotation="ProfilerStep", instance_id=steps)
rows = graph.get_critical_path_breakdown()
print(loaded - began, time.perf_counter() - loaded, 1000 * rows["duration"].sum())
"""


def step_time(bench: Bench) -> None:
    path, slices = bench.folder / "ascend_pytorch_profiler_0.db", bench.sized(SLICES, 5000)
    write_database(path, slices, seed=1)
    with bench.server() as client:
        profile, cost = bench.import_cost(client, path)
        first = timed(lambda: client.get(profile, "/account"))
        work = f"A server's first `/account`, {slices:,} slices: loads numba and builds the graph"
        bench.results.row(work, seconds(first), f"the import: {seconds(cost.seconds)}", f"{first / cost.seconds:.2f}×")
        for key, value in (("cause", "compute"), ("cause", "host-dispatch"), ("name", "aten::")):
            predict = partial(client.get, profile, "/what-if", factor=0.5, **{key: value})
            expect("whether the what-if scaled anything", predict()["selected"] > 0, True)
            taken = median_time(predict, bench.runs)
            bench.results.within(f"A further what-if, `{key}={value}`", taken, "the import", cost.seconds, 0.1)
        if bench.corpus:
            for size in sorted({0, int(REPEATED_BYTES * bench.scale)}):
                trace = _repeated(bench.corpus / REAL_TRACE, bench.folder / f"trace-{size}", size)
                _critical_path(bench, client, trace, FIRST_STEP + 1)
                if not size:
                    _critical_path(bench, client, trace, None)


def _repeated(original: Path, folder: Path, size_bytes: int) -> Path:
    """At least one copy. Each has its own step numbers."""
    folder.mkdir()
    path = folder / "trace.json"
    copies = repeat_trace(original, path, size_bytes)
    pieces = re.split(rb"(?<=ProfilerStep#)(\d+)", path.read_bytes())
    steps = [int(step) for step in pieces[1::2]]
    pieces[1::2] = [b"%d" % (step + 100 * (place * copies // len(steps))) for place, step in enumerate(steps)]
    path.write_bytes(b"".join(pieces))
    return path


def _critical_path(bench: Bench, client: Client, trace: Path, step: int | None) -> None:
    """Every row of one step's path, or of all steps'. Neither tool's start-up counts."""

    def ours() -> list[float]:
        profile, loading = client.upload(trace)
        began = time.perf_counter()
        reply = client.fetch(profile, "/critical-path.csv", **({"step": step} if step else {}))
        finding, rows = time.perf_counter() - began, csv.DictReader(reply.decode("utf-8-sig").splitlines())
        return [loading, finding, sum(int(row["duration_ns"]) for row in rows)]

    def theirs(python: Path) -> list[float]:
        places = [step - FIRST_STEP] * 2 if step else [0, STEPS - 1]
        return list(map(float, run([python, "-c", PEER_PATH, trace.parent, *map(str, places)]).split()[-3:]))

    loading, finding, length = np.median([ours() for _ in range(bench.runs)], axis=0).tolist()
    peer_loading = peer_finding = 0.0
    if python := bench.peers.hta_python:
        runs = 1 if trace.stat().st_size > REPEATED_BYTES / 2 else bench.runs
        peer_loading, peer_finding, peer_length = np.median([theirs(python) for _ in range(runs)], axis=0).tolist()
        if step:  # Over all five steps, the peer's path is about one step shorter than the run.
            expect("the length of the path, in ms", round(length / 1e6), round(peer_length / 1e6))
    work = f"Critical path of {'one step' if step else 'all steps'}, from a trace of {megabytes(trace.stat().st_size)}"
    bench.results.faster(work, loading + finding, PEER, peer_loading + peer_finding, 20)
    bench.results.faster("the same, once the trace is loaded", finding, PEER, peer_finding, 20)
