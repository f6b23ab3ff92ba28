"""`npuscope upload` through a proxy that cuts its connections."""

import os
import signal
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from click.testing import CliRunner

from npuscope.cli.main import cli
from npuscope.client import connection
from npuscope.limits import MIB
from tests.client import API
from tests.proxy import proxy_to
from tests.reliability.watching import PROFILES, running, until
from tests.samples import padded_trace

SIZE = 32 * MIB  # much more than the sockets' buffers hold
CONTENT = padded_trace(SIZE)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    with running(tmp_path_factory.mktemp("data")) as both:
        yield both


@pytest.fixture
def http(live):
    for unfinished in live[1].get(f"{API}/uploads").json()["uploads"]:
        live[1].delete(f"{API}/uploads/{unfinished['key']}")
    return live[1]


@pytest.fixture
def proxy(live):
    with proxy_to(live[0].url) as started:
        yield started


@pytest.fixture
def file(tmp_path):
    (tmp_path / "trace.json").write_bytes(CONTENT)
    return tmp_path / "trace.json"


def upload(proxy, *arguments):
    return CliRunner().invoke(cli, ["upload", *map(str, arguments), "--url", proxy.url])


def stored(http, result):
    assert result.exit_code == 0, result.output
    return http.get(f"{PROFILES}/{result.stdout.split('/')[-1].strip()}/upload").content


def held(http):
    return sum(unfinished["offset"] for unfinished in http.get(f"{API}/uploads").json()["uploads"])


def kill_a_client_halfway(http, proxy, file):
    with subprocess.Popen([sys.executable, "-m", "npuscope", "upload", file, "--url", proxy.url]) as process:
        proxy.cuts, proxy.on_cut = [SIZE // 2], process.kill
    until(lambda: held(http) > SIZE * 0.4)
    proxy.sent = 0


def test_a_huge_file_goes_on_after_each_cut_and_a_lost_reply_makes_no_second_profile(http, proxy, file):
    proxy.cuts, proxy.replies_to_lose = [SIZE // 4, SIZE // 2, SIZE * 9 // 10], 1
    before = http.get(PROFILES).json()["total"]
    assert stored(http, upload(proxy, file)) == CONTENT
    assert (proxy.cuts, proxy.replies_to_lose, proxy.sent < SIZE * 1.2) == ([], 0, True)
    assert (http.get(PROFILES).json()["total"], held(http)) == (before + 1, 0)


def test_a_folder_of_many_small_files_goes_on_after_a_cut(http, proxy, tmp_path):
    files = {f"run/{number % 7}/{number}.txt": b"%d " % number * (number % 500) for number in range(1000)}
    files["run/trace.json"] = padded_trace(1000)
    for path, content in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(content)
    proxy.cuts = [10_000, 600_000]
    (tmp_path / "back.tar").write_bytes(stored(http, upload(proxy, tmp_path / "run")))
    with tarfile.open(tmp_path / "back.tar") as archive:
        assert {member.name: archive.extractfile(member).read() for member in archive} == files
    assert proxy.cuts == []


def test_a_second_run_sends_only_the_rest(http, proxy, file):
    kill_a_client_halfway(http, proxy, file)
    assert stored(http, upload(proxy, file)) == CONTENT
    assert proxy.sent < SIZE * 0.6


def test_a_file_that_changed_is_sent_afresh_even_if_its_size_and_time_did_not(http, proxy, file):
    kill_a_client_halfway(http, proxy, file)
    times, changed = file.stat(), padded_trace(SIZE, seed=1)
    file.write_bytes(changed)
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert stored(http, upload(proxy, file)) == changed


def test_a_file_that_changes_during_the_upload_makes_no_profile(http, proxy, file):
    proxy.cuts, proxy.on_cut = [SIZE // 8], lambda: file.write_bytes(padded_trace(SIZE, seed=1))
    before, result = http.get(PROFILES).json()["total"], upload(proxy, file)
    assert (result.exit_code, "changed during the upload" in result.stderr) == (2, True)
    assert http.get(PROFILES).json()["total"] == before


def test_giving_up_says_how_to_resume_and_cancel_frees_the_space(http, proxy, file, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE_SECONDS", -1)
    proxy.cuts = [SIZE // 2]
    result = upload(proxy, file)
    assert (result.exit_code, "Run the same command again" in result.stderr) == (2, True)
    until(lambda: held(http) > SIZE * 0.4)
    assert (upload(proxy, file, "--cancel").exit_code, held(http)) == (0, 0)
    assert "no unfinished upload" in upload(proxy, file, "--cancel").stderr


def test_runs_that_send_the_same_file_at_once_get_a_whole_profile_each(http, live, file):
    def send(_):
        command = [sys.executable, "-m", "npuscope", "upload", file, "--url", live[0].url]
        return subprocess.check_output(command, text=True).split("/")[-1].strip()

    with ThreadPoolExecutor() as threads:
        ids = set(threads.map(send, range(3)))
    assert [http.get(f"{PROFILES}/{profile_id}/upload").content == CONTENT for profile_id in ids] == [True] * 3


@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.long)])
def test_an_upload_goes_on_after_the_server_was_restarted(tmp_path, file, how):
    with ExitStack() as stack:
        server, _ = stack.enter_context(running(tmp_path / "data"))
        proxy = stack.enter_context(proxy_to(server.url))
        restarted = []

        def kill_at_the_second_cut():
            if not proxy.cuts:
                server.process.send_signal(how)
                server.process.wait()
                restarted.extend(stack.enter_context(running(tmp_path / "data")))
                proxy.lead_to(restarted[0].url)

        proxy.cuts, proxy.on_cut = [SIZE // 2, SIZE * 6 // 10], kill_at_the_second_cut
        result = upload(proxy, file)
        assert stored(restarted[1], result) == CONTENT
        assert proxy.sent < SIZE * 1.3


def test_a_refusal_is_shown_at_once_and_an_unfinished_upload_expires(tmp_path, file):
    with running(tmp_path / "data", max_files=1, max_upload_pause_seconds=2) as (server, http):
        (tmp_path / "other").write_text("x")
        result = upload(server, file, tmp_path / "other")
        assert (result.exit_code, "NPUSCOPE_MAX_FILES" in result.stderr) == (2, True)
        assert http.put(f"{API}/uploads/a?sender=me", content=b'[{"path": "a", "size": 9}]\n123').json()["offset"]
        until(lambda: not any((tmp_path / "data/unfinished").iterdir()))
