"""An allocator snapshot of a million entries: its import against MemSnapDump, and the questions about it."""

import pickle
import sqlite3
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from scripts.benchmark.bench import Bench
from scripts.benchmark.frames import FRAME_SECONDS
from scripts.benchmark.measuring import Cost, median_time, peak_memory, run, timed
from scripts.benchmark.page import frame_times
from scripts.benchmark.results import expect, megabytes, seconds
from scripts.browser import find_chromium
from tests.synthetic.snapshots import read_plain, repeated, training

ENTRIES = 1_000_000
REAL = "snapshots/npu-train.pkl"
QUESTIONS = ("/memory/0/curve", "/memory/0/plan", "/memory/0/stacks", "/memory/0/segments", "/advice")


def snapshots(bench: Bench) -> None:
    path, blocks, work = _written(bench)
    with bench.server() as client:
        profile, ours = bench.import_cost(client, path)
        expect("the snapshot's blocks", profile["counts"]["lifetimes"], blocks)
        expect("the snapshot's notes", client.get(profile, "/report")["notes"], [])
        for question in QUESTIONS:
            ask = partial(client.fetch, profile, question)
            first, later = timed(ask), median_time(ask, bench.runs)
            bench.results.row(f"`{question}` of a snapshot", f"{seconds(first)}, later {seconds(later)}")
    theirs = _memsnapdump(bench.peers.memsnapdump, path, blocks) if bench.peers.memsnapdump else Cost()
    bench.results.faster(work, ours.seconds, "MemSnapDump", theirs.seconds, 12)
    bench.results.within("The same, memory", ours.peak_bytes, "MemSnapDump", theirs.peak_bytes, 0.5, memory=True)


def snapshot_page(bench: Bench) -> None:
    if not find_chromium():
        bench.results.row("The page on a snapshot", "skipped: no Chromium")
        return
    path, _, work = _written(bench)
    with bench.server() as client:
        times = frame_times(client.live.url, client.upload(path)[0]["id"], "memory")
    taken = float(np.percentile(times, 95)) / 1000
    bench.results.under(f"{work}: script time of a frame, 95th percentile", taken, FRAME_SECONDS)


def _written(bench: Bench) -> tuple[Path, int, str]:
    """The file, how many blocks it has, and its description."""
    once: dict[str, Any] = read_plain(bench.corpus / REAL) if bench.corpus else training().snapshot()
    snapshot, path = repeated(once, bench.sized(ENTRIES)), bench.folder / "snapshot.pickle"
    path.write_bytes(pickle.dumps(snapshot, 4))
    entries, origin = snapshot["device_traces"][0], "real" if bench.corpus else "synthetic"
    work = f"A {origin} snapshot, repeated to {len(entries):,} entries and {megabytes(path.stat().st_size)}"
    return path, sum(entry["action"] == "alloc" for entry in entries), work


def _memsnapdump(folder: Path, snapshot: Path, blocks: int) -> Cost:
    command: list[str | Path] = [sys.executable, folder / "tools/dump2db.py", snapshot]
    taken, database = timed(lambda: run(command)), snapshot.with_name(f"{snapshot.name}.db")
    with closing(sqlite3.connect(database)) as connection:
        expect("MemSnapDump's blocks", connection.execute("SELECT count(*) FROM block_0").fetchone()[0], blocks)
    database.unlink()
    return Cost(taken, peak_memory(command))
