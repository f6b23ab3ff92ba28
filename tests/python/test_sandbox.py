"""A query reaches its profile and nothing else. Every file and listener here is the test's own."""

import gc
import socket
import subprocess
import sys
import time

import httpx
import psutil
import pytest

import npuscope
from npuscope.errors import BadRequest, LimitExceeded, NpuscopeError
from npuscope.limits import MIB, Limits
from npuscope.sql.sandbox import close_sandboxes, run_query
from tests.python.conftest import READ_TOKEN, TOKEN

SECRET = "kept-from-queries"
ENDLESS = "SELECT sum(hash(range)) FROM range(1000000000000000)"


def sandboxes(pid=None):
    children = [child for child in psutil.Process(pid).children() if child.status() != psutil.STATUS_ZOMBIE]
    return {child for child in children if "npuscope.sql.worker" in child.cmdline()}


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as listening:
        listening.setblocking(False)
        yield listening
        with pytest.raises(BlockingIOError):
            listening.accept()


@pytest.mark.parametrize(
    "query",
    [
        "FROM read_text('{folder}/secret.csv')",
        "FROM '{folder}/secret.csv'",
        "FROM glob('{folder}/*')",
        "FROM sniff_csv('{folder}/secret.csv')",
        "FROM query('FROM read_blob(''{folder}/secret.csv'')')",
        "FROM read_csv('{url}/a.csv')",
        "COPY tasks TO '{folder}/out.csv'",
        "WITH copied AS (COPY tasks TO '{folder}/out.csv') SELECT 1",
        "EXPLAIN ANALYZE COPY tasks TO '{folder}/out.csv'",
        "EXPORT DATABASE '{folder}/out'",
        "ATTACH '{folder}/out.db'",
        "INSTALL httpfs FROM '{url}'",
        "LOAD '{folder}/secret.csv'",
        "SET enable_external_access = true",
        "PRAGMA threads = 64",
        "CREATE TABLE mine AS SELECT 1",
        "SELECT 1; DROP VIEW tasks",
        "SELECT 1\0; DROP VIEW tasks",
        "FROM statements",  # a variable of the Python function that runs the query
    ],
)
def test_a_query_cannot_reach_out_or_change_anything(local, tmp_path, listener, query):
    (tmp_path / "secret.csv").write_text(f"a\n{SECRET}\n")
    with pytest.raises(BadRequest) as refusal:
        local.sql(query.format(folder=tmp_path, url=f"http://127.0.0.1:{listener.getsockname()[1]}"))
    assert SECRET not in str(refusal.value)
    assert [path.name for path in tmp_path.iterdir()] == ["secret.csv"]
    assert len(local.sql("FROM tasks")) == local.summary["counts"]["tasks"]


@pytest.mark.parametrize(
    "call",
    ["enable_logging(storage := 'file', storage_path := '{}/log.csv')", "enable_profiling(save_location := '{}/a')"],
)
def test_a_function_with_side_effects_writes_nothing_and_spoils_no_later_query(local, tmp_path, call):
    try:
        local.sql(f"FROM {call.format(tmp_path)}")
    except NpuscopeError as error:
        assert "does not exist" not in str(error)  # noqa: PT017
    assert len(local.sql("FROM runs")) == 2
    assert list(tmp_path.iterdir()) == []


CONFINED = """
import errno, os, socket, sys
from npuscope.sql.worker import confine

def refused(attempt):
    try:
        attempt()
    except OSError as error:
        return error.errno == errno.EMFILE

confine()
attempts = [lambda: open(sys.argv[1]), lambda: socket.socket().connect(("127.0.0.1", int(sys.argv[2])))]
os._exit(0 if all(map(refused, attempts)) else 1)
"""


def test_the_kernel_refuses_files_and_sockets_even_without_duckdbs_settings(tmp_path, listener):
    (tmp_path / "secret.csv").write_text(SECRET)
    command = [sys.executable, "-c", CONFINED, tmp_path / "secret.csv", str(listener.getsockname()[1])]
    assert subprocess.run(command).returncode == 0


def test_the_servers_sandbox_holds_no_setting_and_shows_no_path(live, remote, tmp_path_factory):
    settings = str(
        remote.sql("SELECT value FROM duckdb_settings() UNION ALL SELECT sql FROM duckdb_views()").to_pylist()
    )
    assert str(tmp_path_factory.getbasetemp()) not in settings
    assert sandboxes(live.process.pid)
    for sandbox in sandboxes(live.process.pid):
        assert not [name for name in sandbox.environ() if name.startswith("NPUSCOPE_") or name == "HOME"]
        assert sandbox.num_fds() == 4  # the standard three, which lead nowhere, and its connection
    assert not [one for one in psutil.Process(live.process.pid).memory_maps() if "duckdb" in one.path]


def test_the_read_only_token_runs_no_query(live, remote):
    with npuscope.connect(live.url, READ_TOKEN) as server:
        profile = server.profile(remote.id)
        assert len(profile.steps()) > 0
        with pytest.raises(NpuscopeError, match="read-only"):
            profile.sql("SELECT 1")


@pytest.mark.parametrize(
    ("limits", "query", "setting"),
    [
        (Limits(sql_seconds=1), ENDLESS, "SECONDS"),
        (Limits(sql_bytes=300 * MIB), "SELECT list(range) FROM range(10000000000)", "BYTES"),
        (Limits(sql_bytes=300 * MIB), "SELECT length(repeat('x', 3000000000 + range)) FROM range(1)", "BYTES"),
        (Limits(sql_bytes=300 * MIB), "SELECT range, range, range FROM range(9000000)", "BYTES"),
        (Limits(sql_rows=100), "FROM range(101)", "ROWS"),
    ],
)
def test_a_query_past_a_limit_is_stopped(local, limits, query, setting):
    close_sandboxes(local.stored)
    before = sandboxes()
    with pytest.raises(LimitExceeded, match=f"NPUSCOPE_MAX_SQL_{setting}"):
        run_query(local.stored, query, "arrow", None, limits)
    assert sandboxes() <= before


def test_a_query_stops_when_its_client_leaves(live, remote):
    remote.sql("SELECT 1")
    before = sandboxes(live.process.pid)
    url, headers = f"{live.url}/api/v1/profiles/{remote.id}/sql", {"Authorization": f"Bearer {TOKEN}"}
    with pytest.raises(httpx.ReadTimeout):
        httpx.post(url, json={"query": ENDLESS}, headers=headers, timeout=0.5, trust_env=False)
    deadline = time.monotonic() + 20
    while all(sandbox.is_running() for sandbox in before):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_an_unused_sandbox_ends(local, monkeypatch):
    close_sandboxes(local.stored)
    monkeypatch.setattr("npuscope.sql.sandbox.IDLE_SECONDS", 0.2)
    before, deadline = sandboxes(), time.monotonic() + 60
    local.sql("SELECT 1")
    while not sandboxes() <= before:
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_sandbox_is_reused_is_replaced_if_it_died_and_ends_with_its_profile(demo_files):
    before, profile = sandboxes(), npuscope.open(demo_files)
    profile.sql("SELECT 1")
    profile.sql("SELECT 2")
    (first,) = sandboxes() - before
    first.kill()
    while first.status() != psutil.STATUS_ZOMBIE or first.num_threads() > 1:
        time.sleep(0.01)
    assert len(profile.sql("FROM runs")) == 2
    del profile
    gc.collect()
    assert sandboxes() <= before
