"""Starts a cluster's processes, and looks at what they leave."""

import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import psutil
import sqlalchemy as sa

from npuscope.settings import Settings
from npuscope.storage.upload_files import list_paths
from tests.client import API
from tests.cluster.services import require, wait_for
from tests.live import live_server, live_worker
from tests.reliability.watching import workers
from tests.synthetic.captures import write_large_capture

RANKS = 6


class Cluster(ExitStack):
    def __init__(self, database_url, store_url, **more):
        require()
        from npuscope.jobs.cluster.node import join_cluster

        super().__init__()
        self.settings = {"database_url": database_url, "store_url": store_url, **more}
        self.variables = {f"NPUSCOPE_{name.upper()}": str(value) for name, value in self.settings.items()}
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.node = self.enter_context(join_cluster(Settings(data_dir=self.folder, **self.settings)))

    def server(self):
        live = self.enter_context(live_server(self.folder, env=self.variables))
        client = self.enter_context(httpx.Client(base_url=live.url, timeout=60, trust_env=False))
        client.log = live.log
        return client

    def worker(self):
        return self.enter_context(live_worker(self.folder, self.variables))

    def keys(self, profile_id):
        """The kinds of its objects in the store."""
        return sorted(key.split("/")[0] for key in self.node.store.bucket.keys("") if profile_id in key)

    def jobs(self, profile_id):
        query = sa.text("SELECT status::text FROM procrastinate_jobs WHERE args->>'profile_id' = :id")
        with self.node.catalogue.connection() as connection:
            return connection.scalars(query, {"id": profile_id}).all()

    def wait_until_tidy(self, profile_id):
        wait_for(lambda: not self.jobs(profile_id))
        assert self.keys(profile_id) == ["tables", "uploads"]


def write_run(folder):
    for rank in range(RANKS):
        write_large_capture(folder / f"rank_{rank}", 500, seed=rank, rank=rank)
    return folder


def send(server, path):
    files = [("file", (file.path, file.location.read_bytes())) for file in list_paths([path])]
    reply = server.post(f"{API}/profiles", files=files)
    assert reply.status_code == 202, reply.text
    return reply.json()["id"]


def ended(server, profile_id):
    def poll():
        profile = server.get(f"{API}/profiles/{profile_id}").json()
        return profile["status"] in ("ready", "failed") and profile

    return wait_for(poll)


def contents(server, profile_id):
    """What a ready profile serves."""
    profile = ended(server, profile_id)
    assert profile["status"] == "ready", profile
    found = {name: profile[name] for name in ("counts", "ranks", "runs", "devices", "duration_ns", "upload_bytes")}
    for route in ("tasks?limit=10000", "tracks?limit=10000", "report"):
        found[route] = server.get(f"{API}/profiles/{profile_id}/{route}").raise_for_status().json()
    return found


def freeze_decoder(worker):
    """Stops the isolated process of a worker's job, so that the job is surely unfinished. None if there is none."""
    for child in workers(worker):
        with suppress(psutil.NoSuchProcess):
            child.suspend()
            time.sleep(0.5)  # one that had already sent its result is removed by now
            return child if child.status() == psutil.STATUS_STOPPED else None
    return None
