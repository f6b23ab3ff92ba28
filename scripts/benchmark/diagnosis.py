"""`npuscope diagnose` from files to answer, beside the vendor's advisor."""

import json
import os
import re
import shutil
import sys
import time
from pathlib import Path

from scripts.benchmark.bench import Bench
from scripts.benchmark.measuring import median_time, run, timed
from scripts.benchmark.results import expect, megabytes
from scripts.benchmark.workloads import SHIFT_SECONDS, repeat_trace

REAL_RUN, FIRST_STEP = "exports/torch-text-two-ranks/rank0_ascend_pt", 50
TRACE_BYTES = 100_000_000
_SECONDS = re.compile(r"(?<![\d.])\d{10}(?=\d{6}\.\d)")


def diagnosis(bench: Bench) -> None:
    if not bench.corpus:
        bench.results.row("Diagnosis of a real run", "skipped: no corpus")
        return
    folder = bench.folder / "run" / Path(REAL_RUN).name
    steps = _repeat_run(bench.corpus / REAL_RUN, folder, bench.sized(TRACE_BYTES))
    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())

    def diagnose() -> None:
        cache = f"NPUSCOPE_CACHE_DIR={bench.folder / f'cache-{time.time_ns()}'}"
        found = json.loads(
            run(["env", cache, sys.executable, "-m", "npuscope", "diagnose", folder, "--format", "json"])
        )
        expect("the diagnosis's steps", found["account"]["step_count"], steps)
        expect("a rule that needs the kernel CSV", "fp32-cube" in [one["code"] for one in found["advice"]], True)

    diagnose()  # the first run after an install compiles
    os.sync()
    ours = median_time(diagnose, bench.runs)
    theirs = (
        _advisor(bench.peers.analyze_python, folder, bench.folder / "advice") if bench.peers.analyze_python else None
    )
    work = f"`npuscope diagnose` on a real run, repeated to {megabytes(size)} and {steps} steps"
    bench.results.faster(work, ours, "`msprof-analyze advisor all`", theirs, 10)


def _advisor(python: Path, folder: Path, output: Path) -> float:
    output.mkdir()
    taken = timed(lambda: run([python.with_name("msprof-analyze"), "advisor", "all", "-d", folder, "-o", output]))
    expect("the advisor's reports", len(list(output.glob("*.html"))), 1)
    return taken


def _repeat_run(original: Path, folder: Path, trace_bytes: int) -> int:
    """Its one step over and over, in the trace and in every file of events. Returns the number of steps."""
    shutil.copytree(original, folder, copy_function=shutil.copyfile)
    for place in (folder, *filter(Path.is_dir, folder.rglob("*"))):
        place.chmod(0o750)
    (trace,) = folder.rglob("trace_view.json")
    copies = repeat_trace(original / trace.relative_to(folder), trace, trace_bytes)
    steps = iter(range(FIRST_STEP, FIRST_STEP + copies))
    trace.write_bytes(re.sub(rb"ProfilerStep#\d+", lambda _: b"ProfilerStep#%d" % next(steps), trace.read_bytes()))

    def later(text: str, copy: int) -> str:
        text = _SECONDS.sub(lambda seconds: str(int(seconds[0]) + copy * SHIFT_SECONDS), text)
        return re.sub(rf'(?m)(^|"step){FIRST_STEP}(?=[,"])', rf"\g<1>{FIRST_STEP + copy}", text)

    for path in trace.parent.glob("*.csv"):
        if not path.name.endswith("_statistic.csv"):
            header, _, rows = path.read_text().partition("\n")
            path.write_text(f"{header}\n" + "".join(later(rows, copy) for copy in range(copies)))
    for path in trace.parent.glob("communication*.json"):
        each = [json.loads(later(path.read_text(), copy)) for copy in range(copies)]
        path.write_text(json.dumps({step: calls for one in each for step, calls in one.items()}))
    return copies
