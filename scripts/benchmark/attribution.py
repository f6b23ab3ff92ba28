"""What attribution adds to an import, and its routes on two million slices."""

import shutil
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import duckdb

from npuscope.demo.capture.write import write_capture
from npuscope.demo.encoder import encoder
from npuscope.demo.sample import encoder_work
from npuscope.importer import assemble, pipeline
from npuscope.limits import Limits
from npuscope.storage.profile import Profile
from npuscope.storage.upload_files import list_paths
from scripts.benchmark.bench import Bench
from scripts.benchmark.measuring import median_time, timed
from scripts.benchmark.results import expect, seconds
from scripts.benchmark.workloads import repeat_trace

SLICES, SLICES_A_STEP, REAL_BYTES = 2_000_000, 740, 300_000_000
REAL_TRACE = "exports/torch-text-two-ranks/rank0_ascend_pt/ASCEND_PROFILER_OUTPUT/trace_view.json"
ADDED = ("attribute", "flop_columns", "find_steps")

KERNELS = "FROM tasks WHERE kind = 'compute'"
FIGURES = "count(*), sum(duration_ns), quantile_disc(duration_ns, [0.5, 0.9, 0.99]), sum(flops)"
PATHS = """WITH RECURSIVE paths(id, path) AS (
  SELECT id, hash(name) FROM program WHERE parent IS NULL
  UNION ALL SELECT program.id, hash(path, name) FROM program JOIN paths ON program.parent = paths.id)"""
SELF_TIMES = """(SELECT id, name, duration_ns - coalesce(inside, 0) AS own FROM program
  LEFT JOIN (SELECT parent AS id, sum(duration_ns) AS inside FROM program GROUP BY 1) USING (id))"""
ENDS = "SELECT step, max(start_ns + duration_ns) AS finish FROM tasks GROUP BY 1"
PERIODS = f"(SELECT step, finish - lag(finish) OVER (ORDER BY step) AS period FROM ({ENDS}))"
MARKED = """SELECT marks.start_ns, count(*), sum(tasks.duration_ns), max(tasks.start_ns + tasks.duration_ns)
  FROM tasks JOIN slices AS calls ON calls.id = tasks.launch
  ASOF JOIN (FROM slices WHERE starts_with(name, 'head')) AS marks ON calls.start_ns >= marks.start_ns GROUP BY 1"""
ROUTES: list[tuple[str, dict[str, str], str]] = [
    ("/operators", {"by": "module"}, f"SELECT module, {FIGURES} {KERNELS} GROUP BY 1"),
    ("/operators", {"by": "source"}, f"SELECT source, {FIGURES} {KERNELS} GROUP BY 1"),
    (
        "/flame",
        {"by": "device"},
        f"{PATHS} SELECT path, op_type, sum(duration_ns) FROM ({KERNELS}) JOIN paths ON link = paths.id GROUP BY ALL",
    ),
    ("/flame", {"by": "host"}, f"{PATHS} SELECT path, sum(own) FROM {SELF_TIMES} JOIN paths USING (id) GROUP BY 1"),
    ("/functions", {"by": "host"}, f"SELECT name, sum(own) FROM {SELF_TIMES} GROUP BY 1"),
    ("/step-times", {}, f"SELECT quantile_disc(period, [0.5, 0.9, 0.99]) FROM {PERIODS}"),
    ("/step-curve", {}, f"SELECT step // 3, min(period), median(period), max(period) FROM {PERIODS} GROUP BY 1"),
    ("/steps", {"marker": "head"}, MARKED),
]


def import_and_routes(bench: Bench) -> None:
    if bench.corpus:
        repeat_trace(bench.corpus / REAL_TRACE, bench.folder / "trace_view.json", bench.sized(REAL_BYTES))
        _share_of_import(bench, "a real trace with Python frames, repeated", bench.folder / "trace_view.json")
    capture = bench.folder / "capture"
    write_capture(
        capture, encoder_work(encoder(), 1), bench.sized(SLICES // SLICES_A_STEP, 3), framework=True, jitter=0.02
    )
    stored = _share_of_import(bench, "a synthetic raw capture", capture)
    with bench.server() as client, duckdb.connect() as database:
        for name in ("tasks", "slices"):
            database.register("mapped", stored.tables[name])
            database.execute(f"CREATE TABLE {name} AS SELECT row_number() OVER () - 1 AS id, * FROM mapped")
        threads = [track.id for track in stored.tracks if track.role == "framework"]
        database.execute("CREATE TABLE program AS FROM slices WHERE track IN (SELECT unnest(?))", [threads])
        profile = client.upload(capture)[0]
        client.fetch(profile, "/tasks", limit=1)  # opens the profile
        for path, params, sql in ROUTES:
            ask = partial(client.fetch, profile, path, **params)
            first, again = timed(ask), median_time(ask, 5)
            theirs = median_time(lambda: database.execute(sql).fetchall(), 3)  # noqa: B023
            query = "".join(f"?{name}={value}" for name, value in params.items())
            work, figures = (
                f"`{path}{query}`, {profile['counts']['slices']:,} slices",
                f"{seconds(first)} first, then {seconds(again)}",
            )
            ratio = max(first, again) / theirs
            bench.results.row(work, figures, f"DuckDB: {seconds(theirs)}", f"{ratio:.2f}×", "at most 3×", ratio <= 3)
        (kernel_ns,) = database.execute(f"SELECT sum(duration_ns) {KERNELS}").fetchall()[0]
        expect("the flame graph's root", client.get(profile, "/flame")["total_ns"], kernel_ns)


def _share_of_import(bench: Bench, what: str, path: Path) -> Profile:
    """Imports in this process, to time the added stages inside the whole."""
    folder, wholes = bench.folder / "imported", []
    added: list[float] = []

    def clocked(stage: Callable[..., Any], *args: Any) -> Any:
        began, result = time.perf_counter(), stage(*args)
        added[-1] += time.perf_counter() - began
        return result

    def run() -> None:
        pipeline.ingest(list_paths([path]), folder, Limits(), lambda stage, progress: stage(progress), lambda _: None)

    with ExitStack() as patches:
        for name in ADDED:
            patches.enter_context(patch.object(assemble, name, partial(clocked, getattr(assemble, name))))
        for _ in range(bench.runs):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            added.append(0.0)
            wholes.append(timed(run))
    whole = statistics.median(wholes)
    bench.results.within(f"Import with attribution: {what}", whole, "without", whole - statistics.median(added), 1.15)
    return Profile(folder / pipeline.TABLES)
