"""The critical path beside HolisticTraceAnalysis, and what the graph and a what-if cost beside the import."""

import csv
import shutil
import statistics
from functools import partial
from pathlib import Path

from scripts.benchmark.bench import Bench, Client
from scripts.benchmark.measuring import median_time, run, timed
from scripts.benchmark.results import expect, seconds
from tests.synthetic.database import write_database

REAL_TRACE, STEP, STEPS_BEFORE = "gpu/resnet-full-queue.json.gz", 102, 1
SLICES = 2_000_000
PEER_PATH = """
import sys, time
from hta.trace_analysis import TraceAnalysis
began = time.perf_counter()
analysis = TraceAnalysis(trace_dir=sys.argv[1])
graph, _ = analysis.critical_path_analysis(rank=0, annotation="ProfilerStep", instance_id=int(sys.argv[2]))
rows = graph.get_critical_path_breakdown()
print(time.perf_counter() - began, 1000 * rows["duration"].sum())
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
            _critical_path(bench, client, bench.corpus / REAL_TRACE)


def _critical_path(bench: Bench, client: Client, trace: Path) -> None:
    """From the file to every row of one step's path. Neither tool's start-up counts."""
    lengths = []

    def ours() -> None:
        rows = client.fetch(client.upload(trace)[0], "/critical-path.csv", step=STEP).decode("utf-8-sig").splitlines()
        lengths.append(sum(int(row["duration_ns"]) for row in csv.DictReader(rows)))

    taken, theirs = median_time(ours, bench.runs), None
    if python := bench.peers.hta_python:
        (folder := bench.folder / "peer").mkdir()
        shutil.copy(trace, folder)
        replies = [run([python, "-c", PEER_PATH, folder, str(STEPS_BEFORE)]).split()[-2:] for _ in range(bench.runs)]
        theirs = statistics.median(float(reply[0]) for reply in replies)
        expect("the two paths' lengths, in ms", round(lengths[0] / 1e6), round(float(replies[0][1]) / 1e6))
    bench.results.faster(
        "One step's critical path, from a real Kineto trace", taken, "HolisticTraceAnalysis", theirs, 20
    )
