"""Looks at a live server from outside."""

import time
from contextlib import contextmanager, suppress

import httpx
import psutil

from tests.client import API
from tests.live import live_server

PROFILES = f"{API}/profiles"


@contextmanager
def running(data_dir, **variables):
    """The server and a client of it. `max_files=1` stands for NPUSCOPE_MAX_FILES."""
    env = {f"NPUSCOPE_{name.upper()}": str(value) for name, value in variables.items()}
    with (
        live_server(data_dir, env=env) as server,
        httpx.Client(base_url=server.url, timeout=120, trust_env=False) as http,
    ):
        yield server, http


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.003)
    return result


def settled(http, profile_id):
    def finished():
        profile = http.get(f"{PROFILES}/{profile_id}").json()
        return profile["status"] in ("ready", "failed") and profile

    return until(finished)


def family(server):
    return psutil.Process(server.process.pid).children(recursive=True)


def workers(server):
    """The children of the process that workers are forked from."""
    found = []
    for child in psutil.Process(server.process.pid).children():
        with suppress(psutil.NoSuchProcess):
            found += living(child.children(recursive=True))
    return found


def living(processes):
    alive = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            alive += [process] if process.status() != psutil.STATUS_ZOMBIE else []
    return alive


def unsized(content):
    """A body of unknown length is not decoded while it arrives, so its job's worker starts only after the reply."""
    return iter([content])


def frozen_worker(server):
    """The next worker, stopped before it can finish."""
    worker = until(lambda: workers(server))[0]
    worker.suspend()
    return worker


def leftovers(data_dir, ids):
    kept = {data_dir / area / profile_id for area in ("uploads", "tables") for profile_id in ids}
    return [
        path for area in ("uploads", "tables", "scratch") for path in (data_dir / area).iterdir() if path not in kept
    ]
