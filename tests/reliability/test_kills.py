"""100 seeded kills, each at a random point of an upload's life."""

import glob
import random
import time
from contextlib import suppress

import httpx
import psutil
import pytest

from tests.reliability.watching import PROFILES, family, leftovers, living, running, settled, unsized, until, workers

WORKER_KILLS, SERVER_KILLS = 75, 25

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


def assert_whole(http, profile, counts):
    assert profile["status"] == "ready", profile["error"]
    assert profile["counts"]["tasks"] == counts.tasks
    assert http.get(f"{PROFILES}/{profile['id']}/tasks?limit=1").json()["total"] == counts.tasks


def cpu_seconds(processes):
    """How much work these have done. Unlike the clock, this stands still while other programs have the cores."""
    used = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            used += sum(process.cpu_times()[:4])
    return used


def attempts_seen(server, http, profile_id):
    """The processes that are decoding this profile, again and again until it is ready or failed."""
    while True:
        if processes := workers(server):
            yield processes
        elif http.get(f"{PROFILES}/{profile_id}").json()["status"] in ("ready", "failed"):
            return
        time.sleep(0.003)


def test_an_accepted_upload_survives_killed_workers(tmp_path, trace):
    """A process is killed when its job has done a seeded share of the work, or else when it starts to write tables."""
    (content, counts), choices, kills, whole_job = trace, random.Random(1), 0, 0
    with running(tmp_path) as (server, http):
        for _ in range(WORKER_KILLS):  # an upload takes two kills, so half of them may miss
            profile_id = http.post(PROFILES, content=unsized(content)).json()["id"]
            for _ in range(2):  # a third crash would rightly fail it
                due = choices.random() * whole_job
                for processes in attempts_seen(server, http, profile_id):
                    if cpu_seconds(processes) >= due or glob.glob("scratch/*/tables", root_dir=tmp_path):  # noqa: PTH207
                        with suppress(psutil.NoSuchProcess):
                            choices.choice(processes).kill()
                            kills += 1
                        until(lambda processes=processes: not living(processes))
                        break
            whole_job = max(map(cpu_seconds, attempts_seen(server, http, profile_id)), default=whole_job)
            assert_whole(http, settled(http, profile_id), counts)
            http.delete(f"{PROFILES}/{profile_id}")
            if kills >= WORKER_KILLS:
                break
        assert kills >= WORKER_KILLS
        until(lambda: not leftovers(tmp_path, []))


def kill_during_an_upload(server, http, data_dir, content, choices, accepted):
    """Kills the server in a seeded state of the upload, and returns the processes that it had started."""
    state, cut = choices.choice(["sending", "storing", "accepted", "writing"]), choices.randrange(len(content))
    children, stored = [], set((data_dir / "uploads").iterdir())

    def kill():
        children.extend(family(server))
        server.process.kill()

    def body():
        yield content[:cut]
        if state == "sending":
            kill()
        yield content[cut:]
        if state == "storing":
            until(lambda: set((data_dir / "uploads").iterdir()) - stored)
            kill()

    with suppress(httpx.TransportError):
        accepted.append(http.post(PROFILES, content=body(), headers={"Content-Length": str(len(content))}).json()["id"])
    if state == "writing":
        until(lambda: glob.glob("scratch/*/tables", root_dir=data_dir) or (data_dir / "tables" / accepted[-1]).exists())  # noqa: PTH207
    if not children:
        kill()
    return children


def test_an_accepted_upload_survives_a_killed_server(tmp_path, trace):
    (content, counts), choices, accepted, seen = trace, random.Random(2), [], []
    for _ in range(SERVER_KILLS):
        with running(tmp_path) as (server, http):
            for profile in http.get(f"{PROFILES}?status=ready").json()["items"][:2]:
                assert_whole(http, profile, counts)
            for profile_id in seen:  # a third death during its decoding would rightly fail it
                settled(http, profile_id)
            seen = [profile["id"] for profile in http.get(PROFILES).json()["items"]]
            if accepted and choices.random() < 0.7:
                settled(http, accepted[-1])  # so that most kills fall on a busy worker, not a starting one
            children = kill_during_an_upload(server, http, tmp_path, content, choices, accepted)
        until(lambda children=children: not living(children))
    with running(tmp_path) as (server, http):
        listed = [profile["id"] for profile in http.get(PROFILES).json()["items"]]
        assert accepted
        assert set(accepted) <= set(listed)
        for profile_id in listed:
            assert_whole(http, settled(http, profile_id), counts)
            assert http.get(f"{PROFILES}/{profile_id}/upload").content == content
        until(lambda: not leftovers(tmp_path, listed))
