"""A lone trace is scanned while it arrives and while it is decompressed, with the same result as afterwards."""

import gzip
import io
import tarfile

import httpx
import pytest

from npuscope.importer.stages import stream_stage
from npuscope.limits import Limits
from npuscope.storage.upload_files import list_files
from tests.client import API
from tests.live import live_server
from tests.reliability.watching import until
from tests.resumable import put, stream_of
from tests.samples import trace_bytes


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    with live_server(folder) as live, httpx.Client(base_url=live.url, trust_env=False, timeout=120) as client:
        client.scratch = folder / "scratch"
        yield client


def ready(server, profile_id):
    until(lambda: server.get(f"{API}/profiles/{profile_id}").json()["status"] == "ready")
    return server.get(f"{API}/profiles/{profile_id}").json()


def holds_all(profile, written):
    return profile["complete"] and profile["counts"]["slices"] == written.slices + written.tasks


@pytest.mark.parametrize("way", ["raw", "gzipped", "resumable"])
def test_a_trace_is_imported_before_its_upload_ends(server, trace, way, monkeypatch):
    content, written = trace
    content = gzip.compress(content, 0) if way == "gzipped" else content
    content = stream_of([("a.json", content)]) if way == "resumable" else content
    seen = []

    def body():
        yield content[:-100]
        until(lambda: len(list(server.scratch.iterdir())) == (1 if way == "resumable" else 2))
        seen.extend(server.scratch.iterdir())
        yield content[-100:]

    sent = {"content": body(), "headers": {"Content-Length": str(len(content))}}
    if way == "resumable":
        profile_id = server.put(f"{API}/uploads/key?sender=me", **sent).json()["profile_id"]
    else:
        profile_id = server.post(f"{API}/profiles", **sent).json()["id"]
    assert holds_all(ready(server, profile_id), written)
    until(lambda: not list(server.scratch.iterdir()))


def test_bytes_that_are_sent_again_replace_those_that_were_scanned(server, trace):
    content, written = trace
    stream = stream_of([("a.json", content)])
    put(server, "again", stream.replace(b'"X"', b'"Z"'), end=len(stream) - 100, sender="first")
    assert holds_all(ready(server, put(server, "again", stream, sender="second").json()["profile_id"]), written)
    until(lambda: not list(server.scratch.iterdir()))


def test_a_second_file_is_not_lost(server, trace):
    files = [("file", ("trace_view.json", trace[0])), ("file", ("trace_view.json", trace_bytes()))]
    assert len(server.post(f"{API}/profiles?wait=true", files=files).json()["runs"]) == 2
    until(lambda: not list(server.scratch.iterdir()))


def streamed(tmp_path, content, **limits):
    (tmp_path / "a.json.gz").write_bytes(content)
    return stream_stage(*list_files(tmp_path / "a.json.gz"), tmp_path, Limits(**limits), None, lambda _: None)


def test_a_compressed_trace_is_not_unpacked_to_the_disk(tmp_path):
    assert streamed(tmp_path, gzip.compress(trace_bytes()))["complete"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.json.gz", "tables"]


def test_what_the_unpacker_must_judge_is_not_streamed(tmp_path):
    packed = gzip.compress(trace_bytes() + b" " * 20_000_000)
    assert streamed(tmp_path, packed[:-20]) is None
    assert streamed(tmp_path, packed[:-8] + b"\0\0\0\0" + packed[-4:]) is None
    assert streamed(tmp_path, packed, unpacked_bytes=1_000_000) is None
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        member = tarfile.TarInfo("[rank0] trace.json")
        member.size = len(trace_bytes())
        tar.addfile(member, io.BytesIO(trace_bytes()))
    assert streamed(tmp_path, archive.getvalue()) is None
