import random
import resource
import tarfile
import tracemalloc
from dataclasses import replace

import pytest

from npuscope.errors import DiskFull
from npuscope.jobs.isolation import Cancelled
from npuscope.limits import MIB
from npuscope.storage.bucket import Bucket
from npuscope.storage.data_folder import naming_a_full_disk
from tests.cluster.services import require


@pytest.fixture(params=["file", "s3"])
def bucket(request, tmp_path):
    require()
    from npuscope.storage.bucket import Bucket

    on_s3 = request.param == "s3"
    return Bucket.at(request.getfixturevalue("s3").new_store() if on_s3 else (tmp_path / "store").as_uri())


def test_files_of_any_name_and_size_come_back_whole_or_one_by_one(bucket, tmp_path):
    rng = random.Random(0)
    sizes = {"empty": 0, "a #1/%2F?.json": 512, "剖析/" + "long/" * 60 + "name": 513, "large": 9 * MIB + 1, "z": 1}
    files = {name: tmp_path / str(number) for number, name in enumerate(sizes)}
    for name, path in files.items():
        path.write_bytes(rng.randbytes(sizes[name]))
    spans = bucket.put_files("set.tar", files)
    assert bucket.file_sizes("set.tar") == sizes
    assert list(bucket.get_folder("set.tar", tmp_path / "whole").values()) == list(spans.values())
    for name, path in files.items():
        bucket.get_files({tmp_path / "one": spans[path]})
        assert (tmp_path / "one").read_bytes() == (tmp_path / "whole" / name).read_bytes() == path.read_bytes()


def test_a_large_file_is_streamed_and_a_stopped_transfer_stores_nothing(bucket, tmp_path):
    from npuscope.storage.bucket import CHUNK_BYTES, CHUNKS_AT_ONCE

    in_flight = (CHUNKS_AT_ONCE + 2) * CHUNK_BYTES
    with (tmp_path / "large").open("wb") as file:
        file.truncate(2 * in_flight)
    tracemalloc.start()
    try:
        bucket.put_files("whole.tar", {"large": tmp_path / "large"})
        bucket.get_folder("whole.tar", tmp_path / "back")
        assert tracemalloc.get_traced_memory()[1] < in_flight
    finally:
        tracemalloc.stop()
    blocks = iter(range(20))

    def stop_halfway():
        if next(blocks, None) is None:
            raise Cancelled

    with pytest.raises(Cancelled):
        replace(bucket, between_blocks=stop_halfway).put_files("stopped.tar", {"large": tmp_path / "large"})
    assert "stopped.tar" not in bucket.keys("")


def test_a_full_folder_is_full_and_not_away(tmp_path):
    require()
    from npuscope.storage.bucket import Bucket

    bucket, limits = Bucket.at(tmp_path.as_uri()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MIB, limits[1]))
    try:
        with pytest.raises(DiskFull), naming_a_full_disk():
            bucket.put_bytes("large", bytes(2 * MIB))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("damage", ["cut", "header", "path"])
def test_a_damaged_archive_never_passes_for_a_smaller_one(bucket, tmp_path, damage):
    from npuscope.storage.bucket import Lost

    first, second = (tarfile.TarInfo(name).tobuf() for name in ("a", "../b" if damage == "path" else "b"))
    rest = {"cut": b"", "header": b"x" + second[1:] + bytes(1024), "path": second + bytes(1024)}[damage]
    bucket.put_bytes("set.tar", first + rest)
    with pytest.raises(Lost):
        bucket.get_folder("set.tar", tmp_path / "back")
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize("seed", range(10))
def test_files_that_cross_the_chunks_of_a_read_arrive_whole(tmp_path, monkeypatch, seed):
    chance, bucket = random.Random(seed), Bucket.at((tmp_path / "store").as_uri())
    contents = {str(number): chance.randbytes(chance.randrange(3000)) for number in range(6)}
    (tmp_path / "sent").mkdir()
    for name, content in contents.items():
        (tmp_path / "sent" / name).write_bytes(content)
    bucket.put_folder("work/a.tar", tmp_path / "sent")
    monkeypatch.setattr("npuscope.storage.bucket.CHUNK_BYTES", chance.randrange(1, 2000))
    spans = bucket.get_folder("work/a.tar", tmp_path / "whole")
    assert {path.name: path.read_bytes() for path in spans} == contents
    some = {tmp_path / path.name: spans[path] for path in chance.sample(sorted(spans), 3)}
    bucket.get_files(some)
    assert all(path.read_bytes() == contents[path.name] for path in some)
