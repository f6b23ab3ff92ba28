"""Rebuilds never cost a profile, and never make a new upload wait."""

import shutil
import sqlite3
import threading
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from npuscope.jobs import queue
from npuscope.jobs.isolation import Cancelled
from npuscope.limits import Limits
from npuscope.storage.catalogue import Catalogue
from npuscope.storage.housekeeping import apply_retention
from tests.client import Api, serving
from tests.reliability.watching import PROFILES, frozen_worker, running, settled, unsized, until
from tests.resumable import put
from tests.samples import trace_bytes, zip_bytes

TOO_STRICT = Limits(unpacked_bytes=1)


@pytest.fixture
def zipped(tmp_path):
    """A stopped server's one profile, which cannot be decoded again under TOO_STRICT, and its timeline."""
    with serving(tmp_path) as client:
        profile = client.ready(client.send_bytes(zip_bytes({"run.json": trace_bytes()})))
        return profile.info, profile.get("/timeline")


def make_old(data_dir, copies=0):
    """Marks the one profile as stored in an earlier format, and adds copies that are newer. Returns all ids."""
    with closing(Catalogue.in_file(data_dir / "catalogue.sqlite")) as catalogue:
        (entry,) = catalogue.entries()
        catalogue.update(entry.id, format_version=0, summary={"counts": "in a form that is no longer valid"})
        entry = replace(entry, format_version=0)
        for number in range(copies):
            catalogue.add(
                copy := replace(entry, id=f"{number:012x}", created_at=entry.created_at + (number + 1) / 1000)
            )
            shutil.copytree(data_dir / "uploads" / entry.id, data_dir / "uploads" / copy.id)
        return [entry.id for entry in catalogue.entries()]


def test_a_rebuild_that_fails_leaves_the_profile_ready(tmp_path, zipped):
    info, timeline = zipped
    with serving(tmp_path, max=TOO_STRICT) as client:
        client.post(f"{PROFILES}/{info['id']}/rebuild")
        after = settled(client, info["id"])
        assert "NPUSCOPE_MAX_UNPACKED_BYTES" in after["error"]
        assert after | {"error": None} == info
        assert Api(client, info).get("/timeline") == timeline


def test_a_rebuild_that_reads_less_keeps_the_present_tables(tmp_path):
    with serving(tmp_path) as client:
        upload = zip_bytes({"a.json": trace_bytes(1), "b.zip": zip_bytes({"b.json": trace_bytes(2)})})
        info = client.ready(client.send_bytes(upload)).info
    with serving(tmp_path, max=Limits(archive_nesting=1)) as client:
        client.post(f"{PROFILES}/{info['id']}/rebuild")
        after = settled(client, info["id"])
        assert "limit was lowered" in after["error"]
        assert after | {"error": None} == info


@pytest.mark.long
def test_the_old_tables_are_served_during_a_rebuild(tmp_path, trace):
    with running(tmp_path) as (server, http):
        url = http.post(f"{PROFILES}?wait=true", content=trace[0]).headers["location"]
        before = http.get(f"{url}/timeline").content
        profile_id = http.post(f"{url}/rebuild").json()["id"]
        worker = frozen_worker(server)
        assert http.get(f"{url}/timeline").content == before
        worker.resume()
        until(lambda: http.get(f"{url}/timeline").raise_for_status() and http.get(url).json()["status"] == "ready")
        assert settled(http, profile_id)["error"] is None
        assert "damaged" not in server.log()


def test_a_profile_whose_upgrade_failed_is_kept_and_comes_back(tmp_path, zipped):
    info, timeline = zipped
    make_old(tmp_path)
    with serving(tmp_path, max=TOO_STRICT) as client:
        assert settled(client, info["id"])["status"] == "failed"
        client.send_bytes(b"unreadable" * 100_000)
        apply_retention(client.app.state.library, None, 1)
        assert [item["id"] for item in client.get(PROFILES).json()["items"]] == [info["id"]]
    with serving(tmp_path) as client:
        assert Api(client, info).get("/timeline") == timeline


def test_after_an_upgrade_new_uploads_and_opened_profiles_go_first(tmp_path, zipped, monkeypatch):
    oldest, *others = make_old(tmp_path, copies=30)
    ingest, release, started = queue.ingest, threading.Event(), []

    def hold_the_background(files, *arguments):
        if (profile_id := files[0].location.parent.name) in others:
            started.append(profile_id)
            release.wait(60)
            raise Cancelled
        return ingest(files, *arguments)

    monkeypatch.setattr(queue, "ingest", hold_the_background)
    with serving(tmp_path, workers=1, max=Limits(queue_length=2)) as client:
        try:
            until(lambda: started)
            assert client.get("/readyz").status_code == 200
            assert client.get(PROFILES).json()["total"] == 31
            assert client.send_bytes(trace_bytes()).status_code == 201
            assert settled(client, put(client, "a" * 32).json()["profile_id"])["status"] == "ready"
            assert client.get(f"{PROFILES}/{oldest}/timeline").json() == zipped[1]
            assert started == others[-1:]
        finally:
            release.set()


def test_old_profiles_are_rebuilt_without_being_opened(tmp_path, zipped):
    make_old(tmp_path, copies=3)
    with serving(tmp_path) as client:
        until(lambda: [item["counts"] for item in client.get(PROFILES).json()["items"]] == [zipped[0]["counts"]] * 4)


@pytest.mark.parametrize("interrupted", [False, True])
def test_the_catalogue_of_the_first_release_is_migrated(tmp_path, interrupted):
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.xz"), tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / "catalogue.sqlite")) as database:
        before = database.execute(
            "SELECT id, name, status, created_at, error FROM profiles ORDER BY created_at"
        ).fetchall()
        if interrupted:
            database.execute("ALTER TABLE profiles ADD COLUMN served_build VARCHAR(16)")
    with closing(Catalogue.in_file(tmp_path / "catalogue.sqlite")) as catalogue:
        entries = catalogue.entries()
    assert [(entry.id, entry.name, entry.status, entry.created_at, entry.error) for entry in entries] == before
    assert {entry.status: bool(entry.served_build) for entry in entries} == {"ready": True, "failed": False}


@pytest.mark.long
def test_an_upload_that_takes_the_server_down_fails_at_the_third_time(tmp_path, trace):
    with running(tmp_path) as (server, http):
        profile_id = http.post(PROFILES, content=unsized(trace[0])).json()["id"]
        worker = frozen_worker(server)
        server.process.kill()
        worker.kill()
    with closing(Catalogue.in_file(tmp_path / "catalogue.sqlite")) as catalogue:
        assert catalogue.update(profile_id, when=["running"], crashes=2)  # as two earlier deaths would leave it
    with serving(tmp_path) as client:
        assert "3 times: the server died" in settled(client, profile_id)["error"]
        assert client.get(f"{PROFILES}/{profile_id}/upload").content == trace[0]


def test_each_death_of_the_server_is_counted_and_the_last_attempt_runs_alone(tmp_path, zipped, monkeypatch):
    suspect, other = make_old(tmp_path, copies=1)
    ingest, attempts = queue.ingest, []
    with closing(Catalogue.in_file(tmp_path / "catalogue.sqlite")) as catalogue:
        for profile_id, crashes in ((suspect, 1), (other, 0)):
            catalogue.update(profile_id, status="running", crashes=crashes)

        def watch(*arguments):
            time.sleep(0.5)
            attempts.append([(entry.id, entry.crashes) for entry in catalogue.entries("running")])
            return ingest(*arguments)

        monkeypatch.setattr(queue, "ingest", watch)
        with serving(tmp_path) as client:
            assert [settled(client, profile_id)["status"] for profile_id in (suspect, other)] == ["ready"] * 2
    assert attempts == [[(suspect, 2)], [(other, 1)]]


@pytest.mark.long
def test_a_clean_stop_is_not_counted_as_a_crash(tmp_path, trace):
    with running(tmp_path) as (server, http):
        http.post(PROFILES, content=unsized(trace[0]))
        frozen_worker(server)
    with closing(Catalogue.in_file(tmp_path / "catalogue.sqlite")) as catalogue:
        assert [(entry.status, entry.crashes) for entry in catalogue.entries()] == [("queued", 0)]
