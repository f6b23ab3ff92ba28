"""The throughput of one worker against two, each held to one core, on a synthetic upload of many ranks."""

import os
import statistics
import time
from contextlib import ExitStack

from npuscope import Server
from scripts.benchmark.bench import Bench
from scripts.benchmark.results import expect, seconds
from tests.live import live_server, live_worker
from tests.synthetic.captures import write_large_capture

RANKS, KERNELS = 16, 25_000
VARIABLES = ("NPUSCOPE_DATABASE_URL", "NPUSCOPE_STORE_URL")


def workers(bench: Bench) -> None:
    """From queued to ready, for an upload that is in the store already. No other worker may use the database."""
    variables = {name: os.environ[name] for name in VARIABLES if name in os.environ}
    if len(variables) < len(VARIABLES) or len(cores := sorted(os.sched_getaffinity(0))[:2]) < 2:
        bench.results.row("One worker against two", f"skipped: it needs two cores, {' and '.join(VARIABLES)}")
        return
    kernels, data = bench.sized(KERNELS), bench.folder / "data"
    for rank in range(RANKS):
        write_large_capture(bench.folder / f"run/rank{rank}", kernels, seed=rank, rank=rank)
    with ExitStack() as stack:
        server = Server(stack.enter_context(live_server(data, env=variables)).url, None)
        profile_id, taken = "", []
        for core in cores:
            stack.enter_context(live_worker(data, variables, launcher=["taskset", "--cpu-list", str(core)]))
            profile_id = profile_id or server.upload(bench.folder / "run").id
            taken.append(
                statistics.median(_decode_again(server, profile_id, RANKS * kernels) for _ in range(bench.runs))
            )
        server.call("DELETE", f"/profiles/{profile_id}")
    scheme = variables["NPUSCOPE_STORE_URL"].partition(":")[0]
    work = f"Two workers, {RANKS} ranks of {kernels:,} kernels, `{scheme}://` store"
    bench.results.row(
        work, seconds(taken[1]), f"one worker: {seconds(taken[0])}", f"{taken[0] / taken[1]:.2f}× as fast"
    )


def _decode_again(server: Server, profile_id: str, tasks: int) -> float:
    began = time.perf_counter()
    profile = server.call("POST", f"/profiles/{profile_id}/rebuild")
    while profile["status"] in ("queued", "running"):
        time.sleep(0.05)
        profile = server.call("GET", f"/profiles/{profile_id}")
    expect("the ranks' tasks", (profile["status"], profile["counts"]["tasks"]), ("ready", tasks))
    return time.perf_counter() - began
