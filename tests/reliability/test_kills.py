"""100 seeded kills, each at a random point of an upload's life."""

import random
import threading
import time
from contextlib import suppress

import httpx
import psutil

from tests.reliability.watching import PROFILES, family, leftovers, living, running, settled, until, workers

WORKER_KILLS, SERVER_KILLS = 75, 25


def assert_whole(http, profile, counts):
    assert profile["status"] == "ready", profile["error"]
    assert profile["counts"]["tasks"] == counts.tasks
    assert http.get(f"{PROFILES}/{profile['id']}/tasks?limit=1").json()["total"] == counts.tasks


def seconds_to_ready(http, content):
    times = []
    for _ in range(2):  # the first also waits for the decoders to load
        began = time.monotonic()
        http.delete(http.post(f"{PROFILES}?wait=true", content=content).headers["location"])
        times.append(time.monotonic() - began)
    return min(times)


def test_an_accepted_upload_survives_killed_workers(tmp_path, trace):
    (content, counts), choices, kills = trace, random.Random(1), 0
    with running(tmp_path) as (server, http):
        usual = seconds_to_ready(http, content)
        while kills < WORKER_KILLS:
            profile_id = http.post(PROFILES, content=content).json()["id"]
            for _ in range(2):  # a third crash would rightly fail it
                time.sleep(choices.uniform(0, usual * 0.7))
                with suppress(IndexError, psutil.NoSuchProcess):
                    choices.choice(workers(server)).kill()
                    kills += 1
            assert_whole(http, settled(http, profile_id), counts)
            http.delete(f"{PROFILES}/{profile_id}")
        until(lambda: not leftovers(tmp_path, []))


def test_an_accepted_upload_survives_a_killed_server(tmp_path, trace):
    (content, counts), choices, accepted = trace, random.Random(2), []
    with running(tmp_path) as (server, http):
        usual = seconds_to_ready(http, content)
    for _ in range(SERVER_KILLS):
        with running(tmp_path) as (server, http):
            for profile in http.get(f"{PROFILES}?status=ready").json()["items"][:2]:
                assert_whole(http, profile, counts)
            if accepted and choices.random() < 0.7:
                settled(http, accepted[-1])  # so that most kills fall on a busy worker, not a starting one
            children = []

            def kill(server=server, children=children):
                children += family(server)
                server.process.kill()

            timer = threading.Timer(choices.uniform(0, usual * 1.1), kill)
            timer.start()
            with suppress(httpx.TransportError):
                accepted.append(http.post(PROFILES, content=content).json()["id"])
            timer.join()
        until(lambda children=children: not living(children))
    with running(tmp_path) as (server, http):
        listed = [profile["id"] for profile in http.get(PROFILES).json()["items"]]
        assert accepted
        assert set(accepted) <= set(listed)
        for profile_id in listed:
            assert_whole(http, settled(http, profile_id), counts)
            assert http.get(f"{PROFILES}/{profile_id}/upload").content == content
        until(lambda: not leftovers(tmp_path, listed))
