"""Reads are bounded in memory, and heavy ones delay nothing else."""

import asyncio
import json
import math
import socket
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx
import psutil
import pyarrow as pa
import pytest

from npuscope.api import turns, upload_body
from npuscope.limits import MIB
from npuscope.services import ranges
from npuscope.services.paging import Selection
from npuscope.services.slices import WindowFilter
from npuscope.services.table_export import stream_table
from npuscope.services.trace_export import stream_trace
from npuscope.storage import library as library_module
from npuscope.storage import table_files
from npuscope.storage.results import Results
from tests.client import API, serving
from tests.reliability.test_stored_data import flip_a_time
from tests.reliability.watching import PROFILES, running, until
from tests.samples import trace_bytes

HEAVY_READS = 48


def test_probes_and_other_reads_never_wait_for_heavy_ones(tmp_path, monkeypatch):
    with serving(tmp_path) as client, ThreadPoolExecutor(HEAVY_READS + 1) as threads:
        busy, other = (client.ready(client.send_bytes(trace_bytes(slices))) for slices in (3, 4))
        library, release, inside = client.app.state.library, threading.Event(), []
        busy_profile, layers = library.open(busy.id), ranges.layers

        def slow_layers(profile, *arguments):
            if profile is busy_profile:
                inside.append(profile)
                release.wait(120)
            return layers(profile, *arguments)

        monkeypatch.setattr(ranges, "layers", slow_layers)
        heavy = [threads.submit(busy.get, "/range", start_ns=number) for number in range(HEAVY_READS)]
        try:
            until(lambda: len(inside) >= 2 and all(read.running() for read in heavy))
            release.wait(1)
            for path in ("/readyz", f"{API}/profiles", busy.url, f"{busy.url}/timeline", f"{other.url}/range"):
                assert threads.submit(client.get, path).result(timeout=20).status_code == 200
            assert len(inside) <= 8
        finally:
            release.set()
        assert all(read.result()["items"] for read in heavy)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the socket option")
@pytest.mark.long
def test_stalled_readers_hold_nobody_up_and_are_dropped(tmp_path, trace):
    with running(tmp_path, max_send_wait_seconds=3) as (server, http):
        url, address = http.post(f"{PROFILES}?wait=true", content=trace[0]).headers["location"], httpx.URL(server.url)
        stalled = [socket.create_connection((address.host, address.port)) for _ in range(3)]
        ports = {connection.getsockname()[1] for connection in stalled}

        def still_connected():
            connections = psutil.Process(server.process.pid).net_connections("tcp")
            return ports & {connection.raddr.port for connection in connections if connection.raddr}

        try:
            for connection in stalled:
                connection.sendall(f"GET {url}/trace.json HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
                assert connection.recv(12) == b"HTTP/1.1 200"
            assert http.get(f"{url}/trace.json").content.endswith(b"]}\n")
            until(lambda: not still_connected() and server.log().count("trace.json") == 4, 60)
        finally:
            for connection in stalled:
                connection.close()
        assert "Traceback" not in server.log()


def events_bytes(events):
    return json.dumps([{"pid": 1, "tid": 1, "ts": 10 * number} | event for number, event in enumerate(events)]).encode()


def test_many_windows_keep_a_bounded_amount_of_memory(client):
    events = [{"ph": "X", "dur": 5, "name": f"{number:0100}"} for number in range(30_000)]
    api = client.ready(client.send_bytes(events_bytes(events)))
    api.get("/range", limit=1)
    before = pa.total_allocated_bytes()
    for start in range(1, 70):
        assert api.get("/range", start_ns=start, limit=1)["total"] == 30_000
    assert pa.total_allocated_bytes() - before < client.app.state.library.get(api.id).table_bytes + 16 * MIB


def test_views_of_the_tables_are_free_and_all_else_is_counted(client):
    profile = client.app.state.library.open(client.ready(client.send_bytes(trace_bytes(50_000))).id)
    results, starts = Results(profile.tables.values()), profile.numbers("slices", "start_ns")
    assert results.size_of([starts, profile.tables["slices"]]) < 1000
    copies = SimpleNamespace(sums={"a": (starts + 1)[:1]}, columns=[pa.array(starts + 1)] * 100)
    assert results.size_of(copies) == pytest.approx(101 * starts.nbytes, rel=0.01)


def test_profiles_are_closed_when_their_results_fill_the_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(library_module, "results_budget", lambda: 5 * MIB)
    with serving(tmp_path) as client:
        library, opened = client.app.state.library, []
        for _ in range(5):
            profile = library.open(client.ready(client.send_bytes(trace_bytes())).id)
            profile.remember("large", lambda: bytes(2 * MIB))
            opened.append(weakref.ref(profile))
        assert [reference() is not None for reference in opened] == [False, False, True, True, True]


def test_tables_are_checksummed_once_unless_they_change(tmp_path, monkeypatch):
    checksum, checked = table_files._checksum, []
    monkeypatch.setattr(library_module, "KEPT_OPEN", 1)
    monkeypatch.setattr(table_files, "_checksum", lambda path: checked.append(path) or checksum(path))
    with serving(tmp_path) as client:
        profiles = [client.ready(client.send_bytes(trace_bytes())) for _ in range(2)]
        timelines = [profile.get("/timeline") for profile in profiles * 3]
        assert len(checked) == len(set(checked)) > 0
        flip_a_time(tmp_path / "tables" / profiles[0].id)
        assert profiles[0].get("/timeline") == timelines[0]


@pytest.mark.parametrize("long", ["name", "args", "stack", "counter"])
def test_downloads_are_batched_in_bytes(client, long):
    text, count = "x" * 20_000, 1500
    event = {
        "name": {"ph": "X", "dur": 5, "name": text},
        "args": {"ph": "X", "dur": 5, "name": "a", "args": {"long": text}},
        "stack": {"ph": "X", "dur": 5, "name": "a", "cat": "cpu_op", "args": {"Call stack": f"{text};\r\nb.py(1): f"}},
        "counter": {"ph": "C", "name": text, "args": {"value": 1}},
    }[long]
    profile = client.app.state.library.open(client.ready(client.send_bytes(events_bytes([event] * count))).id)
    downloads = [stream_trace(profile, WindowFilter())]
    if long == "name":
        downloads.append(stream_table(Selection(profile.tables["slices"]), None, "csv"))
    for chunks in map(list, downloads):
        assert sum(bytes(chunk).count(text.encode()) for chunk in chunks) == count
        assert max(map(len, chunks)) < 5 * MIB
    assert max(profile.tables["args"]["text_bytes"].to_pylist(), default=0) < 5 * MIB


def test_many_counters_are_exported_together(client):
    events = [{"ph": "C", "name": f"c{number % 2000}", "args": {"value": number}} for number in range(6000)]
    profile = client.app.state.library.open(client.ready(client.send_bytes(events_bytes(events))).id)
    chunks = list(stream_trace(profile, WindowFilter(start_ns=10_000_000, end_ns=50_000_000)))
    exported = [event for event in json.loads(b"".join(chunks))["traceEvents"] if event["ph"] == "C"]
    expected = [(10 * number, f"c{number % 2000}", number) for number in range(1000, 5000)]
    assert sorted((event["ts"], event["name"], event["args"]["value"]) for event in exported) == expected
    assert len(chunks) == 3


def test_an_upload_pauses_only_while_reads_keep_coming(client, monkeypatch):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    monkeypatch.setattr(turns.Turns, "last_read_at", -math.inf)
    monkeypatch.setattr(turns, "RECENT_SECONDS", 300)
    monkeypatch.setattr(upload_body, "PAUSE_SECONDS", 123)
    profile = client.ready(client.send_bytes(trace_bytes()))
    assert 123 not in pauses
    profile.get("/tracks")
    client.ready(client.send_bytes(trace_bytes()))
    assert 123 in pauses
