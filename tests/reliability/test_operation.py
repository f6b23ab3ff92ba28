import json
import time

import httpx

from npuscope.storage.housekeeping import apply_retention
from tests.client import API, serving
from tests.live import live_server
from tests.samples import trace_bytes


def test_logs_are_json_with_request_ids_and_metrics_count_requests(tmp_path):
    with live_server(tmp_path) as server, httpx.Client(base_url=server.url, trust_env=False) as http:
        reply = http.post(f"{API}/profiles?wait=true", content=trace_bytes(), headers={"X-Request-Id": "mine-1"})
        assert (reply.headers["x-request-id"], http.get("/readyz").status_code) == ("mine-1", 200)
        metrics = http.get("/metrics").text
        (line,) = (line for line in map(json.loads, server.log().splitlines()) if line.get("request_id") == "mine-1")
    assert (line["method"], line["path"], line["status"]) == ("POST", f"{API}/profiles", 201)
    assert 'npuscope_profiles{status="ready"} 1.0' in metrics
    assert 'npuscope_request_seconds_count{method="POST",route="upload_profile",status="201"} 1.0' in metrics


def test_a_fault_shows_no_trace_or_path(tmp_path, monkeypatch):
    with serving(tmp_path) as client:
        monkeypatch.setattr(client.app.state.library, "open", lambda _: (tmp_path / "missing").read_bytes())
        reply = client.get(f"{API}/profiles/0/tasks")
    assert reply.status_code == 500
    assert reply.headers["x-request-id"] in reply.json()["detail"]
    assert str(tmp_path) not in reply.text
    assert "Error" not in reply.json()["detail"]


def test_retention_deletes_the_oldest_first_and_only_when_asked(tmp_path):
    with serving(tmp_path) as client:
        library = client.app.state.library
        ids = [client.ready(client.send_bytes(trace_bytes())).id for _ in range(4)]
        library.catalogue.update(ids[0], created_at=time.time() - 3 * 86_400)
        size = library.get(ids[0]).upload_bytes + library.get(ids[0]).table_bytes
        for days, most_bytes, kept in ((None, None, 4), (2, None, 3), (None, size * 5 // 2, 2), (None, 1, 1)):
            apply_retention(library, days, most_bytes)
            assert [entry.id for entry in library.catalogue.entries()] == ids[-kept:]
            assert sorted(folder.name for folder in library.folder.uploads.iterdir()) == sorted(ids[-kept:])


def test_failed_uploads_go_first_and_never_push_out_a_good_profile(tmp_path):
    with serving(tmp_path) as client:
        library = client.app.state.library
        client.send_bytes(b"small and unreadable")
        good = [client.ready(client.send_bytes(trace_bytes())).id for _ in range(3)]
        size = sum(entry.upload_bytes + entry.table_bytes for entry in library.catalogue.entries("ready"))
        apply_retention(library, None, size + 100)
        assert library.catalogue.count("failed") == 1
        assert client.send_bytes(b"x" * 2 * size).status_code == 422
        apply_retention(library, None, size)
        assert [entry.id for entry in library.catalogue.entries()] == good


def test_a_profile_larger_than_the_budget_pushes_out_no_other(tmp_path):
    with serving(tmp_path) as client:
        library = client.app.state.library
        small, large = (client.ready(client.send_bytes(trace_bytes() + b" " * more)).id for more in (0, 2 << 20))
        apply_retention(library, None, 1 << 20)
        assert {entry.id for entry in library.catalogue.entries()} == {small, large}
        newest = client.ready(client.send_bytes(trace_bytes())).id
        apply_retention(library, None, 1 << 20)
        assert {entry.id for entry in library.catalogue.entries()} == {small, newest}


def test_a_running_server_applies_retention(tmp_path):
    with serving(tmp_path) as client:
        for _ in range(2):
            client.ready(client.send_bytes(trace_bytes()))
    with live_server(tmp_path, env={"NPUSCOPE_RETENTION_BYTES": "1"}) as server:
        deadline = time.monotonic() + 20
        while httpx.get(f"{server.url}{API}/profiles", trust_env=False).json()["total"] != 1:
            assert time.monotonic() < deadline
