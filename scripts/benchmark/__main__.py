"""Times npuscope beside its peers in one run, and prints a Markdown table. Run it as `python -m scripts.benchmark`."""

import argparse
import os
import platform
import tempfile
from collections.abc import Callable
from pathlib import Path

import psutil

from scripts.benchmark import (
    attribution,
    cluster,
    commands,
    communication,
    diagnosis,
    frames,
    imports,
    models,
    queries,
    reads,
    snapshots,
    step_time,
    wide,
)
from scripts.benchmark.bench import Bench, Peers
from scripts.benchmark.results import HEADING, Results

SECTIONS: dict[str, Callable[[Bench], None]] = {
    "traces": imports.traces,
    "real-trace": imports.real_trace,
    "captures": imports.captures,
    "ranks": imports.ranks,
    "databases": imports.databases,
    "graphs": imports.graphs,
    "models": models.models,
    "snapshots": snapshots.snapshots,
    "snapshot-page": snapshots.snapshot_page,
    "timeline": reads.timeline,
    "tables": reads.tables,
    "sql": queries.queries,
    "attribution": attribution.import_and_routes,
    "step-time": step_time.step_time,
    "commands": commands.commands,
    "diagnose": diagnosis.diagnosis,
    "page": frames.frames,
    "cluster": cluster.workers,
    "communication": communication.summaries,
    "wide": wide.routes_and_commands,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.benchmark", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--scale", type=float, default=1, help="of every input; the targets hold for 1")
    parser.add_argument("--runs", type=int, default=3, help="of which the median is taken")
    parser.add_argument("--perfetto", type=Path, help="trace_processor_shell")
    parser.add_argument("--msprof", type=Path, help="a checkout of Ascend/msprof")
    parser.add_argument("--analyze-python", type=Path, help="a Python that has msprof-analyze")
    parser.add_argument("--memsnapdump", type=Path, help="scripts/MemSnapDump in a checkout of Ascend/msinsight")
    parser.add_argument("--hta-python", type=Path, help="a Python that has HolisticTraceAnalysis")
    parser.add_argument("--corpus", type=Path, default=os.environ.get("NPUSCOPE_CORPUS") or None)
    options = parser.parse_args()

    os.umask(0o027)  # msprof refuses folders that others can write
    hardware = f"{os.cpu_count()} cores, {platform.machine()}, {psutil.virtual_memory().total / 2**30:.0f} GiB"
    print(f"{hardware}, Python {platform.python_version()}\n\n{HEADING}")
    peers = Peers(options.perfetto, options.msprof, options.analyze_python, options.memsnapdump, options.hta_python)
    results = Results()
    for section in options.only:
        with tempfile.TemporaryDirectory(prefix="npuscope-benchmark-") as folder:
            SECTIONS[section](Bench(Path(folder), options.scale, options.runs, peers, options.corpus, results))
    if options.scale == 1:
        print(f"\nTargets missed: {len(results.missed)}.")


if __name__ == "__main__":
    main()
