"""From the first uploaded byte to `ready`."""

import statistics
import sys
import time
from pathlib import Path
from typing import Any

from scripts.benchmark import peers
from scripts.benchmark.bench import Bench, Client
from scripts.benchmark.measuring import Cost, median_time, run
from scripts.benchmark.results import expect, megabytes, seconds
from scripts.benchmark.workloads import gzipped, repeat_trace
from tests.synthetic.captures import write_large_capture
from tests.synthetic.database import write_database
from tests.synthetic.graph_writer import write_om
from tests.synthetic.plans import sound_plan
from tests.synthetic.trace import write_trace

TRACE_BYTES, KERNELS, DATABASE_SLICES, NODES, RANK_KERNELS = 500_000_000, 200_000, 2_000_000, 10_000, 20_000
REAL_TRACES = {
    "Ascend": "exports/torch-text-two-ranks/rank0_ascend_pt/ASCEND_PROFILER_OUTPUT/trace_view.json",
    "Kineto": "gpu/resnet-full-queue.json.gz",
}
EVENT_TABLES = ("tasks", "slices", "counters", "flows")
OPEN_IN_PLACE = "import sys, npuscope; npuscope.open(sys.argv[1]).close()"
THREAD_TIMES = """
import pathlib, sys, tempfile, time
import npuscope.jobs.compiled_loops
from npuscope.importer.pipeline import ingest
from npuscope.limits import Limits
from npuscope.storage.upload_files import list_paths
with tempfile.TemporaryDirectory() as scratch:
    files, serial, total = list_paths([pathlib.Path(sys.argv[1])]), time.thread_time(), time.process_time()
    ingest(files, pathlib.Path(scratch), Limits(), lambda stage, progress: stage(progress), lambda _: None)
    print(time.thread_time() - serial, time.process_time() - total)
"""


def traces(bench: Bench) -> None:
    path = bench.folder / "trace_view.json"
    base, counts = _trace(bench, path, bench.sized(TRACE_BYTES, 100_000), bench.runs)
    _against_perfetto(bench, f"{megabytes(path.stat().st_size)} trace", path, base)
    _gzipped_against_perfetto(bench, path, counts)
    large, _ = _trace(bench, path, 10 * bench.sized(TRACE_BYTES, 100_000), 1)
    bench.results.within("Ten times that trace", large.seconds, "one tenth", base.seconds, 11)
    bench.results.under("The same, memory", large.peak_bytes, 4e9, memory=True)


def real_trace(bench: Bench) -> None:
    if not bench.corpus:
        bench.results.row("Real traces, repeated", "skipped: no corpus")
        return
    path = bench.folder / "trace.json"
    for maker, original in REAL_TRACES.items():
        copies = repeat_trace(bench.corpus / original, path, bench.sized(TRACE_BYTES))
        with bench.server() as client:
            once = client.upload(bench.corpus / original)[0]["counts"]
        counts = {table: copies * once[table] for table in EVENT_TABLES}
        work = f"A real {maker} trace, repeated to {megabytes(path.stat().st_size)}"
        _against_perfetto(bench, work, path, _import_expecting(bench, path, counts))
        _gzipped_against_perfetto(bench, path, counts)


def captures(bench: Bench) -> None:
    kernels, results = bench.sized(KERNELS), bench.results
    capture = write_large_capture(bench.folder / "capture", kernels, seed=1)
    with bench.server() as client:
        base = _capture(bench, client, capture, kernels)
        command = median_time(lambda: _upload_command(client, capture), bench.runs)
    theirs = peers.msprof_export(bench.peers.msprof, capture, kernels) if bench.peers.msprof else Cost()
    results.faster(f"Raw capture, {kernels:,} kernels", base.seconds, "msprof", theirs.seconds, 70)
    results.within("The same, memory", base.peak_bytes, "msprof", theirs.peak_bytes, 0.5, memory=True)
    results.within("The same by `npuscope upload`", command, "over HTTP", base.seconds, 2)
    _serial_share(bench, capture)
    with bench.server() as client:
        large = _capture(
            bench, client, write_large_capture(bench.folder / "large", 10 * kernels, seed=2), 10 * kernels, 1
        )
    results.within(
        f"{10 * kernels:,} kernels, in {megabytes(large.peak_bytes)}", large.seconds, "one tenth", base.seconds, 11
    )


def ranks(bench: Bench) -> None:
    kernels, costs = bench.sized(RANK_KERNELS), {}
    for rank in range(60):
        write_large_capture(bench.folder / f"ranks/rank{rank}", kernels, seed=rank, rank=rank)
        if rank + 1 in (6, 60):
            with bench.server() as client:
                costs[rank + 1] = _capture(bench, client, bench.folder / "ranks", (rank + 1) * kernels)
    bench.results.within(f"60 ranks of {kernels:,} kernels", costs[60].seconds, "6 ranks", costs[6].seconds, 11)


def databases(bench: Bench) -> None:
    path, slices = bench.folder / "ascend_pytorch_profiler_0.db", bench.sized(DATABASE_SLICES, 5000)
    written = write_database(path, slices, seed=1)
    with bench.server() as client:
        profile, cost = bench.import_cost(client, path)
    expect("the database's rows", (profile["counts"]["slices"], profile["counts"]["tasks"]), (slices, written.tasks))
    python = bench.peers.analyze_python
    theirs = statistics.median(peers.analyze_load(python, path) for _ in range(bench.runs)) if python else 0
    work = f"Database, {slices:,} slices, in {megabytes(cost.peak_bytes)}"
    bench.results.faster(work, cost.seconds, "msprof-analyze's reading of rows alone", theirs, 6)
    _serial_share(bench, path)


def graphs(bench: Bench) -> None:
    nodes, results = bench.sized(NODES), bench.results
    base, large = _graph(bench, nodes), _graph(bench, 10 * nodes)
    results.within(f"`.om` of {10 * nodes:,} nodes, checked", large.seconds, "one tenth", base.seconds, 12)
    results.within("The same, memory", large.peak_bytes, "one tenth", base.peak_bytes, 12, memory=True)
    results.under("The same, memory", large.peak_bytes, 2e9, memory=True)
    weights = bench.sized(2_000_000_000)
    heavy = _graph(bench, nodes, weights)
    work = f"`.om` with {megabytes(weights)} of weights, in {seconds(heavy.seconds)}: memory"
    results.row(
        work,
        megabytes(heavy.peak_bytes),
        f"its graph alone: {megabytes(base.peak_bytes)}",
        f"{heavy.peak_bytes / base.peak_bytes:.2f}×",
    )


def _trace(bench: Bench, path: Path, size: int, runs: int) -> tuple[Cost, dict[str, int]]:
    written = write_trace(path, size, seed=1)
    with bench.server() as client:
        profile, cost = bench.import_cost(client, path, runs)
        launched = 2 * client.get(profile, "/tasks", kind="compute", limit=1)["total"]  # from its call and its operator
        client.delete(profile)
    counts = profile["counts"]
    found = (counts["slices"] - counts["tasks"], counts["tasks"], counts["counters"])
    expect("the trace's events", found, (written.slices, written.tasks, written.counters))
    expect("the trace's arrows", counts["flows"] - launched, written.flows)
    return cost, counts


def _import_expecting(bench: Bench, path: Path, counts: dict[str, int]) -> Cost:
    with bench.server() as client:
        profile, cost = bench.import_cost(client, path)
        client.delete(profile)
    for table in EVENT_TABLES:
        expect(f"the {table} of {path.name}", profile["counts"][table], counts[table])
    return cost


def _gzipped_against_perfetto(bench: Bench, path: Path, counts: dict[str, int]) -> None:
    packed = gzipped(path)
    work = f"The same, gzipped to {megabytes(packed.stat().st_size)}"
    _against_perfetto(bench, work, packed, _import_expecting(bench, packed, counts))


def _against_perfetto(bench: Bench, work: str, path: Path, ours: Cost) -> None:
    theirs = peers.perfetto_import(bench.peers.perfetto, path, bench.runs) if bench.peers.perfetto else Cost()
    bench.results.faster(work, ours.seconds, "Perfetto", theirs.seconds, 2)
    bench.results.within("The same, memory", ours.peak_bytes, "Perfetto", theirs.peak_bytes, 0.5, memory=True)
    in_place = median_time(lambda: _open_in_place(bench, path), bench.runs)
    bench.results.faster("The same by `npuscope.open`, in a new Python", in_place, "Perfetto", theirs.seconds, 3)
    _serial_share(bench, path)


def _open_in_place(bench: Bench, path: Path) -> None:
    cache = bench.folder / f"cache-{time.time_ns()}"
    run(["env", f"NPUSCOPE_CACHE_DIR={cache}", sys.executable, "-c", OPEN_IN_PLACE, path])


def _serial_share(bench: Bench, path: Path) -> None:
    """More cores cannot shorten what the import's first thread does itself."""
    serial, total = map(float, run([sys.executable, "-c", THREAD_TIMES, path]).split())
    bench.results.row(
        "The same, CPU time on the first thread", seconds(serial), f"all: {seconds(total)}", f"{serial / total:.0%}"
    )


def _capture(bench: Bench, client: Client, folder: Path, kernels: int, runs: int | None = None) -> Cost:
    profile, cost = bench.import_cost(client, folder, runs)
    expect("the capture's kernels", client.get(profile, "/tasks", kind="compute", limit=1)["total"], kernels)
    client.delete(profile)
    return cost


def _upload_command(client: Client, path: Path) -> Any:
    return run([sys.executable, "-m", "npuscope", "upload", path, "--url", client.live.url])


def _graph(bench: Bench, nodes: int, weight_bytes: int = 0) -> Cost:
    path, model = bench.folder / "model.om", sound_plan(nodes, streams=8)
    write_om(path, [model], weight_bytes)
    with bench.server() as client:
        profile, cost = bench.import_cost(client, path, 1 if weight_bytes else None)
        (overlap,) = client.get(profile, "/checks", code="overlap")["items"]
        client.delete(profile)
    found = (profile["counts"]["nodes"], profile["counts"]["findings"], overlap["outcome"])
    expect("the model's nodes, findings and overlap check", found, (len(model.root.nodes), 0, "passed"))
    return cost
