import bz2
import gzip
import lzma
import random
import tarfile
import zipfile

import pytest

from tests.samples import tar_bytes, trace_bytes, zip_bytes

TWO = {"run/a/trace_view.json": trace_bytes(1), "run/b/trace_view.json": trace_bytes(2)}
PACKED = {
    "zip": zip_bytes(TWO),
    "zip from Windows": zip_bytes({name.replace("/", "\\"): content for name, content in TWO.items()}),
    "zip from macOS": zip_bytes(
        TWO | {"__MACOSX/run/a/._trace_view.json": b"\0\5\26\7", "run/.DS_Store": b"\0\0\0\1Bud1"}
    ),
    "tar": tar_bytes(TWO),
    "tar.gz": tar_bytes(TWO, "gz"),
    "tar.bz2": tar_bytes(TWO, "bz2"),
    "tar.xz": tar_bytes(TWO, "xz"),
    "gz": gzip.compress(trace_bytes(3)),
    "bz2": bz2.compress(trace_bytes(3)),
    "xz": lzma.compress(trace_bytes(3)),
    "nested": zip_bytes({"ranks.tgz": tar_bytes({"trace.json.gz": gzip.compress(trace_bytes(3))}, "gz")}),
}


def unused(profile):
    return {file["path"]: file["reason"] for file in profile.get("/report")["files"] if not file["used"]}


@pytest.mark.parametrize("kind", PACKED)
def test_archives_are_told_by_content_and_unpacked(client, kind):
    assert client.ready(client.send_bytes(PACKED[kind])).info["counts"]["slices"] == 3


@pytest.mark.parametrize("pack", [zip_bytes, tar_bytes])
def test_members_cannot_leave_their_folder(client, pack, tmp_path):
    climbing = "../" * 12 + str(tmp_path / "climbed.json").lstrip("/")
    members = {"kept.json": trace_bytes(1), climbing: trace_bytes(2), str(tmp_path / "rooted.json"): trace_bytes(4)}
    profile = client.ready(client.send_bytes(pack(members)))
    assert profile.info["counts"]["slices"] == 5
    assert ["points outside" in reason for reason in unused(profile).values()] == [True]
    assert list(tmp_path.iterdir()) == []


def test_a_compressed_file_does_not_displace_its_namesake(client):
    members = {"trace.json": trace_bytes(1), "trace.json.gz": gzip.compress(trace_bytes(2))}
    assert client.ready(client.send_bytes(zip_bytes(members))).info["counts"]["slices"] == 3


def test_links_are_not_followed(client, tmp_path):
    outside = tmp_path / "outside.json"
    outside.write_bytes(trace_bytes(7))
    links = {
        "soft.json": (tarfile.SYMTYPE, str(outside)),
        "hard.json": (tarfile.LNKTYPE, str(outside)),
        "pipe": (tarfile.FIFOTYPE, ""),
    }
    zip_link = zipfile.ZipInfo("zipped.json")
    zip_link.external_attr = 0o120777 << 16
    profile = client.ready(
        client.send_bytes(tar_bytes(links | {"kept.json": trace_bytes(1), "z": zip_bytes({zip_link: str(outside)})}))
    )
    assert profile.info["counts"]["slices"] == 1
    assert sum("not followed" in reason for reason in unused(profile).values()) == 4


@pytest.mark.parametrize("compression", ["", "gz"])
def test_a_cut_tar_gives_what_came_before_the_cut(client, compression):
    packed = tar_bytes({"first.json": trace_bytes(2), "noise": random.Random(0).randbytes(300_000)}, compression)
    profile = client.ready(client.send_bytes(packed[: len(packed) // 2]))
    assert (profile.info["counts"]["slices"], profile.notes()["damaged-archive"]["severity"]) == (2, "warning")


def test_a_tar_cut_inside_a_header_is_not_taken_for_whole(client):
    profile = client.ready(client.send_bytes(PACKED["tar"][:1100]))
    assert (profile.info["counts"]["slices"], "damaged-archive" in profile.notes()) == (1, True)


def test_a_corrupt_zip_member_costs_that_member(client):
    packed = zip_bytes({"good.json": trace_bytes(1), "bad.json": trace_bytes(2, "flip")}, zipfile.ZIP_STORED)
    profile = client.ready(client.send_bytes(packed.replace(b"flip", b"flop")))
    assert (profile.info["counts"]["slices"], list(unused(profile))) == (1, ["upload/bad.json"])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PACKED["zip"][:-30], "damaged or cut short"),
        (b"\x1f\x8b\x08" + b"\xff" * 40, "damaged or cut short"),
        (gzip.compress(trace_bytes(), 0).replace(b"work", b"wore"), "damaged or cut short"),
        (gzip.compress(tar_bytes(TWO), 0).replace(b"work", b"wore"), "damaged or cut short"),
        (zip_bytes({}), "holds no files"),
        (b"7z\xbc\xaf\x27\x1c" + bytes(40), "7z archives are not read"),
        (gzip.compress(PACKED["nested"]), "nest more than 3"),
    ],
    ids=range(7),
)
def test_an_unusable_archive_is_refused_with_the_cause(client, content, cause):
    reply = client.send_bytes(content)
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text
