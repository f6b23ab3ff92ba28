"""Every route and command, on a small and a large profile, to find the worst gap."""

import functools
import sys
from pathlib import Path

import httpx

from npuscope.demo.sample import write_demo
from scripts.benchmark.bench import Bench
from scripts.benchmark.measuring import run, timed
from scripts.benchmark.results import seconds
from scripts.route_tour import tour
from tests.synthetic.database import write_database
from tests.synthetic.graph_writer import write_om
from tests.synthetic.plans import sound_plan

SLOWEST_SHOWN = 6


def routes_and_commands(bench: Bench) -> None:
    small, large = write_demo(bench.folder / "small"), bench.folder / "large"
    for rank in range(4):
        path = large / f"rank{rank}/ascend_pytorch_profiler_{rank}.db"
        write_database(path, bench.sized(1_000_000, 5000), seed=7 + rank, rank=rank)
    write_om(large / "model.om", [sound_plan(bench.sized(30_000), streams=4, seed=7)])
    with bench.server() as client, httpx.Client(base_url=client.live.url, timeout=600, trust_env=False) as http:
        for label, folder in (("the demo", small), ("4 ranks and a model", large)):
            profile, _ = client.upload(folder)
            times = {
                name: timed(functools.partial(_drain, http, path, query))
                for name, path, query in tour(http, profile["id"])
            }
            for kind, is_download in (("reads", False), ("downloads", True)):
                found = {name: taken for name, taken in times.items() if name.startswith("download") == is_download}
                slowest = sorted(found, key=found.__getitem__, reverse=True)[:SLOWEST_SHOWN]
                figures = ", ".join(f"`{name}` {seconds(found[name])}" for name in slowest)
                bench.results.row(
                    f"Slowest first calls of {len(found)} {kind}, {label}, {profile['counts']['slices']:,} slices",
                    figures,
                )
            commands: dict[str, list[str | Path]] = {
                "upload": ["upload", folder, "--url", client.live.url],
                "check": ["check", folder, "--format", "json"],
                "compare": ["compare", folder, folder],
            }
            taken = {
                name: timed(functools.partial(run, [sys.executable, "-m", "npuscope", *line], (0, 1)))
                for name, line in commands.items()
            }
            bench.results.row(
                f"Commands, {label}", ", ".join(f"`{name}` {seconds(time)}" for name, time in taken.items())
            )


def _drain(http: httpx.Client, path: str, query: dict[str, str]) -> None:
    with http.stream("GET", path, params=query) as reply:
        for _ in reply.raise_for_status().iter_raw():
            pass
