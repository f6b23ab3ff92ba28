"""What servers share, on real PostgreSQL and a file:// store."""

import os
import re
import time
from contextlib import closing
from dataclasses import replace
from multiprocessing import get_context

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from npuscope.cli.serving import access_rules
from npuscope.errors import CannotStart, WorkerCrashed
from npuscope.jobs.outcomes import Outcomes
from npuscope.limits import Limits
from npuscope.settings import Settings
from npuscope.storage.catalogue import HIDDEN, Entry
from npuscope.storage.housekeeping import apply_retention
from tests.client import API, serving
from tests.cluster.rig import Cluster, ended
from tests.cluster.services import wait_for
from tests.live import live_worker
from tests.resumable import put, status
from tests.samples import trace_bytes, zip_bytes


@pytest.fixture(scope="module")
def cluster(postgres, tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    with Cluster(postgres.new_database(), store.as_uri()) as cluster:
        cluster.worker()
        cluster.store = store
        cluster.servers = [cluster.enter_context(serving(cluster.folder, **cluster.settings)) for _ in range(2)]
        yield cluster


def upload(cluster, slices=3):
    profile = cluster.servers[0].ready(cluster.servers[0].send_bytes(trace_bytes(slices)))
    cluster.wait_until_tidy(profile.id)
    return profile


def slices(server, profile):
    return sum(track["count"] for track in server.get(f"{profile.url}/tracks").raise_for_status().json()["items"])


def tables_of(cluster, profile):
    (path,) = (cluster.store / "tables" / profile.id).rglob("*.tar")
    return path


def test_a_rebuild_and_a_delete_through_one_server_show_on_the_other(cluster, tmp_path):
    one, other = cluster.servers
    profile = upload(cluster)
    assert slices(other, profile) == 3
    (tmp_path / "upload").write_bytes(trace_bytes(5))
    cluster.node.store.keep_upload(profile.id, tmp_path)
    one.post(f"{profile.url}/rebuild")
    ended(one, profile.id)
    assert slices(other, profile) == 5
    assert one.delete(profile.url).status_code == 204
    assert other.get(f"{profile.url}/tracks").status_code == 404
    assert cluster.keys(profile.id) == []


def test_a_resumable_upload_is_never_made_from_two_servers_parts(cluster):
    first, second = cluster.servers
    put(first, "split", end=100)
    assert (put(second, "split", start=100).status_code, status(second, "split")["offset"]) == (409, 0)
    reply = put(second, "split")
    assert put(first, "split", start=100).json()["profile_id"] == reply.json()["profile_id"]
    assert ended(first, reply.json()["profile_id"])["counts"]["slices"] == 3
    cluster.wait_until_tidy(reply.json()["profile_id"])


def test_a_server_keeps_few_copies_and_none_of_what_was_deleted(cluster, tmp_path):
    profiles = [upload(cluster) for _ in range(3)]
    room = 2 * tables_of(cluster, profiles[0]).stat().st_size

    def copies():
        return len(list(tmp_path.rglob("header.json")))

    with serving(tmp_path, **cluster.settings, cache_bytes=room, stall_seconds=0.1) as server:
        assert [slices(server, profile) for profile in profiles * 2] == [3] * 6
        assert copies() == 2
        cluster.servers[0].delete(profiles[-1].url)
        wait_for(lambda: copies() == 1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.unlink(),
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: path.write_bytes(path.read_bytes().replace(b"work", b"w0rk")),
    ],
)
def test_damaged_tables_are_rebuilt(cluster, damage):
    profile = upload(cluster)
    damage(damaged := tables_of(cluster, profile))
    assert slices(cluster.servers[1], profile) == 3
    cluster.wait_until_tidy(profile.id)
    assert tables_of(cluster, profile) != damaged


def test_old_tables_are_rebuilt_when_a_server_starts(cluster, tmp_path):
    profile = upload(cluster)
    old = tables_of(cluster, profile)
    cluster.node.catalogue.update(profile.id, format_version=0)
    with serving(tmp_path, **cluster.settings) as server:
        assert ended(server, profile.id)["status"] == "ready"
    cluster.wait_until_tidy(profile.id)
    assert tables_of(cluster, profile) != old


def test_a_store_that_is_not_mounted_is_away_and_not_empty(cluster, tmp_path):
    profile, server = upload(cluster), cluster.servers[1]
    cluster.store.rename(tmp_path / "elsewhere")
    try:
        replies = [server.get("/readyz"), server.get(f"{profile.url}/tracks"), server.send_bytes(trace_bytes())]
    finally:
        (tmp_path / "elsewhere").rename(cluster.store)
    assert [reply.status_code for reply in replies] == [503] * 3
    assert slices(server, profile) == 3


def test_leftovers_are_swept_and_uploads_never_are(cluster, tmp_path):
    from npuscope.jobs.cluster.sweeping import sweep

    node, kept, unlisted = cluster.node, upload(cluster), upload(cluster, 4)
    node.catalogue.remove(unlisted.id)
    (tmp_path / "file").write_text("x")
    arriving = Entry("a" * 12, "arriving", HIDDEN, time.time(), 1)
    for entry in (arriving, replace(arriving, id="b" * 12, created_at=time.time() - 2 * 86_400)):
        node.catalogue.add(entry)
        node.store.keep_upload(entry.id, tmp_path)
    for key in (f"work/{kept.id}/ended/part-0.tar", f"tables/{kept.id}/old/tables.tar", f"tables/{'c' * 12}/x/y.tar"):
        node.store.bucket.put_folder(key, tmp_path)
    unfinished = cluster.store / "uploads" / kept.id / "files.tar#1"
    unfinished.touch()
    os.utime(unfinished, (0, 0))
    sweep(node)
    assert [cluster.keys(letter * 12) for letter in "abc"] == [["uploads"], [], []]
    assert cluster.keys(kept.id) == ["tables", "uploads"]
    assert not unfinished.exists()
    assert ended(cluster.servers[1], unlisted.id)["counts"]["slices"] == 4


def test_a_superseded_build_records_nothing(cluster):
    node, profile = cluster.node, upload(cluster)
    before = node.catalogue.get(profile.id)
    node.catalogue.update(profile.id, status="running")
    Outcomes(node.catalogue, node.store, profile.id, "superseded").fail(WorkerCrashed("late"), earlier_crashes=2)
    assert node.catalogue.update(profile.id, when=["running"], status="ready")
    assert node.catalogue.get(profile.id) == before


def test_crashes_of_different_ranks_do_not_add_up(postgres, tmp_path):
    """A lost host takes many ranks of one upload with it."""
    from npuscope.jobs.cluster.jobs import record_failure
    from npuscope.jobs.cluster.queue import Job

    with Cluster(postgres.new_database(), tmp_path.as_uri()) as cluster:
        node, job = cluster.node, Job("a" * 12, "decode", "build", sources=5)
        node.catalogue.add(Entry(job.profile_id, "run", "running", time.time(), 1, build=job.build))
        for number in range(job.sources):
            record_failure(node, replace(job, number=number), WorkerCrashed("lost"))
        assert cluster.jobs(job.profile_id) == ["todo"] * job.sources
        assert node.catalogue.get(job.profile_id).status == "running"
        record_failure(node, replace(job, crashes=2), WorkerCrashed("lost"))
        assert node.catalogue.get(job.profile_id).status == "failed"


def test_a_worker_restores_a_lost_database_from_the_store(postgres, tmp_path):
    (tmp_path / "upload").mkdir()
    (tmp_path / "upload" / "trace.json").write_bytes(trace_bytes())
    with Cluster(postgres.new_database(), (tmp_path / "store").as_uri()) as cluster:
        cluster.node.store.keep_upload("a" * 12, tmp_path / "upload")
        cluster.worker()
        (entry,) = wait_for(lambda: cluster.node.catalogue.entries("ready"))
        assert (entry.id, entry.name, entry.summary["counts"]["slices"]) == ("a" * 12, "trace.json", 3)


def test_retention_empties_the_store_too(cluster):
    old, new = upload(cluster), upload(cluster)
    cluster.node.catalogue.update(old.id, created_at=time.time() - 3 * 86_400)
    for server in cluster.servers:
        apply_retention(server.app.state.library, 2, None)
    assert [cluster.keys(old.id), cluster.keys(new.id)] == [[], ["tables", "uploads"]]


def test_servers_agree_on_the_generated_token(cluster):
    tokens = {access_rules(Settings(host="0.0.0.0"), server.app.state.library).token for server in cluster.servers}
    assert len(tokens) == 1
    assert len(tokens.pop()) >= 32


def test_a_far_cursor_gives_an_empty_page(cluster):
    assert cluster.servers[0].get(f"{API}/profiles", params={"cursor": "9" * 15}).json()["items"] == []


def test_several_can_migrate_at_once(postgres):
    from npuscope.storage.shared_catalogue import SharedCatalogue

    url, fork = postgres.new_database(), get_context("fork")
    together = fork.Barrier(4)

    def start():
        catalogue = SharedCatalogue(url)
        together.wait()
        catalogue.migrate()

    starters = [fork.Process(target=start) for _ in range(together.parties)]
    for starter in starters:
        starter.start()
    for starter in starters:
        starter.join()
    assert [starter.exitcode for starter in starters] == [0] * 4


def test_a_newer_database_is_refused(postgres, tmp_path):
    with Cluster(postgres.new_database(), tmp_path.as_uri()) as cluster:
        with cluster.node.catalogue.connection() as connection:
            connection.execute(sa.text("UPDATE alembic_version SET version_num = '999'"))
        with pytest.raises(CannotStart, match="newer npuscope"):
            cluster.node.catalogue.migrate()


def test_a_build_that_an_upgrade_interrupted_starts_again(cluster):
    from npuscope.jobs.cluster.queue import Job

    profile, old_build = upload(cluster), "0123456789ab"
    cluster.node.catalogue.update(profile.id, status="running", build=old_build)
    cluster.node.queue.defer([Job(profile.id, "finish", old_build, sources=2)])
    assert ended(cluster.servers[0], profile.id)["status"] == "ready"


def test_a_rebuild_serves_the_old_tables_until_it_succeeds(postgres, tmp_path):
    with Cluster(postgres.new_database(), (tmp_path / "store").as_uri()) as cluster:
        server = cluster.enter_context(serving(cluster.folder, **cluster.settings))
        with live_worker(cluster.folder, cluster.variables):
            profile = server.ready(server.send_bytes(zip_bytes({"run.json": trace_bytes()})))
        assert server.post(f"{profile.url}/rebuild").json()["status"] == "queued"
        assert slices(server, profile) == 3
        with live_worker(cluster.folder, cluster.variables | {"NPUSCOPE_MAX_UNPACKED_BYTES": "1"}):
            after = ended(server, profile.id)
            cluster.wait_until_tidy(profile.id)
        assert (after["status"], "NPUSCOPE_MAX_UNPACKED_BYTES" in after["error"]) == ("ready", True)
        with serving(tmp_path / "with an empty cache", **cluster.settings) as other:
            assert slices(other, profile) == 3


def test_a_database_of_the_first_release_is_rebuilt_with_new_uploads_and_opened_profiles_first(postgres, tmp_path):
    from npuscope.storage.shared_catalogue import SharedCatalogue

    url, old = postgres.new_database(), [letter * 12 for letter in "abcd"]
    with closing(SharedCatalogue(url)) as catalogue, catalogue.connection() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "npuscope.storage:migrations")
        command.upgrade(config, "1")
        row = "INSERT INTO profiles VALUES (:id, 'old', 'ready', :at, 1, 1, 1, 0, NULL, NULL, 1, '{}', '0123456789ab')"
        connection.execute(sa.text(row), [{"id": profile_id, "at": at} for at, profile_id in enumerate(old)])
    (tmp_path / "upload").mkdir()
    (tmp_path / "upload/trace.json").write_bytes(trace_bytes())
    with Cluster(url, (tmp_path / "store").as_uri()) as cluster:
        for profile_id in old:
            cluster.node.store.keep_upload(profile_id, tmp_path / "upload")
        server = cluster.enter_context(serving(cluster.folder, **cluster.settings, max=Limits(queue_length=2)))
        assert server.get("/readyz").status_code == 200
        new = server.send_bytes(trace_bytes(), wait=False).json()["id"]
        assert server.get(f"{API}/profiles/{old[1]}").json()["status"] == "queued"
        worker = cluster.worker()
        wait_for(lambda: worker.log().count("profile ready") == 5)
        assert re.findall(r'"profile ready","profile":"(\w+)"', worker.log()) == [new, old[1], old[3], old[2], old[0]]
