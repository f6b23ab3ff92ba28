"""npuscope open"""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import pytest

import npuscope
from npuscope.cli.showing import _bind_any
from npuscope.errors import CannotStart
from npuscope.settings import Settings
from tests.samples import trace_bytes


@contextmanager
def opening(*args, **variables):
    """The process, and what it printed."""
    own = {name: value for name, value in os.environ.items() if "DISPLAY" not in name and name != "BROWSER"}
    command = [sys.executable, "-m", "npuscope", "open", "--port=0", *args]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=own | variables, text=True) as process:
        try:
            printed = ""
            while "Ctrl-C" not in printed and (line := process.stdout.readline()):
                printed += line
            yield process, printed
        finally:
            process.kill()


def state(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in (folder, *folder.rglob("*"))}


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    folder = tmp_path_factory.mktemp("capture")
    (folder / "trace.json").write_bytes(trace_bytes(slices=4))
    return folder


def test_it_serves_the_files_where_they_lie_and_nothing_else(capture, tmp_path):
    before = state(capture)
    with opening(capture, TMPDIR=str(tmp_path)) as (process, printed):
        url, port, profile_id = re.search(r"(http://127.0.0.1:(\d+))/#/profiles/(\w+)", printed).groups()
        assert "4 slices" in printed
        assert f"ssh -L {port}:127.0.0.1:{port} " in printed
        with npuscope.connect(url) as server, httpx.Client(base_url=url, trust_env=False) as client:
            assert [entry["name"] for entry in server.profiles()] == [capture.name]
            assert len(server.profile(profile_id).sql("FROM slices")) == 4
            assert "<script" in client.get("/").text
            route = f"/api/v1/profiles/{profile_id}"
            changes = [("DELETE", route), ("POST", f"{route}/rebuild"), ("POST", "/api/v1/profiles")]
            for method, path in [*changes, ("PUT", "/api/v1/uploads/example"), ("GET", f"{route}/upload")]:
                reply = client.request(method, path)
                assert (reply.status_code, "npuscope serve" in reply.text) == (403, True), path
        assert not list(tmp_path.rglob("trace.json"))
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    assert state(capture) == before
    assert list(tmp_path.iterdir()) == []


def test_it_starts_the_browser_if_there_is_one(capture, tmp_path):
    (browser := tmp_path / "browser").write_text(
        f'#!/bin/sh\necho "$1" > {tmp_path}/new\nmv {tmp_path}/new {tmp_path}/link'
    )
    browser.chmod(0o700)
    with opening(capture, BROWSER=str(browser), TMPDIR=str(tmp_path)) as (_, printed):
        deadline = time.monotonic() + 20
        while not (tmp_path / "link").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
    assert (tmp_path / "link").read_text() in printed
    assert "ssh" not in printed


def test_only_a_port_that_nobody_chose_gives_way():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(CannotStart, match="Cannot listen"):
            _bind_any(Settings(port=port))
        with _bind_any(Settings.model_construct(set(), port=port)) as listener:
            assert listener.getsockname()[1] != port
