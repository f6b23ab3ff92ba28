"""Opening files again is instant unless they changed, within a limit on the cache's size."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import npuscope
from npuscope.errors import CannotStart, DiskFull
from npuscope.jobs import paths
from npuscope.settings import LocalSettings
from npuscope.storage.table_cache import cache_entry, trim
from tests.reliability.watching import living, until
from tests.samples import trace_bytes


def names(path):
    with npuscope.open(path) as profile:
        return set(profile.slices()["name"].to_pylist())


def test_files_are_decoded_again_only_if_they_or_their_tables_changed(tmp_path, monkeypatch):
    decodings, decode = [], paths.decode_in_child
    monkeypatch.setattr(paths, "decode_in_child", lambda *args: decodings.append(args) or decode(*args))
    monkeypatch.setenv("NPUSCOPE_CACHE_DIR", str(tmp_path / "cache"))  # inside the folder that is opened
    (trace := tmp_path / "trace.json").write_bytes(trace_bytes(name="aaa"))
    before = trace.stat()
    assert (names(tmp_path), names(tmp_path), len(decodings)) == ({"aaa"}, {"aaa"}, 1)

    (stored,) = tmp_path.glob("cache/tables/*/tables/slices.arrow")
    stored.write_bytes(stored.read_bytes().replace(b"aaa", b"zzz"))
    assert (names(tmp_path), len(decodings)) == ({"aaa"}, 2)

    trace.write_bytes(trace_bytes(name="bbb"))
    os.utime(trace, ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` does
    assert names(tmp_path) == {"bbb"}


def fill(entry, size):
    (entry / "tables").mkdir()
    (entry / "tables/slices.arrow").write_bytes(bytes(size))


def kept(cache):
    return "".join(sorted(folder.name[0] for folder in cache.iterdir()))


def use(cache, letter, size=0):
    with cache_entry(cache, letter * 32, 250) as entry:
        if size:
            fill(entry, size)
    for lock in cache.glob("*/npuscope-lock"):  # The clock may be too coarse to order the entries.
        os.utime(lock, (lock.stat().st_mtime - 10,) * 2)


def test_the_least_recently_used_go_first(tmp_path):
    for letter, size in (("a", 100), ("b", 100), ("a", 0), ("c", 100)):
        use(tmp_path, letter, size)
    assert kept(tmp_path) == "ac"


@pytest.mark.parametrize("size", [200, 1000])
def test_an_entry_in_use_stays_whatever_its_size(tmp_path, size):
    with cache_entry(tmp_path, "a" * 32, 250) as entry:
        fill(entry, size)
        trim(tmp_path, 250)
        use(tmp_path, "c", 100)
        assert (entry / "tables/slices.arrow").exists()
    use(tmp_path, "b", 200)
    assert kept(tmp_path) == "b"


def test_failed_entries_are_removed_and_foreign_folders_are_not(tmp_path):
    (tmp_path / "mine").mkdir()
    use(tmp_path, "a")
    assert kept(tmp_path) == "m"


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    with cache_entry(tmp_path / "file/cache", "a" * 32, 250) as entry:
        fill(entry, 1)
    assert not entry.exists()


def test_two_openings_at_once_share_one_entry(tmp_path, monkeypatch):
    monkeypatch.setenv("NPUSCOPE_CACHE_DIR", str(tmp_path / "cache"))
    (trace := tmp_path / "trace.json").write_bytes(trace_bytes())
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(names, [trace, trace])) == [{"work"}, {"work"}]
    assert sorted(path.name for path in tmp_path.glob("cache/tables/*/*")) == ["npuscope-lock", "tables"]


def test_an_interrupted_opening_leaves_no_process_and_no_file(tmp_path):
    (trace := tmp_path / "trace.json").write_bytes(trace_bytes())
    before, started = set(psutil.Process().children(recursive=True)), set()

    def interrupt(share):
        started.update(set(psutil.Process().children(recursive=True)) - before)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), paths.decoded_paths([trace], LocalSettings(cache_dir=tmp_path), interrupt):
        pass
    assert started
    until(lambda: not living(started))
    assert list(tmp_path.glob("tables/*")) == []


def test_what_a_killed_opening_unpacked_is_removed_by_the_next(tmp_path, monkeypatch):
    monkeypatch.setenv("NPUSCOPE_CACHE_DIR", str(tmp_path / "cache"))
    (trace := tmp_path / "trace.json").write_bytes(trace_bytes())
    names(trace)
    (tables,) = tmp_path.glob("cache/tables/*/tables")
    left = tables.rename(tables.with_name("scratch"))
    assert (names(trace), left.exists()) == ({"work"}, False)


def test_on_a_full_disk_unused_tables_give_way(tmp_path, monkeypatch):
    cache, decode = tmp_path / "cache/tables", paths.decode_in_child

    def decode_if_there_is_room(*args):
        if (cache / ("a" * 32)).exists():
            raise DiskFull
        return decode(*args)

    monkeypatch.setattr(paths, "decode_in_child", decode_if_there_is_room)
    monkeypatch.setenv("NPUSCOPE_CACHE_DIR", str(cache.parent))
    (trace := tmp_path / "trace.json").write_bytes(trace_bytes())
    with cache_entry(cache, "a" * 32, 250) as entry:
        fill(entry, 100)
        with pytest.raises(DiskFull, match="NPUSCOPE_CACHE_DIR"):
            names(trace)
    assert names(trace) == {"work"}


def test_the_lack_of_a_temporary_folder_is_named(tmp_path, monkeypatch):
    def none_is_usable():
        raise FileNotFoundError

    (trace := tmp_path / "trace.json").write_bytes(trace_bytes())
    monkeypatch.setattr(tempfile, "gettempdir", none_is_usable)
    with pytest.raises(CannotStart, match="TMPDIR"):
        npuscope.open(trace)
