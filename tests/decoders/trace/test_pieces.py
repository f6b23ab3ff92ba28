"""However a file is cut, spelled or damaged, its events are the ones that a plain JSON parser would find."""

import json
import random
import threading
import time

import pytest

from npuscope.decoders.trace import gather, pieces
from npuscope.decoders.trace.identify import identify
from npuscope.errors import BadInput, LimitExceeded
from npuscope.schema.upload import UploadedFile
from tests.decoders.trace.builders import EPOCH_NS, complete, decode, decode_files, event, named

DECOYS = ['}, {"ph": "X", "name": "decoy"}, {"ts', "]", "\\", '"', "[[[[" * 300, "算子¢pid¤name", "😀", ";\r\n", ""]


def awkward_events(seed, count=150):
    chance = random.Random(seed)
    events = []
    for index in range(count):
        nested = [complete("nested", 1, 1) for _ in range(chance.choice([0, 0, 3]))]
        members = complete(
            f"{index}{chance.choice(DECOYS)}",
            EPOCH_NS + index,
            index,
            cat=chance.choice(DECOYS),
            args={"text": chance.choice(DECOYS), "events": nested},
        )
        events.append(dict(chance.sample(list(members.items()), len(members))))
    return events


def expected_slices(events):
    return [(one["name"], int(one["ts"].replace(".", "")), round(one["dur"] * 1000)) for one in events]


@pytest.mark.parametrize("seed", range(12))
def test_any_cut_gives_the_same_events(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(gather, "PIECE_BYTES", [300, 1100, 4000, 20_000][seed % 4])
    events = awkward_events(seed)
    wrapped = {"before": events[:2], "traceEvents": events, "after": awkward_events(seed + 1, 40)}
    content = json.dumps(wrapped if seed % 3 else events, ensure_ascii=seed % 2, indent=[None, 1][seed >= 8])
    result = decode(tmp_path, content)
    assert result.slices == expected_slices(events)
    assert result.args(result.part.slices) == [one["args"] for one in events]
    assert result.part.slices["category"].to_pylist() == [one["cat"] or None for one in events]
    assert result.notes == {}


def test_threads_give_the_same_events(tmp_path, monkeypatch):
    monkeypatch.setattr(gather, "PIECE_BYTES", 5000)
    events = awkward_events(0)
    (tmp_path / "trace.json").write_text(json.dumps(events))
    result = decode_files([tmp_path / "trace.json"], cores=2)
    assert result.slices == expected_slices(events)
    assert result.args(result.part.slices) == [one["args"] for one in events]


def test_events_that_give_no_guess_are_still_read(tmp_path, monkeypatch):
    monkeypatch.setattr(gather, "PIECE_BYTES", 2000)
    events = [{"unusual": 1, **complete(f"op{index}", EPOCH_NS + index, 5)} for index in range(300)]
    assert decode(tmp_path, events).slices == expected_slices(events)


def test_no_buffer_is_reused_while_it_is_scanned(tmp_path, monkeypatch):
    """Every guess is wrong here, so nothing needs the slow threads' results."""
    scan, changes = pieces.scan, []

    def slow_scan(piece, at, out):
        if threading.current_thread() is not threading.main_thread():
            before = piece.tobytes()
            time.sleep(0.005 * (at == 0))
            changes.append(piece.tobytes() != before)
        return scan(piece, at, out)

    monkeypatch.setattr(pieces, "scan", slow_scan)
    monkeypatch.setattr(gather, "PIECE_BYTES", 500)
    decode(tmp_path, [{"unusual": 1, **complete(f"op{index}", index, 5)} for index in range(100)])
    assert set(changes) == {False}


SPELLINGS = {
    "bom": lambda events: "\ufeff" + json.dumps(events),
    "crlf": lambda events: json.dumps(events, indent=2).replace("\n", "\r\n") + "\r\n",
    "compact": lambda events: json.dumps(events, separators=(",", ":")),
    "spaced": lambda events: " \n" + json.dumps(events, separators=("\t,\n", " : ")),
    "trailing comma": lambda events: json.dumps(events)[:-1] + ",\n]",
    "empty last object": lambda events: json.dumps([*events, {}]),
    "wrapped": lambda events: "\ufeff" + json.dumps({"traceEvents": events}, indent=4),
    "long header": lambda events: json.dumps({"notes": "x" * 100_000, "traceEvents": events, "unit": "ms"}),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_of_one_trace(tmp_path, spelling):
    events = [complete(f"op{index}", EPOCH_NS + index, 5) for index in range(200)]
    result = decode(tmp_path, SPELLINGS[spelling](events), "any.txt")
    assert (result.slices, result.notes) == (expected_slices(events), {})
    location = tmp_path / "any.txt"
    assert (
        identify(UploadedFile("any.txt", location, location.stat().st_size), location.read_bytes()[:65536]) == "trace"
    )


@pytest.mark.parametrize("head", [b"", b"[1, 2]", b'[{"name": "node"}]', b'{"graph": [{"ph": "X"}]}', b"ph,ts\n"])
def test_other_files_are_not_traces(tmp_path, head):
    assert identify(UploadedFile("other.json", tmp_path, len(head)), head) is None


@pytest.mark.parametrize("opening", ["[", '{"traceEvents": ['])
def test_a_trace_cut_at_any_byte_keeps_its_complete_events(tmp_path, opening):
    events = [
        complete(f"算{index}", EPOCH_NS + index, 1500, args={"a": [True, None, {"b": -1e-9}]}) for index in range(2)
    ]
    first, second = (json.dumps(one, ensure_ascii=False).encode() for one in events)
    for length in range(len(second) + 4):
        result = decode(tmp_path, opening.encode() + first + (b", " + second + b",")[:length])
        assert result.slices == expected_slices(events[: 1 + (length >= len(second) + 2)])
        assert result.notes == {"trace-truncated": 1}


def test_a_long_trace_that_ends_in_zeros_keeps_its_events(tmp_path, monkeypatch):
    monkeypatch.setattr(gather, "PIECE_BYTES", 3000)
    events = [complete(f"op{index}", EPOCH_NS + index, 5) for index in range(300)]
    result = decode(tmp_path, json.dumps(events)[:-20] + "\0" * 30_000)
    assert result.slices == expected_slices(events[:-1])
    assert "trace-truncated" in result.notes


def test_events_after_a_long_hole_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(gather, "PIECE_BYTES", 3000)
    events = [complete(f"op{index}", EPOCH_NS + index, 5) for index in range(300)]
    result = decode(tmp_path, json.dumps(events[:150])[:-20] + "\0" * 50_000 + json.dumps(events[150:])[20:])
    assert result.slices == expected_slices(events[:149] + events[151:])
    assert set(result.notes) == {"malformed-event"}


BAD_EVENTS = [
    "7",
    "null",
    '"text"',
    "[1, 2]",
    '{"name": "no phase", "ts": 1}',
    '{"ph": "X", "name": "no time", "dur": 1}',
    '{"ph": "X", "name": "no duration", "ts": 1}',
    '{"ph": "X", "ts": "soon", "dur": 1}',
    '{"ph": "X", "ts": [1], "dur": {}}',
    '{"ph": "X", "ts": 1e300, "dur": 1}',
    '{"ph": "X", "ts": NaN, "dur": 1}',
    '{"ph": "X", "ts": 1, "dur": -1}',
    '{"ph": "X", "ts": 1, "dur": 9223372036854775}',
    '{"ph": "C", "ts": 1, "args": {"value": "N/A"}}',
    '{"ph": "C", "ts": 1, "args": 3}',
    '{"ph": "X", "name": "a "quoted" word", "ts": 1, "dur": 1, "args": {"name": "inner"}}',
    '{"ph": "X", "name": "no quote, "ts": 1, "dur": 1}',
    '{"ph": "X", "name": "no brace", "ts": 1, "dur": 1, "args": {"a": 1}',
    '"ph": "X", "name": "no opening", "ts": 1, "dur": 1}',
    '{"ph": "X", "name": "\\ud800", "ts": 1, "dur": 1}',
]


@pytest.mark.parametrize("bad", BAD_EVENTS)
def test_a_malformed_event_costs_only_itself(tmp_path, monkeypatch, bad):
    monkeypatch.setattr(gather, "PIECE_BYTES", 4000)
    events = [complete(f"op{index}", EPOCH_NS + index, 5) for index in range(200)]
    texts = [json.dumps(one) for one in events]
    for position in (200, 199, 90, 0):
        texts.insert(position, bad)
    result = decode(tmp_path, "[" + ", ".join(texts) + "]")
    assert result.slices == expected_slices(events)
    assert result.notes == {"malformed-event": 4}


@pytest.mark.parametrize("value", ["NaN", "-Infinity", "inf", "-nan"])
def test_numbers_that_json_forbids_become_null(tmp_path, value):
    text = f'[{{"ph": "X", "name": "a\tb", "ts": 1736412474758637.411, "dur": 1, "args": {{"speed": {value}}}}}]'
    result = decode(tmp_path, text)
    assert result.slices == [("a\tb", 1736412474758637411, 1000)]
    assert result.args(result.part.slices) == [{"speed": None}]


def test_bare_windows_paths_are_mended(tmp_path):
    assert decode(tmp_path, r'[{"ph": "i", "name": "C:\users\me\model.py(3)", "ts": 1}]').names == [
        "C:/users/me/model.py(3)"
    ]


@pytest.mark.parametrize(
    "path",
    [
        r"lib\utils\net\train.py(3): step",
        r"torch\nn\functional.py(9): relu",
        r"a.py(1): f;site-packages\torch\_ops.py(2): g",
        r"main.py(1): f;.\tools\run.py(2): g",
        r"D:\temp\new\run",
        r"\\server\team\net.py(4): f",
    ],
)
def test_a_bare_windows_path_gives_no_control_character(tmp_path, path):
    result = decode(
        tmp_path, '[{"ph": "i", "ts": 1, "name": "@", "args": {"Call stack": "@", "file": "@"}}]'.replace("@", path)
    )
    expected = path.replace("\\", "/")
    assert result.names == [expected]
    assert result.args(result.part.slices) == [{"Call stack": expected, "file": expected}]


@pytest.mark.parametrize(
    "text", [r"C:\temp\run.py(1): f", "a.py(1): f;\r\nb.py(2): g", "a.py(1): f\nb.py(2): g", "one\ttwo\nthree", "A:\n"]
)
def test_proper_escapes_are_kept(tmp_path, text):
    result = decode(tmp_path, [event("i", text, 1, args={"text": text})])
    assert (result.names, result.args(result.part.slices)) == ([text], [{"text": text}])


def test_bytes_that_are_not_utf8_are_replaced(tmp_path):
    one = b'{"ph": "X", "name": "a\xa4\xffb", "ts": 1, "dur": 1, "args": {"path": "\xb5"}}'
    result = decode(tmp_path, b"[" + b",".join([one] * 300) + b"]")
    assert result.names == ["a\ufffd\ufffdb"] * 300
    assert result.args(result.part.slices) == [{"path": "\ufffd"}] * 300


def test_unknown_phases_and_a_second_trace_are_reported(tmp_path):
    events = [complete("op", 1, 1), event("O", "snapshot", 1), event("P", "sample", 1)]
    assert decode(tmp_path, json.dumps(events) * 2).notes == {"unknown-phase": 2, "trace-trailing-data": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "neither a JSON array"),
        ("\x89PNG", "neither a JSON array"),
        ('{"graph": []}', "neither a JSON array"),
        ("[]", "no events"),
        ('{"traceEvents": []}', "no events"),
        ('[{"ph": "X", "na', "cut off"),
        ("[1, 2, 3]", "malformed"),
        ("[" + "1," * 3_000_000, "nothing that reads as an event"),
        (json.dumps(named(1, "Python")), "no slice"),
        ("[" * 200_000, "nested too deeply"),
        ('[{"ph": "X", "args": ' + '{"a": ' * 50_000, "nested too deeply"),
    ],
    ids=range(11),
)
def test_rubbish_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(BadInput, match=cause):
        decode(tmp_path, content)


def test_an_endless_event_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "EVENT_BYTES", 10_000)
    with pytest.raises(LimitExceeded, match="longer than"):
        decode(tmp_path, '[{"ph": "X", "name": "' + "x" * 50_000)


def test_slice_files_are_one_trace_and_an_empty_one_costs_itself(tmp_path):
    contents = [
        json.dumps([complete("first", 5, 1)]),
        "",
        json.dumps(named(100, "Python")),
        json.dumps([complete("second", 9, 1)]),
    ]
    locations = [tmp_path / f"msprof_slice_{index}_20260101000000.json" for index in range(4)]
    for location, content in zip(locations, contents, strict=True):
        location.write_text(content)
    result = decode_files(locations)
    assert result.names == ["first", "second"]
    assert [(track.process, track.name) for track in result.part.tracks] == [("Python", "Thread 1")]
    assert [entry.used for entry in result.report.files.values()] == [True, False, True, True]
    assert result.notes == {"trace-file-unreadable": 1}
