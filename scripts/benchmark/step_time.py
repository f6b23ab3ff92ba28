"""The critical path beside HolisticTraceAnalysis, and what the graph and a what-if cost beside the import."""

import csv
import re
import sys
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
started = time.perf_counter()
from hta.trace_analysis import TraceAnalysis
first, last = int(sys.argv[2]), int(sys.argv[3])
began = time.perf_counter()
analysis = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
figures = [began - started, time.perf_counter() - began]
for steps in [(first, last)] + [(first + 1, last + 1)] * (first == last):
    began = time.perf_counter()
    graph, _ = analysis.critical_path_analysis(rank=0, annotation="ProfilerStep", instance_id=steps)
    rows = graph.get_critical_path_breakdown()
    figures += [time.perf_counter() - began, 1000 * rows["duration"].sum()]
print(*figures)
"""
OWN_PATH = """
import os, shutil, sys, time
began, figures = time.perf_counter(), []
import npuscope
for _ in range(2):
    with npuscope.open(sys.argv[1]) as profile:
        rows = profile.critical_path(step=int(sys.argv[2]) or None)
        figures += [time.perf_counter() - began, sum(rows["duration_ns"].to_pylist())]
    shutil.rmtree(os.environ["NPUSCOPE_CACHE_DIR"])
    began = time.perf_counter()
print(*figures)
"""
"""The first round includes the start-up. Both decode the file, since the cache is removed."""


def step_time(bench: Bench) -> None:
    path, slices = bench.folder / "ascend_pytorch_profiler_0.db", bench.sized(SLICES, 5000)
    write_database(path, slices, seed=1)
    with bench.server() as client:
        profile, cost = bench.import_cost(client, path)
        first = timed(lambda: client.get(profile, "/account"))
        work = f"A server's first `/account`, {slices:,} slices: builds the graph"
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
    """Every row of one step's path and then of the next one's, or of all steps'."""

    def in_python() -> list[float]:
        cache = f"NPUSCOPE_CACHE_DIR={bench.folder / 'path-cache'}"
        return list(map(float, run(["env", cache, sys.executable, "-c", OWN_PATH, trace, str(step or 0)]).split()))

    def over_http() -> list[float]:
        profile, loading = client.upload(trace)
        figures = [loading]
        for query in [{"step": step}, {"step": step + 1}] if step else [{}]:
            began = time.perf_counter()
            reply = client.fetch(profile, "/critical-path.csv", **query)
            finding, rows = time.perf_counter() - began, csv.DictReader(reply.decode("utf-8-sig").splitlines())
            figures += [finding, sum(int(row["duration_ns"]) for row in rows)]
        client.delete(profile)
        return figures

    def theirs(count: int) -> list[float]:
        if not bench.peers.hta_python:
            return [0.0] * count
        places = [step - FIRST_STEP] * 2 if step else [0, STEPS - 1]
        output = run([bench.peers.hta_python, "-c", PEER_PATH, trace.parent, *map(str, places)])
        return list(map(float, output.split()[-count:]))

    # The tools take turns, so that a slow spell of the machine costs both.
    turns = [(in_python(), figures := over_http(), theirs(len(figures) + 1)) for _ in range(bench.runs)]
    local, own, (start_up, *peer) = (np.median(runs, axis=0).tolist() for runs in zip(*turns, strict=True))
    expect("the path's length in Python", local[1::2], [own[2]] * 2)
    if bench.peers.hta_python:
        # Before the first step's first kernel, the peer counts 1.5 ms of the 5.8 ms of host time.
        is_alike = np.allclose(own[2::2], peer[2::2], rtol=0.005 if step else 0.01)
        expect("whether both paths are equally long", is_alike, True)
    work = f"Critical path of {'one step' if step else 'all steps'}, from a trace of {megabytes(trace.stat().st_size)}"
    bench.results.faster(f"{work}, in Python", local[2], PEER, peer[0] + peer[1], 20)
    bench.results.faster("the same, with both tools' start-up", local[0], PEER, start_up + peer[0] + peer[1], 20)
    bench.results.faster("the same over HTTP, with the upload", own[0] + own[1], PEER, peer[0] + peer[1], 20)
    bench.results.faster("the same, once the trace is loaded", own[1], PEER, peer[1], 20)
    if step:
        bench.results.faster("then that of the next step", own[3], PEER, peer[3], 20)
