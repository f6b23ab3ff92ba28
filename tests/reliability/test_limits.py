"""Each limit, on a server whose workers are capped in memory and time."""

import bz2
import gzip
import tarfile
import zlib

import pytest

from npuscope.limits import GIB, MIB
from tests.reliability.watching import PROFILES, frozen_worker, running, settled, unsized
from tests.samples import tar_bytes, trace_bytes, zip_bytes
from tests.synthetic.graph_writer import model_def
from tests.synthetic.plans import sound_plan

CAPS = {"max_decode_bytes": 4 * GIB, "max_decode_seconds": 30}
SMALL = {"max_upload_bytes": MIB, "max_unpacked_bytes": 4 * MIB, "max_files": 20, "max_graph_nodes": 50}


def refusal(http, content=None, **options):
    reply = http.post(f"{PROFILES}?wait=true", content=content, **options)
    assert reply.status_code == 413, reply.text
    return reply.json()["detail"]


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    with running(tmp_path_factory.mktemp("data"), **CAPS, **SMALL) as (_, http):
        yield http


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    with running(tmp_path_factory.mktemp("data"), **CAPS) as (_, http):
        yield http


def test_input_within_the_limits_is_taken(strict, default, trace):
    assert strict.post(f"{PROFILES}?wait=true", content=zip_bytes({"a": trace_bytes()})).status_code == 201
    assert default.post(f"{PROFILES}?wait=true", content=gzip.compress(trace[0], 1)).status_code == 201


def test_upload_size_declared_or_not(strict):
    assert "NPUSCOPE_MAX_UPLOAD_BYTES" in refusal(strict, bytes(MIB + 1))
    assert "NPUSCOPE_MAX_UPLOAD_BYTES" in refusal(strict, iter([bytes(MIB), b"x"]))


@pytest.mark.parametrize("pack", [zip_bytes, lambda members: tar_bytes(members, "gz")])
def test_unpacked_size_and_member_count(strict, pack):
    assert "NPUSCOPE_MAX_UNPACKED_BYTES" in refusal(strict, pack({"a": bytes(3 * MIB), "b": bytes(3 * MIB)}))
    assert "NPUSCOPE_MAX_FILES" in refusal(strict, pack({str(number): b"x" for number in range(21)}))


def test_part_count(strict):
    assert "NPUSCOPE_MAX_FILES" in refusal(strict, files=[("file", (str(number), b"x")) for number in range(21)])


def test_graph_size(strict):
    assert "NPUSCOPE_MAX_GRAPH_NODES" in refusal(strict, model_def(sound_plan(200)))


def test_a_bomb_is_refused_under_the_defaults(default):
    assert "bomb" in refusal(default, gzip.compress(bytes(64 * MIB)) * 300)
    assert "bomb" in refusal(default, bz2.compress(bytes(16 * MIB)) * 50_000)
    layer = zip_bytes({"zeros": bytes(64 * MIB)})
    assert "bomb" in refusal(default, zip_bytes({str(number): layer for number in range(100)}))


def test_a_tar_header_that_lies_is_refused(default):
    entry = tarfile.TarInfo("huge")
    entry.size = 1 << 60
    assert "NPUSCOPE_MAX_UNPACKED_BYTES" in refusal(default, entry.tobuf(tarfile.GNU_FORMAT) + bytes(1024))


def test_a_tar_header_that_never_ends_is_refused(default):
    entry = tarfile.TarInfo("pax")
    entry.type, entry.size = tarfile.XHDTYPE, 7 * GIB
    zeros = zlib.compress(bytes(64 * MIB), wbits=31)
    reply = default.post(
        f"{PROFILES}?wait=true", content=gzip.compress(entry.tobuf(tarfile.USTAR_FORMAT)) + zeros * 120
    )
    assert (reply.status_code, "impossible length" in reply.text) == (422, True)


@pytest.mark.parametrize("opening", [b"[", b'{"traceEvents":[', b'[{"ph":"X","args":', b'{"nodes":[', b'{"graph":['])
def test_deep_json_is_refused(default, opening):
    reply = default.post(f"{PROFILES}?wait=true", content=opening + b'[{"a":' * 500_000)
    assert (reply.status_code, "report this" in reply.text) == (422, False)


def test_queue_length_and_decoding_time(tmp_path, trace):
    with running(tmp_path, max_queue_length=1, max_decode_seconds=5) as (server, http):
        profile_id = http.post(PROFILES, content=unsized(trace[0])).json()["id"]
        frozen_worker(server)
        reply = http.post(PROFILES, content=trace_bytes())
        assert (reply.status_code, reply.headers["retry-after"], http.get("/readyz").status_code) == (503, "5", 503)
        assert "NPUSCOPE_MAX_DECODE_SECONDS" in settled(http, profile_id)["error"]
        assert http.post(PROFILES, content=trace_bytes()).status_code == 202


def test_worker_memory(tmp_path, trace):
    with running(tmp_path, max_decode_bytes=MIB) as (_, http):
        reply = http.post(f"{PROFILES}?wait=true", content=trace[0])
        assert (reply.is_client_error, "memory" in reply.json()["detail"]) == (True, True), reply.text


def test_a_json_body_is_bounded(default):
    assert (
        default.patch(
            f"{PROFILES}/0", content=iter([b" " * MIB] * 80), headers={"content-type": "application/json"}
        ).status_code
        == 413
    )
