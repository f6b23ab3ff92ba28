import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import psutil
import pytest

from tests.reliability.watching import (
    PROFILES,
    family,
    frozen_worker,
    leftovers,
    living,
    running,
    settled,
    unsized,
    until,
    workers,
)
from tests.samples import trace_bytes


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """A server with one profile that every fault must leave unharmed."""
    data_dir = tmp_path_factory.mktemp("data")
    with running(data_dir) as (server, http):
        yield data_dir, server, http, http.post(f"{PROFILES}?wait=true", content=trace_bytes()).json()["id"]


@pytest.fixture
def live(shared):
    data_dir, server, http, bystander = shared
    yield server, http
    assert http.get(f"{PROFILES}/{bystander}/timeline").json()["tracks"][0]["count"] == [1, 1, 1]
    assert [profile["id"] for profile in http.get(PROFILES).json()["items"]] == [bystander]
    until(lambda: not leftovers(data_dir, [bystander]) and not workers(server))
    assert "a request failed" not in server.log()


def test_a_client_that_hangs_up_leaves_nothing(live, shared):
    url = httpx.URL(live[0].url)
    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(f"POST {PROFILES} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999\r\n\r\n".encode())
        connection.sendall(bytes(6_000_000))
        until(lambda: leftovers(shared[0], [shared[3]]))


def test_a_delete_stops_the_worker(live, trace):
    server, http = live
    location = http.post(PROFILES, content=unsized(trace[0])).headers["location"]
    worker = frozen_worker(server)
    assert http.get(f"{location}/tasks").status_code == 409
    assert http.delete(location).status_code == 204
    until(lambda: not living([worker]))


def test_a_delete_during_reads_gives_whole_answers_or_404(live, trace):
    _, http = live
    location = http.post(f"{PROFILES}?wait=true", content=trace[0]).headers["location"]
    expected, reading = http.get(f"{location}/timeline").content, threading.Semaphore(0)

    def read_until_gone(_):
        while (reply := http.get(f"{location}/timeline")).status_code == 200:
            assert reply.content == expected
            reading.release()
        return reply.status_code

    with ThreadPoolExecutor(4) as threads:
        statuses = threads.map(read_until_gone, range(4))
        assert all(reading.acquire(timeout=30) for _ in range(4))
        http.delete(location)
        assert list(statuses) == [404] * 4


def test_an_upload_that_always_crashes_its_worker_fails_with_the_reason(live, trace):
    server, http = live
    profile_id = http.post(PROFILES, content=unsized(trace[0])).json()["id"]

    def kill_until_it_fails():
        for worker in workers(server):
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        return http.get(f"{PROFILES}/{profile_id}").json()["error"]

    assert "crashed on this upload 3 times" in until(kill_until_it_fails, 30)
    http.post(f"{PROFILES}/{profile_id}/rebuild")
    assert settled(http, profile_id)["status"] == "ready"
    http.delete(f"{PROFILES}/{profile_id}")


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's file size")
@pytest.mark.parametrize("writer", ["server", "worker"])
def test_a_full_disk_is_named(live, trace, writer):
    server, http = live
    processes = [psutil.Process(server.process.pid)] if writer == "server" else family(server)
    for process in processes:
        process.rlimit(psutil.RLIMIT_FSIZE, (5_000_000 if writer == "server" else 100_000, psutil.RLIM_INFINITY))
    try:
        reply = http.post(f"{PROFILES}?wait=true&name=cramped", content=trace[0])
    finally:
        for process in processes:
            process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    assert (reply.status_code, "disk is full" in reply.json()["detail"]) == (507, True)
    kept = http.get(f"{PROFILES}?name=cramped").json()["items"]
    assert len(kept) == (writer == "worker")
    for profile in kept:
        http.post(f"{PROFILES}/{profile['id']}/rebuild")
        assert settled(http, profile["id"])["status"] == "ready"
        http.delete(f"{PROFILES}/{profile['id']}")


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's file size")
def test_a_catalogue_with_no_room_is_named_and_still_read(live, shared):
    server, http = live
    process = psutil.Process(server.process.pid)
    process.rlimit(psutil.RLIMIT_FSIZE, (1, psutil.RLIM_INFINITY))
    try:
        renamed, read = http.patch(f"{PROFILES}/{shared[3]}", json={"name": "new"}), http.get(f"{PROFILES}/{shared[3]}")
    finally:
        process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    assert (renamed.status_code, read.json()["name"]) == (507, "upload")


@pytest.mark.usefixtures("live")
def test_a_second_server_on_the_folder_is_refused(shared):
    command = [sys.executable, "-m", "npuscope", "serve", "--port", "0", "--data-dir", shared[0]]
    second = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (second.returncode, "Another npuscope is using" in second.stderr) == (2, True)


def test_sigterm_finishes_requests_and_stops_workers(tmp_path, trace):
    with running(tmp_path) as (server, http):
        interrupted = http.post(PROFILES, content=unsized(trace[0])).json()["id"]
        children = [frozen_worker(server), *family(server)]

        def body():
            yield trace_bytes()[:9]
            until(lambda: len(list((tmp_path / "scratch").iterdir())) == 2)
            server.process.terminate()
            yield trace_bytes()[9:]

        in_flight = http.post(PROFILES, content=body()).json()["id"]
        assert server.process.wait(30) == 0
        until(lambda: not living(children))
        assert "Traceback" not in server.log()
    with running(tmp_path) as (server, http):
        assert [settled(http, profile_id)["status"] for profile_id in (interrupted, in_flight)] == ["ready"] * 2
