"""The protocol of resumable uploads. tests/cli and tests/web break real connections."""

import io
import random
import secrets
import shutil
import tarfile
import zlib

import pytest

from npuscope.api.access import AccessRules
from npuscope.errors import Conflict, Unavailable
from npuscope.limits import Limits
from npuscope.storage.unfinished import Transfer
from tests.client import API, serving
from tests.resumable import STREAM, put, status, stream_of
from tests.samples import trace_bytes


@pytest.fixture
def key():
    return secrets.token_hex(8)


def profile_count(client):
    return client.get(f"{API}/profiles").json()["total"]


def stored(client, reply):
    return client.get(f"{API}/profiles/{reply.json()['profile_id']}/upload").content


@pytest.mark.parametrize("seed", range(3))
def test_a_stream_cut_anywhere_gives_the_files_that_one_request_gives(client, key, seed):
    choices = random.Random(seed)
    names = ["run/a", "run/第1/b", "run/a", "run/a/under a file", *(f"run/{number}" for number in range(20))]
    files = [(name, choices.randbytes(choices.choice([0, 0, 1, 7, 300]))) for name in names]
    stream, before = stream_of(files), profile_count(client)
    cuts = sorted(choices.sample(range(stream.index(b"\n") + 1, len(stream)), 10))
    for start, end in zip([0, *cuts], cuts, strict=False):
        reply = put(client, key, stream, start, end).json()
        assert reply == status(client, key)
        assert (reply["offset"], reply["crc32"], reply["size"]) == (end, zlib.crc32(stream[:end]), len(stream))
    assert profile_count(client) == before
    ids = [put(client, key, stream, cuts[-1]).json()["profile_id"]]
    ids += [client.post(f"{API}/profiles", files=[("file", file) for file in files]).json()["id"]]

    def contents(profile_id):
        profile = client.get(f"{API}/profiles/{profile_id}").json()
        with tarfile.open(fileobj=io.BytesIO(client.get(f"{API}/profiles/{profile_id}/upload").content)) as archive:
            return profile["name"], profile["upload_bytes"], {m.name: archive.extractfile(m).read() for m in archive}

    assert contents(ids[0]) == contents(ids[1])


def test_finishing_twice_gives_the_same_profile_and_another_sender_gets_another(client, key):
    before, first = profile_count(client), put(client, key, name="given").json()["profile_id"]
    assert client.get(f"{API}/profiles/{first}").json()["name"] == "given"
    again = [put(client, key).json(), put(client, key, start=len(STREAM)).json(), status(client, key, sender="me")]
    assert {reply["profile_id"] for reply in again} == {first}
    assert profile_count(client) == before + 1
    assert put(client, key, sender="you").json()["profile_id"] not in (first, None)
    assert key not in client.get(f"{API}/uploads").text


@pytest.mark.parametrize("query", [{"offset": 0}, {"offset": 99}, {"offset": 101}, {"crc32": 1}])
def test_a_part_that_does_not_continue_the_upload_is_refused_and_harms_nothing(client, key, query):
    put(client, key, end=100)
    assert put(client, key, start=100, **query).status_code == 409
    assert stored(client, put(client, key, start=100)) == trace_bytes()


def test_a_stalled_request_cannot_write_after_another_took_over(client, key):
    put(client, key, end=100)
    stalled = Transfer(client.app.state.uploads, key, "old")
    stalled.begin(100, zlib.crc32(STREAM[:100]))
    stalled.write(STREAM[100:110])
    assert status(client, key)["offset"] == 110
    put(client, key, start=110, end=120)
    with pytest.raises(Conflict):
        stalled.write(b"late bytes")
    stalled.close()
    assert stored(client, put(client, key, start=120)) == trace_bytes()


def test_bytes_that_the_disk_lost_are_never_counted(client, key):
    put(client, key, end=100)
    (client.app.state.uploads.folder(key) / "files/a.json").write_bytes(b"[")
    assert (put(client, key, start=100).status_code, status(client, key)["offset"]) == (409, 0)


def test_an_outage_of_the_store_costs_no_bytes(client, key, monkeypatch):
    def away(*_):
        raise Unavailable("The store is away.")

    with monkeypatch.context() as patch:
        patch.setattr(client.app.state.library.store, "keep_upload", away)
        assert put(client, key).status_code == 503
    assert status(client, key, sender="me")["offset"] == len(STREAM)
    assert stored(client, put(client, key, start=len(STREAM))) == trace_bytes()


def test_an_upload_is_listed_until_it_is_cancelled(client, key):
    reply = put(client, key, end=100).json()
    assert reply in client.get(f"{API}/uploads").json()["uploads"]
    assert client.delete(f"{API}/uploads/{key}").status_code == 204
    assert put(client, key, start=100).status_code == 409
    assert not client.app.state.uploads.folder(key).exists()


@pytest.mark.parametrize(
    ("stream", "cause"),
    [
        (trace_bytes(), "must start with one line"),
        (b"\xff\n", "must start with one line"),
        (b'[{"path": "a", "size": -1}]\n', "must start with one line"),
        (b"[]\n", "is empty"),
        (stream_of([("../a", b"x")]), "outside the upload"),
        (STREAM + b"x", "more bytes than"),
    ],
)
def test_a_bad_stream_is_refused_with_the_cause_and_leaves_nothing(client, key, stream, cause):
    reply = put(client, key, stream)
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True)
    assert not client.app.state.uploads.folder(key).exists()


def test_the_limits_apply_before_the_files_are_sent(tmp_path, monkeypatch):
    with serving(tmp_path, max=Limits(upload_bytes=1000, files=2, queue_length=2)) as client:
        assert "NPUSCOPE_MAX_UPLOAD_BYTES" in status(client, "a", file_bytes=1001)["detail"]
        assert "NPUSCOPE_MAX_UPLOAD_BYTES" in put(client, "a", stream_of([("a", bytes(1001))]), end=50).text
        assert "NPUSCOPE_MAX_FILES" in put(client, "a", stream_of([("a", b"x")] * 3), end=-3).text
        assert [put(client, key, end=100).status_code for key in "abc"] == [200, 200, 503]
        assert put(client, "a", start=100, end=120).status_code == 200
        usage = shutil.disk_usage(tmp_path)
        monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0))
        assert status(client, "a", file_bytes=1000)["status"] == 507


def test_every_route_needs_the_full_token(tmp_path):
    with serving(tmp_path, AccessRules("full", "reader", [], [])) as client:
        for method, path in [("GET", ""), ("GET", "/a"), ("PUT", "/a?sender=me"), ("DELETE", "/a")]:
            replies = [
                client.request(method, f"{API}/uploads{path}", headers={"Authorization": f"Bearer {token}"})
                for token in ("wrong", "reader", "full")
            ]
            assert [reply.status_code for reply in replies] == [401, 403, 204 if method == "DELETE" else 200]
