"""The reader of pickles against Python's writer, and against files that are made to harm a loader."""

import os
import pickle
import pickletools
import random
import struct
import subprocess
import sys

import numpy as np
import pytest

from npuscope.decoders.snapshot import confinement, opcodes
from npuscope.decoders.snapshot.confinement import confined
from npuscope.decoders.snapshot.pickles import Pickle, integers
from npuscope.errors import BadInput
from tests.synthetic.snapshots import Allocator, training

START = b"\x80\x04}\x8c\x08segments"


def opened(tmp_path, content, words=()):
    (tmp_path / "file").write_bytes(content)
    return Pickle(tmp_path / "file", words)


def random_value(rng, made, depth):
    choice = rng.randrange(8 if depth else 4)
    if choice < 2:
        return rng.choice([-1, 1]) * rng.getrandbits(rng.randrange(1, 60))
    if choice < 4:
        return rng.choice(["", "a", "size", "sizes", "模型", "x" * 300, True, False, None, 1.5, b"raw", 1 << 70])
    if choice == 4 and made:
        return rng.choice(made)
    items = [random_value(rng, made, depth - 1) for _ in range(rng.choice([0, 1, 2, 3, 4] + [1200] * (depth == 1)))]
    made.append(items if choice == 5 else tuple(items) if choice == 6 else dict(zip("abcd", items, strict=False)))
    return made[-1]


def assert_same(file, value, wanted):
    values = np.array([value])
    if isinstance(wanted, int) and wanted < 1 << 60:
        assert integers(values, 1 << 61) == wanted
    elif isinstance(wanted, str):
        assert (file.texts(values)[1], file.places(values, ["size"]) == 0) == ([wanted], wanted == "size")
    elif isinstance(wanted, list | tuple):
        for item, its in list(zip(file.items(values)[0], wanted, strict=True))[::97]:
            assert_same(file, item, its)
    elif isinstance(wanted, dict):
        for key, column in zip("abcd", file.members(values, *"abcd"), strict=True):
            assert (column[0] == opcodes.MISSING) == (key not in wanted)
            if key in wanted:
                assert_same(file, column[0], wanted[key])
    else:
        assert value == opcodes.OTHER


@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_values_equal_what_python_wrote(tmp_path, protocol):
    for seed in range(40):
        value = random_value(random.Random(seed), [], 3)
        file = opened(tmp_path, pickle.dumps([value, bytes(100_000)], protocol), [*"abcd", "size"])
        assert_same(file, file.items(file.root)[0][0], value)


def test_libtorch_adds_a_whole_history_to_its_list_at_once(tmp_path):
    def text(word, slot):
        return b"X" + struct.pack("<I", len(word)) + word + b"q" + bytes([slot])

    count, address = 300_000, b"\x8a\x08" + struct.pack("<q", 1 << 44)
    first = b"}(" + text(b"addr", 0) + address + text(b"size", 1) + b"K\x07u"
    content = b"\x80\x02](" + first + (b"}(h\0" + address + b"h\x01K\x07u") * (count - 1) + b"e."
    file = opened(tmp_path, content, ["addr", "size"])
    addresses, sizes = map(integers, file.members(file.items(file.root)[0], "addr", "size"))
    assert (len(sizes), set(addresses), set(sizes)) == (count, {1 << 44}, {7})


TYPE_TAG = b"ctorch.jit._pickle\nrestore_type_tag\n"


def with_type_tags(snapshot):
    """As libtorch's writer does it by default: the function is named once, and wraps every list and dict."""

    def written(value):
        if isinstance(value, dict):
            body, kind = (
                b"}(" + b"".join(written(one) for pair in value.items() for one in pair) + b"u",
                "Dict[Any, Any]",
            )
        elif isinstance(value, list):
            body, kind = b"](" + b"".join(map(written, value)) + b"e", "List[Any]"
        else:
            return pickletools.optimize(pickle.dumps(value, 2))[2:-1]
        return b"h\0" + body + written(kind) + b"\x86R"

    return b"\x80\x02" + TYPE_TAG + b"q\0" + written(snapshot)[2:] + b"."


def test_type_tags_are_passed_over(client):
    allocator = training(1, 1)
    plain, tagged = (
        client.ready(client.send_bytes(content, "memory.pickle")).items("/memory/0/lifetimes")
        for content in (allocator.pickled(), with_type_tags(allocator.snapshot()))
    )
    assert tagged == plain != []


def test_every_cut_of_a_tagged_file_is_refused_as_truncated(tmp_path):
    content = with_type_tags({"segments": []})
    for length in range(1, len(content)):
        with pytest.raises(BadInput, match="truncated"):
            opened(tmp_path, content[:length])


def test_every_cut_is_refused_as_truncated(tmp_path):
    allocator = Allocator()
    allocator.allocate(100, "a.py(1): f")
    content = allocator.pickled()
    for length in range(1, len(content)):
        with pytest.raises(BadInput, match="truncated"):
            opened(tmp_path, content[:length])


def shared_many_times():
    block = {"size": 0, "state": "inactive"}
    segment = {"address": 0, "total_size": 512, "blocks": [block] * 20_000}
    return pickle.dumps({"segments": [segment] * 20_000})


def long_stacks():
    frame = {"filename": "a" * 997 + ".py", "line": 1, "name": "b" * 1000}
    entries = [{"action": "alloc", "addr": 0, "size": 1, "frames": [frame] * depth} for depth in range(800)]
    return pickle.dumps({"segments": [], "device_traces": [entries]})


HOSTILE = {
    "memo index of 2^28": (START + b"r" + struct.pack("<I", 1 << 28) + b".", "damaged at byte"),
    "declared length of 2^36": (START + b"\x8e" + struct.pack("<Q", 1 << 36) + b".", "truncated"),
    "declared length of 2^63": (START + b"\x8d" + struct.pack("<Q", 1 << 63) + b".", "truncated"),
    "key of 500,000 nested tuples": (START + b"Ns)" + b"\x85" * 500_000 + b"Ns.", "nests or repeats"),
    "key of tuples that double": (START + b"Ns)" + b"q\0h\0\x86" * 60 + b"Ns.", "no list of segments"),
    "a million marks": (START + b"(" * 1_000_000 + b".", "nests or repeats"),
    "unknown memo entry": (START + b"h\x07s.", "damaged at byte"),
    "items with no mark": (START + b"Nu.", "damaged at byte"),
    "a mark taken as a value": (START + b"(s.", "damaged at byte"),
    "marks taken as a class's name": (START + b"((((((\x93.", "asks for a class or function"),
    "a type tag with no arguments": (START + TYPE_TAG + b")Rs.", "damaged at byte"),
    "a type tag on a number": (START + TYPE_TAG + b"J\xff\xff\xff\x7fRs.", "damaged at byte"),
    "a name that begins like the type tag's": (START + TYPE_TAG[:-1] + b"s\n.", "restore_type_tags"),
    "a call of something else": (START + b"N]N\x86Rs.", "asks for a class or function"),
    "items added to a text": (START + b"Na.", "damaged at byte"),
    "a list that holds itself": (START + b"]q\0h\0as.", "lacks its address"),
    "one list shared many times": (shared_many_times(), "nests or repeats"),
    "segments of the wrong type": (pickle.dumps({"segments": [1, "a"]}), "lacks its address"),
    "segments that overlap": (pickle.dumps(training(1, 1).snapshot()["segments"] * 2), "overlap"),
    "one long frame in many stacks": (long_stacks(), "512 MiB as text"),
    "nothing allocated": (pickle.dumps({"segments": [], "device_traces": [[]]}), "Nothing was allocated"),
}


@pytest.mark.parametrize(("content", "cause"), HOSTILE.values(), ids=HOSTILE)
def test_a_hostile_file_is_refused_with_its_cause(client, content, cause):
    reply = client.send_bytes(content, "memory.pickle")
    assert (reply.status_code, cause in reply.json()["detail"]) == (422, True), reply.text


@pytest.mark.parametrize("protocol", [2, 4])
def test_no_class_is_loaded_and_the_other_files_are_kept(client, tmp_path, protocol):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    (tmp_path / "bad.pickle").write_bytes(pickle.dumps({"segments": [Payload()]}, protocol))
    (tmp_path / "good.pickle").write_bytes(training(1, 1).pickled(protocol))
    profile = client.upload(tmp_path)
    assert (profile.info["complete"], profile.info["counts"]["pools"]) == (False, 1)
    assert "'posix.mkdir'" in profile.notes()["unreadable-file"]["message"]
    assert not (tmp_path / "made").exists()


def test_long_frame_texts_are_cut(client):
    allocator = Allocator()
    allocator.allocate(1, f"{'a' * 100_000}(1): {'b' * 5000}")
    (block,) = client.ready(client.send_bytes(allocator.pickled())).items("/memory/0/lifetimes")
    assert block["call_stack"] == [f"{'a' * 1000}(1): {'b' * 1000}"]


def test_the_child_has_hard_limits_and_its_death_is_an_error(monkeypatch):
    assert confined(lambda: len(bytearray(100 << 20)), 0) == 100 << 20
    with pytest.raises(BadInput, match="more memory"):
        confined(lambda: len(bytearray(1 << 30)), 1 << 20)
    monkeypatch.setattr(confinement, "SPARE_SECONDS", 1)
    with pytest.raises(BadInput, match="more time"):
        confined(lambda: sum(range(1 << 60)), 0)


def test_arrows_own_reservation_does_not_use_up_the_limit(monkeypatch):
    monkeypatch.delenv("ARROW_DEFAULT_MEMORY_POOL", raising=False)
    code = """
import mmap, pyarrow
from npuscope.decoders.snapshot.confinement import confined
pool = pyarrow.default_memory_pool()
confined(lambda: len(pyarrow.allocate_buffer(1, pool)) + len(mmap.mmap(-1, 800 << 20)), 50 << 20)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
