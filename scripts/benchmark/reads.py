"""Queries over HTTP, on large profiles."""

import functools
import itertools
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from scripts.benchmark.bench import Bench, Client
from scripts.benchmark.imports import TRACE_BYTES
from scripts.benchmark.measuring import median_time, timed
from scripts.benchmark.peers import perfetto_server
from scripts.benchmark.results import expect, seconds
from scripts.benchmark.workloads import write_allocations, write_lanes
from tests.synthetic.captures import write_large_capture
from tests.synthetic.trace import write_trace

WIDTH, LANES, ROWS, REPEATS = 2000, 40, 2_000_000, 31
NEEDLE = "MatMul"
BUSIEST_STREAM = """
SELECT track_id FROM slice JOIN thread_track ON track_id = thread_track.id JOIN thread USING (utid)
WHERE thread.name GLOB 'Stream*' GROUP BY 1 ORDER BY count(*) DESC LIMIT 1"""
LANE_INDEX = f"""
CREATE VIRTUAL TABLE lane USING __intrinsic_slice_mipmap(
  (SELECT id, ts, dur, depth FROM slice WHERE track_id = ({BUSIEST_STREAM})))"""
WHOLE_LANE = f"""
SELECT s.id, s.ts, s.dur, s.depth, s.name
FROM lane(trace_start(), trace_end(), trace_dur() / {WIDTH}) CROSS JOIN slice s USING (id)"""


def timeline(bench: Bench) -> None:
    trace, results = bench.folder / "trace_view.json", bench.results
    write_trace(trace, bench.sized(TRACE_BYTES, 100_000), seed=1)
    their_lane, their_search = _perfetto_reads(bench.peers.perfetto, trace) if bench.peers.perfetto else (None, None)
    each = bench.sized(20_000_000, 4000) // LANES
    write_lanes(bench.folder / "lanes.json", LANES, each)
    with bench.server() as client:
        profile, lanes = client.upload(trace)[0], client.upload(bench.folder / "lanes.json")[0]
        whole = client.get(lanes, "/timeline", width=WIDTH)["tracks"]
        expect("the slices on each lane", [sum(lane["count"]) for lane in whole], [each] * LANES)
        streams = [track for track in client.get(profile, "/tracks")["items"] if track["name"].startswith("Stream")]
        busiest = max(streams, key=lambda track: track["count"])
        lane = median_time(lambda: client.fetch(profile, "/timeline", track=busiest["id"], width=WIDTH), REPEATS)
        work = f"A whole lane of {busiest['count']:,} slices at {WIDTH:,} px"
        results.within(work, lane, "Perfetto, the same lane", their_lane, 1)
        work = f"{LANES} lanes of {each:,} slices in one request, slowest zoom"
        results.within(work, _slowest_zoom(client, lanes, LANES), "one lane", _slowest_zoom(client, lanes, 1), 8)
        expect("that the search finds slices", client.get(profile, "/search", q=NEEDLE)["total"] > 0, True)
        search = median_time(lambda: client.fetch(profile, "/search", q=NEEDLE), REPEATS)
        results.faster("Search by name", search, "Perfetto", their_search, 5)

        read = functools.partial(client.fetch, lanes, "/timeline", track=0, width=WIDTH)
        idle = [timed(read) for _ in range(500)]
        with ThreadPoolExecutor(1) as thread, closing(Client(client.live)) as other:
            importing = thread.submit(lambda: [other.upload(trace) for _ in range(bench.runs)])
            busy = [timed(read) for _ in itertools.takewhile(lambda _: not importing.done(), itertools.count())]
            importing.result()
        results.within("Reads during an import, 95th percentile", _p95(busy), "idle", _p95(idle), 3)


def tables(bench: Bench) -> None:
    rows = bench.sized(ROWS, 1000)
    capture = write_large_capture(bench.folder / "capture", rows, seed=3)
    lifetimes = write_allocations(bench.folder / "memory", rows)
    with bench.server() as client, duckdb.connect() as database:
        profile, memory = client.upload(capture)[0], client.upload(bench.folder / "memory")[0]
        expect("the lifetimes", memory["counts"]["lifetimes"], lifetimes)
        for table, source, path in (("tasks", profile, "/tasks"), ("lifetimes", memory, "/memory/0/lifetimes")):
            (bench.folder / "table.parquet").write_bytes(client.fetch(source, f"{path}.parquet"))
            database.execute(f"CREATE TABLE {table} AS FROM read_parquet(?)", [str(bench.folder / "table.parquet")])

        def compare(work: str, source: Any, path: str, sql: str, times: float | None = None, **params: object) -> None:
            first = timed(lambda: client.fetch(source, path, **params))
            ours = median_time(lambda: client.fetch(source, path, **params), 9)
            theirs = median_time(lambda: database.execute(sql).fetchall(), 3)
            slowest = max(first, ours)
            met, target = slowest < 0.05 or slowest <= 3 * theirs, "under 50 ms, or at most 3×"
            if times:
                met, target = slowest <= times * theirs, f"at most {times:g}×"
            figures = f"{seconds(first)} first, then {seconds(ours)}"
            bench.results.row(work, figures, f"DuckDB: {seconds(theirs)}", f"{slowest / theirs:.2f}×", target, met)

        middle = rows // 2
        for table, source, path, sorts in (
            ("tasks", profile, "/tasks", ("start_ns", "-duration_ns", "name")),
            ("lifetimes", memory, "/memory/0/lifetimes", ("-size_bytes",)),
        ):
            for sort in sorts:
                order = f"{sort.removeprefix('-')} {'DESC' * sort.startswith('-')}"
                sql = f"FROM {table} ORDER BY {order}, id LIMIT 100 OFFSET {middle}"
                compare(f"Middle page of {rows:,} {table} by `{sort}`", source, path, sql, sort=sort, cursor=middle)
        for work, source, path, sql in _summaries(profile, memory):
            compare(work, source, path, sql, 1.5 if source is profile else None)


def _summaries(profile: Any, memory: Any) -> list[tuple[str, Any, str, str]]:
    changes = 'SELECT start AS t, size_bytes AS s FROM lifetimes UNION ALL SELECT "end", -size_bytes FROM lifetimes'
    levels = f"SELECT t, sum(s) OVER (ORDER BY t) AS level FROM ({changes})"
    peak = f"(SELECT arg_max(t, level) FROM ({levels}))"
    reach = "max(start_ns + duration_ns) OVER (ORDER BY start_ns ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
    busy = f"SELECT step, greatest(start_ns + duration_ns - greatest(start_ns, {reach}), 0) AS ns FROM tasks"
    figures = (
        "count(*), sum(duration_ns), min(duration_ns), max(duration_ns), quantile_disc(duration_ns, [0.5, 0.9, 0.99])"
    )
    return [
        (
            "Memory curve",
            memory,
            "/memory/0/curve",
            f"SELECT t // {memory['duration_ns'] // WIDTH}, max(level) FROM ({levels}) GROUP BY 1",
        ),
        (
            "Memory peak",
            memory,
            "/memory/0/peak",
            f'FROM lifetimes WHERE {peak} BETWEEN start AND "end" ORDER BY size_bytes DESC LIMIT 100',
        ),
        (
            "Operators",
            profile,
            "/operators",
            f"SELECT op_type, task_type, {figures} FROM tasks WHERE kind = 'compute' GROUP BY ALL",
        ),
        ("Steps", profile, "/steps", f"SELECT step, sum(ns) FROM ({busy} WHERE kind = 'compute') GROUP BY 1"),
    ]


def _perfetto_reads(shell: Path, trace: Path) -> tuple[float, float]:
    with perfetto_server(shell, trace) as server:
        server.query(LANE_INDEX)
        expect("that Perfetto's lane has slices", len(server.query(WHOLE_LANE)) > 200, True)
        search = f"SELECT count(*) FROM slice WHERE name LIKE '%{NEEDLE}%'"
        return median_time(lambda: server.query(WHOLE_LANE), REPEATS), median_time(lambda: server.query(search), 9)


def _slowest_zoom(client: Client, profile: Any, lanes: int) -> float:
    """Each request is for another window, and for another lane where it asks for one."""
    random, duration = np.random.default_rng(0), profile["duration_ns"]

    def request(span: int) -> Callable[[], bytes]:
        start = int(random.integers(0, duration - span + 1))
        tracks = ",".join(map(str, random.permutation(LANES)[:lanes]))
        window = {"start_ns": start, "end_ns": start + span, "width": WIDTH}
        return functools.partial(client.fetch, profile, "/timeline", track=tracks, **window)

    spans = [max(duration // zoom, 1) for zoom in (1, 3, 10, 100, 10_000)]
    return max(statistics.median(timed(request(span)) for _ in range(REPEATS)) for span in spans)


def _p95(times: list[float]) -> float:
    return float(np.percentile(times, 95))
