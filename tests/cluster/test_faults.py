"""Two servers and two workers, on real PostgreSQL and a real S3 server. Results must equal a single machine's."""

import shutil
import signal
from contextlib import suppress

import psutil
import pytest
from click.testing import CliRunner

from npuscope.cli.main import cli
from tests.client import API
from tests.cluster.rig import RANKS, Cluster, contents, ended, freeze_decoder, send
from tests.cluster.services import wait_for
from tests.proxy import proxy_to
from tests.samples import padded_trace, trace_bytes


@pytest.fixture(scope="module")
def cluster(postgres, s3):
    with Cluster(postgres.new_database(), s3.new_store(), stall_seconds=3) as cluster:
        cluster.servers = [cluster.server(), cluster.server()]
        cluster.workers = [cluster.worker(), cluster.worker()]
        yield cluster
        logs = "".join(process.log() for process in cluster.servers + cluster.workers)
        assert postgres.password not in logs
        assert s3.variables["AWS_SECRET_ACCESS_KEY"] not in logs
        assert '"status":500' not in logs


def listed(server):
    return [profile["id"] for profile in server.get(f"{API}/profiles").json()["items"]]


def ranks_started(worker, profile_id):
    return worker.log().count(f'"profile":"{profile_id}","stage":"decode"')


def catch_decoding_a_rank(cluster, worker, run):
    """An upload, and the stopped process in which this worker decodes one of its ranks."""
    while True:
        profile_id = send(cluster.servers[0], run)
        wait_for(lambda profile_id=profile_id: ranks_started(worker, profile_id) or not cluster.jobs(profile_id))
        while cluster.jobs(profile_id):
            if decoder := freeze_decoder(worker):
                return profile_id, decoder


def assert_away(reply, what):
    assert (reply.status_code, reply.headers["content-type"]) == (503, "application/problem+json"), reply.text
    assert what in reply.json()["detail"]
    assert "127.0.0.1" not in reply.text


def test_the_ranks_of_an_archive_are_decoded_on_both_workers_at_once(cluster, run, on_one_machine, tmp_path):
    archive = tmp_path / "run.zip"
    shutil.make_archive(str(tmp_path / "run"), "zip", run)
    profile_id, decoder = catch_decoding_a_rank(cluster, cluster.workers[0], archive)
    wait_for(lambda: cluster.jobs(profile_id) == ["doing"])  # the other worker does all the rest meanwhile
    assert cluster.servers[1].get(f"{API}/profiles/{profile_id}/tasks").status_code == 409
    decoder.resume()
    found = contents(cluster.servers[1], profile_id)
    assert all(found[name] == on_one_machine[name] for name in ("counts", "ranks", "tasks?limit=10000"))
    started = [ranks_started(worker, profile_id) for worker in cluster.workers]
    assert min(started) > 0
    assert sum(started) == RANKS
    cluster.wait_until_tidy(profile_id)


@pytest.mark.parametrize(("how", "crashes"), [(signal.SIGKILL, 1), (signal.SIGTERM, 0)])
def test_a_worker_that_ends_mid_job_loses_nothing(cluster, run, on_one_machine, how, crashes):
    victim, survivor = cluster.workers
    profile_id, decoder = catch_decoding_a_rank(cluster, victim, run)
    before = listed(cluster.servers[0])
    victim.process.send_signal(how)
    assert victim.process.wait(20) == (-how if crashes else 0)
    with suppress(psutil.NoSuchProcess):
        decoder.resume()
    wait_for(lambda: not decoder.is_running() or decoder.status() == psutil.STATUS_ZOMBIE)
    cluster.workers[:] = [survivor, cluster.worker()]
    assert [contents(server, profile_id) for server in cluster.servers] == [on_one_machine] * 2
    assert listed(cluster.servers[1]) == before
    logs = "".join(worker.log() for worker in cluster.workers)
    assert logs.count(f'"a worker crashed","profile":"{profile_id}"') == crashes
    cluster.wait_until_tidy(profile_id)


def test_a_restart_of_the_database_loses_nothing(cluster, postgres, run, on_one_machine):
    profile_id, decoder = catch_decoding_a_rank(cluster, cluster.workers[0], run)
    before = listed(cluster.servers[0])
    with postgres.away():
        for server in cluster.servers:
            for path in ("/readyz", f"{API}/profiles", f"{API}/profiles/{profile_id}/tasks"):
                assert_away(server.get(path), "database")
            assert_away(server.post(f"{API}/profiles", content=trace_bytes()), "database")
            assert server.get("/healthz").status_code == 200
        wait_for(lambda: all("waiting for the database" in worker.log() for worker in cluster.workers))
        assert not decoder.is_running()
    assert [listed(server) for server in cluster.servers] == [before] * 2
    assert [contents(server, profile_id) for server in cluster.servers] == [on_one_machine] * 2
    assert not any(f'"a worker crashed","profile":"{profile_id}"' in worker.log() for worker in cluster.workers)
    wait_for(lambda: all(worker.log().count("worker ready") > 1 for worker in cluster.workers))
    cluster.wait_until_tidy(profile_id)


def test_a_restart_of_the_store_loses_nothing(cluster, s3, run, on_one_machine):
    warm, cold = cluster.servers
    earlier = send(warm, run)
    contents(warm, earlier)
    profile_id, decoder = catch_decoding_a_rank(cluster, cluster.workers[0], run)
    before = listed(warm)
    with s3.away():
        decoder.resume()
        assert contents(warm, earlier) == on_one_machine
        for path in ("/readyz", f"{API}/profiles/{earlier}/tasks", f"{API}/profiles/{earlier}/upload"):
            assert_away(cold.get(path), "store")
        assert_away(cold.post(f"{API}/profiles", content=trace_bytes()), "store")
        wait_for(lambda: "the store is away" in cluster.workers[0].log())
    assert contents(cold, earlier) == contents(cold, profile_id) == on_one_machine
    assert listed(cold) == before
    assert cold.get("/readyz").status_code == 200
    cluster.wait_until_tidy(profile_id)


def test_a_delete_stops_the_decoding_and_leaves_nothing(cluster, run):
    profile_id, decoder = catch_decoding_a_rank(cluster, cluster.workers[0], run)
    assert cluster.servers[1].delete(f"{API}/profiles/{profile_id}").status_code == 204
    wait_for(lambda: not decoder.is_running() and not cluster.jobs(profile_id))
    assert cluster.servers[0].get(f"{API}/profiles/{profile_id}").status_code == 404
    assert cluster.keys(profile_id) == []


def test_an_upload_that_keeps_crashing_its_decoder_fails_with_the_reason(cluster):
    profile_id = cluster.servers[0].post(f"{API}/profiles", content=trace_bytes(400_000)).json()["id"]
    for _ in range(3):
        decoder = wait_for(lambda: next(filter(None, map(freeze_decoder, cluster.workers)), None))
        decoder.kill()
        wait_for(lambda decoder=decoder: not decoder.is_running())
    assert "crashed on this upload 3 times: it was killed" in ended(cluster.servers[1], profile_id)["error"]
    assert cluster.servers[1].post(f"{API}/profiles/{profile_id}/rebuild").status_code == 202
    assert ended(cluster.servers[0], profile_id)["status"] == "ready"


def test_an_upload_whose_server_died_before_queueing_it_is_decoded(cluster, run, on_one_machine):
    profile_id = send(cluster.servers[0], run)
    ended(cluster.servers[0], profile_id)
    cluster.wait_until_tidy(profile_id)
    cluster.node.catalogue.update(profile_id, status="queued")
    assert contents(cluster.servers[0], profile_id) == on_one_machine
    cluster.wait_until_tidy(profile_id)


def test_the_upload_command_gets_through_a_balancer_that_alternates_and_cuts(cluster, tmp_path):
    (tmp_path / "trace.json").write_bytes(content := padded_trace(4 << 20))
    with proxy_to(*(str(server.base_url) for server in cluster.servers)) as proxy:
        proxy.cuts = [1 << 20, 2 << 20, 3 << 20]
        result = CliRunner().invoke(cli, ["upload", str(tmp_path / "trace.json"), "--url", proxy.url])
    assert (result.exit_code, proxy.cuts) == (0, []), result.output
    profile_id = result.stdout.split("/")[-1].strip()
    assert [server.get(f"{API}/profiles/{profile_id}/upload").content for server in cluster.servers] == [content] * 2
    cluster.wait_until_tidy(profile_id)
