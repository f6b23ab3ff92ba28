"""The throughput of one worker against two, each held to one core, on a synthetic upload of many ranks."""

import os
import statistics
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import httpx

from app.cli.client import Server
from app.cli.uploading import send
from app.demo.capture.write import write_large_capture
from app.demo.live_server import live_server
from app.demo.live_worker import live_worker


@dataclass(frozen=True)
class Throughput:
    ranks: int
    tasks: int
    upload_bytes: int
    one_worker_seconds: float
    two_workers_seconds: float

    @property
    def speed_up(self) -> float:
        return self.one_worker_seconds / self.two_workers_seconds


def worker_throughput(
    database_url: str, store_url: str, *, ranks: int = 16, kernels: int = 25_000, repeats: int = 3
) -> Throughput:
    """Median times from queued to ready, for an upload that is in the store already.

    No other worker may use this database. An s3:// store takes its server and keys from the AWS_* variables.
    A store on this machine competes with the second worker for a core, unless there are cores to spare.
    """
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        raise RuntimeError("Comparing one worker with two takes two cores.")
    variables = {"NPUSCOPE_DATABASE_URL": database_url, "NPUSCOPE_STORE_URL": store_url}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for rank in range(ranks):
            write_large_capture(folder / "run" / f"rank_{rank}", kernels, seed=rank, rank=rank)
        server = Server(stack.enter_context(live_server(folder / "data", env=variables)).url, None)
        profile, seconds = None, []
        for core in cores:
            stack.enter_context(live_worker(folder / "data", variables, launcher=["taskset", "--cpu-list", str(core)]))
            if profile is None:
                profile = send(server, [folder / "run"], None)
            seconds.append(statistics.median(_decode_again(server, profile["id"]) for _ in range(repeats)))
        assert profile is not None
        httpx.delete(f"{server.url}/api/v1/profiles/{profile['id']}", trust_env=False).raise_for_status()
    return Throughput(len(profile["ranks"]), profile["counts"]["tasks"], profile["upload_bytes"], *seconds)


def _decode_again(server: Server, profile_id: str) -> float:
    began = time.perf_counter()
    profile = server.call("POST", f"/profiles/{profile_id}/rebuild")
    while profile["status"] != "ready":
        if profile["status"] == "failed":
            raise RuntimeError(profile["error"])
        time.sleep(0.05)
        profile = server.call("GET", f"/profiles/{profile_id}")
    return time.perf_counter() - began
