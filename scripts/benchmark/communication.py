"""From the summaries of a large job to its link matrix and its straggler."""

import functools
import shutil
import statistics
from pathlib import Path

from scripts.benchmark.bench import Bench, Client
from scripts.benchmark.measuring import run, timed
from scripts.benchmark.results import expect, seconds
from tests.synthetic.distributed import Job
from tests.synthetic.distributed_files import write_rank

STRAGGLER, SLOW_LINK = 13, (2, 5)


def summaries(bench: Bench) -> None:
    times: dict[int, float] = {}
    with bench.server() as client:
        for replicas in (8, 32) if bench.scale >= 1 else (1, 2):
            job = Job(
                8,
                replicas,
                4,
                batches=4,
                layers=8,
                slow_ranks={STRAGGLER: 1.5},
                slow_links={SLOW_LINK: 3},
                steps=1 + (bench.scale >= 1),
            )
            folder = bench.folder / f"ranks-{job.size}"
            for rank in range(job.size):
                write_rank(folder, job, rank, "summary", skew_ns=rank // 8 * 10**8)
            size = sum(path.stat().st_size for path in folder.rglob("*.*"))
            taken = statistics.median(_answer(client, folder) for _ in range(bench.runs))
            work = f"Links and stragglers of {job.size:,} ranks of summaries, {size / 1e6:,.0f} MB"
            if times:
                ((ranks, base),) = times.items()
                bench.results.within(work, taken, f"{ranks:,} ranks", base, 5)
            else:
                bench.results.faster(work, taken, "msprof-analyze cluster", _peer(bench, folder), 5)
            times[job.size] = taken
        profile, _ = client.upload(folder)
        routes = ("/stragglers", "/links", "/waits", "/groups", "/pipeline", "/clocks", "/collectives", "/advice")
        firsts = {route: timed(functools.partial(client.fetch, profile, route)) for route in routes}
        figures = ", ".join(f"`{route}` {seconds(taken)}" for route, taken in firsts.items())
        bench.results.row(f"First calls in turn, {job.size:,} ranks", figures)


def _answer(client: Client, folder: Path) -> float:
    """From the first byte of the upload to the last row of both answers."""
    profile, taken = client.upload(folder)
    found: dict[str, list[tuple[int, ...]]] = {}

    def ask() -> None:
        found["stragglers"] = [(row["rank"],) for row in client.get(profile, "/stragglers")["items"]]
        client.fetch(profile, "/links.csv")
        slow = client.get(profile, "/links", slow=True)["items"]
        found["links"] = [(row["source_rank"], row["target_rank"]) for row in slow]

    taken += timed(ask)
    expect("the straggler and the slow link", found, {"stragglers": [(STRAGGLER,)], "links": [SLOW_LINK]})
    client.delete(profile)
    return taken


def _peer(bench: Bench, folder: Path) -> float | None:
    if not bench.peers.analyze_python:
        return None
    output = bench.folder / "peer"
    output.mkdir()
    command: list[str | Path] = [bench.peers.analyze_python.with_name("msprof-analyze"), "cluster", "-m", "all"]
    taken = timed(lambda: run([*command, "-d", folder, "-o", output]))
    expect("msprof-analyze's matrix", len(list(output.rglob("cluster_communication_matrix.json"))), 1)
    shutil.rmtree(output)
    return taken
