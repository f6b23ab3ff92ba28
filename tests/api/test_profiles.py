import io
import json
import tarfile
import time

import pytest

from tests.client import API, Api
from tests.samples import trace_bytes

PROFILES = f"{API}/profiles"


def settled(client, location):
    deadline = time.monotonic() + 60
    while (profile := client.get(location).json())["status"] in ("queued", "running"):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return profile


def test_a_chunked_upload_is_accepted_and_becomes_ready(client):
    content = trace_bytes(4)
    reply = client.post(PROFILES, params={"filename": "run.json"}, content=iter([content[:9], content[9:]]))
    assert (reply.status_code, reply.json()["status"], reply.json()["name"]) == (202, "queued", "run.json")
    profile = settled(client, reply.headers["location"])
    assert (profile["status"], profile["progress"], profile["counts"]["slices"]) == ("ready", 1, 4)
    assert (profile["origin_ns"], profile["duration_ns"], profile["upload_bytes"]) == ("10000", 35_000, len(content))


def test_rename_list_and_delete(client):
    profile = client.ready(client.send_bytes(trace_bytes()))
    name = f"100%_'; DROP TABLE profiles; <b>训练 {profile.id}"
    assert client.patch(profile.url, json={"name": name}).json()["name"] == name
    assert [item["id"] for item in client.get(PROFILES, params={"name": name.lower()}).json()["items"]] == [profile.id]
    assert client.get(PROFILES, params={"name": f"1%{profile.id}"}).json()["total"] == 0
    assert client.patch(profile.url, json={"name": " "}).status_code == 422
    assert client.delete(profile.url).status_code == 204
    for path in ("", "/tasks", "/upload"):
        assert client.get(profile.url + path).status_code == 404
    assert client.delete(profile.url).status_code == 404


def test_profiles_are_paged_newest_first(client):
    ids = [client.ready(client.send_bytes(trace_bytes(), "paged-profile")).id for _ in range(3)]
    first = client.get(PROFILES, params={"name": "paged-profile", "limit": 2}).json()
    second = client.get(PROFILES, params={"name": "paged-profile", "limit": 2, "cursor": first["next"]}).json()
    assert ([item["id"] for item in first["items"] + second["items"]], second["next"]) == (ids[::-1], None)


def test_a_folder_keeps_its_name_and_comes_back_as_it_went_in(client):
    files = {"run/a/trace_view.json": trace_bytes(1), "run/b/trace_view.json": trace_bytes(2), "run/空.txt": b""}
    profile = client.ready(
        client.post(PROFILES, params={"wait": True}, files=[("file", item) for item in files.items()])
    )
    assert (profile.info["name"], profile.info["counts"]["slices"]) == ("run", 3)
    reply = client.get(f"{profile.url}/upload")
    assert 'filename="run.tar"' in reply.headers["content-disposition"]
    with tarfile.open(fileobj=io.BytesIO(reply.content)) as archive:
        assert {entry.name: archive.extractfile(entry).read() for entry in archive} == files


def test_parts_with_one_name_are_all_kept(client):
    files = [("file", ("trace_view.json", trace_bytes(count))) for count in (1, 2, 4)]
    assert client.ready(client.post(PROFILES, params={"wait": True}, files=files)).info["counts"]["slices"] == 7


def test_source_paths_lose_the_users_name(client):
    stack = "/home/ada/train.py(3): main;\r\n/Users/ada/net.py(9): forward;\r\n/opt/homebrew/x.py(1): f"
    event = {"ph": "X", "name": "/home/ada/train.py(3): main", "ts": 1, "dur": 1, "args": {"Call stack": stack}}
    profile = client.ready(client.send_bytes(json.dumps([event]).encode()))
    served = profile.get("/slices/0")
    assert served["name"] == "~/train.py(3): main"
    assert served["args"]["Call stack"] == "~/train.py(3): main;\r\n~/net.py(9): forward;\r\n/opt/homebrew/x.py(1): f"
    assert "ada/" not in client.get(f"{profile.url}/trace.json").text


@pytest.mark.parametrize(
    ("name", "for_curl", "for_browsers"),
    [
        ("run 1", "run_1", "run%201"),
        ("训练", None, "%E8%AE%AD%E7%BB%83"),
        ("x" * 290, None, None),
        ("训" * 90, None, None),
    ],
)
def test_the_id_names_a_download_where_the_name_cannot(client, name, for_curl, for_browsers):
    profile = client.ready(client.send_bytes(trace_bytes(), "训.trace.json"))
    profile_id = client.patch(profile.url, json={"name": name}).json()["id"]
    plain, encoded = (f"{title or profile_id}-tasks.csv" for title in (for_curl, for_browsers))
    header = client.get(f"{profile.url}/tasks.csv").headers["content-disposition"]
    assert header == f"attachment; filename=\"{plain}\"; filename*=UTF-8''{encoded}"
    assert f'"{profile_id}.trace.json"' in client.get(f"{profile.url}/upload").headers["content-disposition"]


def test_a_failed_profile_keeps_the_start_of_its_report_without_private_text(client):
    files = [("file", (f"mnt/home/ada/photo{number:03}.jpg", b"\xff\xd8 no")) for number in range(120)]
    refusal = client.post("/api/v1/profiles?wait=true", files=files).json()["detail"]
    reply = client.get(f"/api/v1/profiles/{refusal.split()[-1].rstrip('.')}/failure")
    assert [file["path"][-7:] for file in reply.json()["files"]] == [f"{number:03}.jpg" for number in range(100)]
    assert all(file["reason"] for file in reply.json()["files"])
    assert "ada/" not in reply.text


def test_a_file_name_stays_text_in_the_download_header(client):
    profile = client.ready(client.send_bytes(trace_bytes(), 'a"; x=\r\nSet-Cookie: 训.json'))
    reply = client.get(f"{profile.url}/upload")
    assert reply.content == trace_bytes()
    assert reply.headers["content-disposition"].count('"') == 2
    assert "set-cookie" not in reply.headers


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"just some words\n" * 9, "notes.bin"),
        (bytes(range(256)) * 9, "notes.bin"),
        (b"IMOD" + bytes(9), "cut short"),
    ],
)
def test_bad_input_gets_a_problem_that_names_the_cause(client, content, cause):
    reply = client.send_bytes(content, "notes.bin")
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]


def test_a_failed_profile_says_why_on_every_read(client):
    location = client.send_bytes(b"just some words", "notes.txt", wait=False).headers["location"]
    profile = settled(client, location)
    assert (profile["status"], "notes.txt" in profile["error"]) == ("failed", True)
    reply = client.get(f"{location}/tasks")
    assert (reply.status_code, profile["error"] in reply.json()["detail"]) == (409, True)
    assert client.get(f"{location}/upload").content == b"just some words"


def test_a_trace_from_another_day_is_reported_as_unused(client):
    later = json.dumps([{"ph": "X", "name": "later", "ts": 10**15, "dur": 1}]).encode()
    files = [("file", ("first.json", trace_bytes())), ("file", ("later.json", later))]
    profile = client.ready(client.post(PROFILES, params={"wait": True}, files=files))
    assert [file["used"] for file in profile.get("/report")["files"]] == [True, False]
    assert profile.notes()["far-off-times"]["severity"] == "warning"


def test_a_bad_file_costs_that_file_alone(client):
    files = [("file", ("good.json", trace_bytes())), ("file", ("bad.om", b"IMOD" + bytes(9)))]
    profile = client.ready(client.post(PROFILES, params={"wait": True}, files=files))
    assert {file["path"]: file["used"] for file in profile.get("/report")["files"]} == {
        "good.json": True,
        "bad.om": False,
    }


@pytest.mark.parametrize("name", ["../outside.json", "a/../../outside.json", "..\\outside.json", "x" * 300])
def test_a_name_that_cannot_be_stored_is_refused(client, name):
    assert client.send_bytes(trace_bytes(), name).status_code == 422


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("multipart/form-data", b"x"),
        ("multipart/form-data; boundary=b", b"--b--\r\n"),
        (
            "multipart/form-data; boundary=b",
            b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n[{',
        ),
        (
            "multipart/form-data; boundary=b",
            b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nrun.om\r\n--b--',
        ),
    ],
)
def test_a_malformed_form_is_refused(client, content_type, body):
    assert client.post(PROFILES, content=body, headers={"content-type": content_type}).status_code == 422


def test_rebuilding_gives_the_same_tables(client):
    profile = client.ready(client.send_bytes(trace_bytes()))
    before = profile.get("/timeline")
    assert client.post(f"{profile.url}/rebuild").status_code == 202
    assert Api(client, settled(client, profile.url)).get("/timeline") == before


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/tasks?streem=1", 422, "takes no 'streem'"),
        ("/tasks?limit=10001", 422, "limit"),
        ("/tasks?cursor=x", 422, "cursor"),
        ("/tasks?sort=colour", 400, "duration_ns"),
        ("/timeline?track=9", 404, "no track 9"),
        ("/timeline?start_ns=5&end_ns=5", 400, "not after"),
        ("/memory/0/curve", 404, "no memory pool"),
        ("/nothing", 404, "/docs"),
    ],
)
def test_a_bad_query_is_explained(client, path, status, words):
    reply = client.get(client.ready(client.send_bytes(trace_bytes())).url + path)
    assert (reply.status_code, words in reply.json()["detail"]) == (status, True)


def test_a_part_without_a_file_name_is_told_to_give_one(client):
    reply = client.post("/api/v1/profiles", files={"file": (None, b"bytes")})
    assert (reply.status_code, "has no file name" in reply.text) == (422, True)
