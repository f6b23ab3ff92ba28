"""A program that opens several profiles starts one decoding process, which never outlives it."""

import subprocess
import sys
from multiprocessing import Pipe

import psutil
import pytest

import npuscope
from npuscope.errors import BadInput
from npuscope.jobs import kept_decoder, paths
from tests.reliability.watching import living, until
from tests.samples import trace_bytes

PROGRAM = """
import os, sys, time, warnings, psutil, npuscope
warnings.filterwarnings("ignore", ".*multi-threaded")

def show(path):
    with npuscope.open(path) as profile:
        (child,) = [one.pid for one in psutil.Process().children() if "npuscope.jobs.path_decoder" in one.cmdline()]
        print(profile.slices()["name"][0], child, flush=True)

show(sys.argv[1])
reading, writing = os.pipe()
if not os.fork():
    show(sys.argv[2])
    sys.exit()
os.wait()
if not os.fork():  # This one holds the connection until the program has ended.
    os.close(writing)
    os.read(reading, 1)
    os._exit(0)
show(sys.argv[3])
"""


@pytest.fixture
def trace_of(tmp_path, monkeypatch):
    monkeypatch.setenv("NPUSCOPE_CACHE_DIR", str(tmp_path / "cache"))

    def write(name):
        (path := tmp_path / f"{name}.json").write_bytes(trace_bytes(name=name))
        return path

    return write


def decoder_after(path):
    with npuscope.open(path) as profile:
        assert set(profile.slices()["name"].to_pylist()) == {path.stem}
    (decoder,) = [one for one in living(psutil.Process().children()) if "npuscope.jobs.path_decoder" in one.cmdline()]
    return decoder


def test_one_process_decodes_several_profiles_also_if_its_first_folder_is_gone(trace_of, tmp_path, monkeypatch):
    (folder := tmp_path / "gone").mkdir()
    monkeypatch.chdir(folder)
    first = decoder_after(trace_of("first"))
    monkeypatch.chdir(tmp_path)
    folder.rmdir()
    assert decoder_after(trace_of("second")) == first


@pytest.mark.parametrize("change", ["killed", "variable", "source", "time", "failure"])
def test_a_process_that_may_not_do_as_a_new_one_is_replaced(change, trace_of, tmp_path, monkeypatch):
    first = decoder_after(trace_of("first"))
    family = [first, *first.children(recursive=True)]
    if change == "killed":
        first.kill()
        until(lambda: not living([first]) and first.num_threads() <= 1)
    elif change == "variable":
        monkeypatch.setenv("TMPDIR", "/var/tmp")
    elif change == "source":
        monkeypatch.setattr(paths, "_PACKAGE", paths._PACKAGE / "jobs")
    elif change == "time":
        monkeypatch.setattr(kept_decoder, "_LAST_USE_SECONDS", 0)
    else:
        (tmp_path / "bad.json").write_text("[]")
        with pytest.raises(BadInput, match="Nothing in the upload could be read"):
            npuscope.open(tmp_path / "bad.json")
    assert decoder_after(trace_of("second")) != first
    until(lambda: not living(family))


def test_a_forked_program_has_its_own_process_and_delays_no_exit(trace_of):
    command = [sys.executable, "-c", PROGRAM, *map(trace_of, ("before", "forked", "after"))]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    names, pids = zip(*map(str.split, result.stdout.splitlines()), strict=True)
    assert (names, result.stderr) == (("before", "forked", "after"), "")
    assert pids[0] == pids[2] != pids[1]
    assert not any(psutil.pid_exists(int(pid)) for pid in pids)


def test_an_unused_process_ends_by_itself():
    shortened = "from npuscope.jobs import path_decoder as one; one.IDLE_SECONDS = 0.1; one.main()"
    ours, theirs = Pipe()
    with ours, theirs:
        command = [sys.executable, "-c", shortened, str(theirs.fileno())]
        assert subprocess.run(command, pass_fds=[theirs.fileno()], timeout=120, check=False).returncode == 0


def test_its_worker_is_kept_too_and_replaced_if_it_dies(trace_of):
    def worker_after(name):
        helpers = decoder_after(trace_of(name)).children()
        (worker,) = living([one for helper in helpers for one in helper.children()])
        return worker

    first = worker_after("first")
    assert worker_after("second") == first
    first.kill()
    until(lambda: not first.is_running())  # A zombie's other threads can still hold its connection.
    assert worker_after("third") != first
