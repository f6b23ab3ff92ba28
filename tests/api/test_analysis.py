"""The analysis routes, the downloads and the compare command, from uploaded bytes."""

import csv
import io
import json
from contextlib import closing

import pyarrow.parquet
import pytest
from click.testing import CliRunner

from npuscope import Server
from npuscope.cli.main import cli
from npuscope.services import table_export
from tests.client import API
from tests.corpus import CORPUS, needs_corpus
from tests.live import live_server

LISTS = (
    "tasks",
    "operators",
    "steps",
    "collectives",
    "gaps",
    "range",
    "tracks",
    "memory",
    "graphs",
    "checks",
    "findings",
)
FORMULA = '=HYPERLINK("x","y")'


def event(name, start, duration, tid=1, **more):
    return {"ph": "X", "name": name, "pid": 1, "tid": tid, "ts": f"17364124747{start:05}.411", "dur": duration} | more


HOST = [event(FORMULA, 0, 50), event("crosses", 3, 3.776), event("this", 5, 2), event("late", 900, 0.001)]
COUNTER = {"ph": "C", "name": "Load", "pid": 1, "ts": "1736412474700004.001", "args": {"MHz": 1.5}}


def gpu_trace(duration=100):
    """Synthetic, in the manner of Kineto."""
    kernels = [event("gemm", 200 * n, duration, 7, cat="kernel", args={"stream": 7, "correlation": n}) for n in (1, 2)]
    calls = [event("launch", 10 * n, 2, cat="cuda_runtime", args={"correlation": n}) for n in (1, 2)]
    return json.dumps({"traceEvents": [*HOST, COUNTER, *kernels, *calls]}).encode()


def upload(client, content, name="trace.json"):
    return client.ready(client.send_bytes(content, name))


def download(api, path, **params):
    reply = api.client.get(api.url + path, params=params)
    assert reply.status_code == 200, reply.text
    assert "attachment" in reply.headers["content-disposition"]
    return reply.content


def csv_rows(content):
    return list(csv.DictReader(io.StringIO(content.decode(), newline="")))


def answers_everything(api):
    for name in LISTS:
        total = api.get(f"/{name}")["total"]
        assert len(csv_rows(download(api, f"/{name}.csv"))) == total
        assert pyarrow.parquet.read_table(io.BytesIO(download(api, f"/{name}.parquet"))).num_rows == total
    assert len(csv_rows(download(api, "/slices.csv"))) == api.get("/search", q="")["total"]
    assert len(csv_rows(download(api, "/counters.csv"))) == api.info["counts"]["counters"]
    for pool in api.items("/memory"):
        assert len(csv_rows(download(api, f"/memory/{pool['id']}/lifetimes.csv"))) == pool["lifetime_count"]
        assert csv_rows(download(api, f"/memory/{pool['id']}/curve.csv"))
    for graph in api.items("/graphs"):
        assert len(csv_rows(download(api, f"/graphs/{graph['id']}/nodes.csv"))) == graph["node_count"]
    download(api, "/findings.csv", sort="code")
    events = json.loads(download(api, "/trace.json"))["traceEvents"]
    assert sum(one["ph"] == "X" for one in events) == api.info["counts"]["slices"]
    for name in ("tasks", "slices"):
        assert api.client.get(f"{api.url}/{name}/0").status_code == (200 if api.info["counts"][name] else 404)


@pytest.mark.parametrize(
    ("name", "content", "notes"),
    [
        ("trace.json", gpu_trace(), {"no-operator-details", "no-steps", "no-memory-data"}),
        ("trace.json", json.dumps(HOST).encode(), {"no-device-data", "no-memory-data"}),
        (
            "static_op_mem.csv",
            b"Device_id,Op Name,Model Name,Graph ID,Node Index Start,Node Index End,Size(KB)\nhost,a,0,0,1,2,4\n",
            set(),
        ),
    ],
    ids=["gpu", "host", "memory"],
)
def test_every_route_answers_and_the_report_says_what_is_missing(client, name, content, notes):
    api = upload(client, content, name)
    answers_everything(api)
    assert api.notes().keys() == notes
    status = client.get(f"{API}/compare", params={"base": api.id, "candidate": api.id}).status_code
    assert status == (200 if api.info["counts"]["tasks"] or api.info["counts"]["pools"] else 422)


@needs_corpus
@pytest.mark.parametrize("path", ["graphs/faulty/overlap.om", "exports/torch-db-two-ranks", "raw/310b-aborted"])
def test_every_route_answers_on_real_files(client, path):
    api = client.upload(CORPUS / path)
    answers_everything(api)
    assert ("aborted-run" in api.notes()) == path.startswith("raw") != api.info["complete"]
    assert "no-memory-data" not in api.notes()


def test_downloads_are_filtered_sorted_batched_and_safe(client, monkeypatch):
    monkeypatch.setattr(table_export, "BATCH_ROWS", 2)
    api = upload(client, gpu_trace())
    wanted = {"end_ns": 6000, "sort": "-duration_ns"}
    assert [row["name"] for row in csv_rows(download(api, "/slices.csv", **wanted))] == [
        f"'{FORMULA}",
        "crosses",
        "this",
    ]
    table = pyarrow.parquet.read_table(io.BytesIO(download(api, "/slices.parquet", **wanted)))
    assert table["name"].to_pylist() == [FORMULA, "crosses", "this"]
    assert client.get(f"{api.url}/tasks.csv", params={"sort": "nothing"}).status_code == 400
    (row,) = csv_rows(client.get(f"{API}/compare.csv", params={"base": api.id, "candidate": api.id}).content)
    assert (row["name"], row["change"]) == ("gemm", "0")


def contents(api):
    def fields(rows, *names):
        return sorted((*(str(row[name]) for name in names),) for row in rows)

    return (
        fields(api.items("/search", q=""), "name", "start_ns", "duration_ns"),
        fields(api.items("/tasks"), "name", "start_ns", "kind", "stream_id", "device_id"),
        fields(csv_rows(download(api, "/counters.csv")), "at_ns", "value", "unit"),
        api.info["counts"]["flows"],
    )


def test_a_downloaded_trace_reads_back(client):
    api = upload(client, gpu_trace())
    assert contents(upload(client, download(api, "/trace.json"))) == contents(api)
    window = json.loads(download(api, "/trace.json", start_ns=6900, end_ns=11000))["traceEvents"]
    assert [one["name"] for one in window if one["ph"] != "M"].count("launch") == 1
    assert {one["name"] for one in window if one["ph"] != "M"} == {FORMULA, "this", "launch"}


@needs_corpus
@pytest.mark.parametrize("path", ["torch-text-two-ranks/rank0_ascend_pt", "torch-db-level0", "llm-csv-only"])
def test_a_real_profile_reads_back_from_its_trace(client, path):
    api = client.upload(CORPUS / "exports" / path)
    copy = upload(client, download(api, "/trace.json"))
    assert contents(copy) == contents(api)


def test_slices_that_cross_get_threads_of_their_own(client):
    events = json.loads(download(upload(client, gpu_trace()), "/trace.json"))["traceEvents"]
    threads = {one["name"]: one["tid"] for one in events if one["ph"] == "X"}
    assert threads[FORMULA] == threads["crosses"] != threads["this"]


def test_the_compare_command(tmp_path):
    base, slow, host = (tmp_path / f"{name}.json" for name in ("base", "slow", "host"))
    for path, content in ((base, gpu_trace()), (slow, gpu_trace(120)), (host, json.dumps(HOST).encode())):
        path.write_bytes(content)

    def compare(*args):
        return CliRunner().invoke(cli, ["compare", *map(str, args)])

    failed = compare(base, slow, "--fail-over", 10)
    assert (failed.exit_code, failed.stdout.splitlines()[-1]) == (1, "Regression past 10%: Kernel time, gemm.")
    assert [compare(base, slow, *more).exit_code for more in ((), ("--fail-over", 25), ("--fail-over", "nan"))] == [
        0,
        0,
        2,
    ]
    assert [compare(base, other).exit_code for other in (host, tmp_path / "absent", __file__)] == [2, 2, 2]
    with live_server(tmp_path / "data") as server, closing(Server(server.url, None)) as sender:
        route = "/profiles?wait=true&filename=t.json"
        ids = [sender.call("POST", route, content=path.read_bytes())["id"] for path in (base, slow)]
        served = compare(*ids, "--fail-over", 10, "--format", "json", "--url", server.url)
    assert served.exit_code == 1
    assert json.loads(served.stdout) == json.loads(compare(base, slow, "--fail-over", 10, "--format", "json").stdout)
