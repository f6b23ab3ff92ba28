"""From the bytes of each format to stored tables, held to reviewed snapshots."""

import re
from pathlib import Path

import pytest

from npuscope.decoders.file_names import exported
from npuscope.decoders.formats import FORMATS, Format
from npuscope.importer import selection, stages
from npuscope.limits import Limits
from npuscope.schema import tables
from npuscope.schema.part import Part
from npuscope.schema.report import NOTES, Report
from npuscope.schema.upload import DecodeContext
from npuscope.schema.vocabulary import Content
from npuscope.storage.profile import Profile
from npuscope.storage.upload_files import list_files
from scripts.generate_report_docs import PAGE, page
from tests.decoders.exports.uploads import put
from tests.importer.fixtures import FIXTURES

SNAPSHOTS = Path(__file__).parent / "snapshots"
PACKAGE = Path(stages.__file__).parents[1]
SHOWN = {
    "runs": "name rank level",
    "devices": "run id chip",
    "tracks": "run process name role unit count",
    "tasks": "kind name task_type op_type stream_id step start_ns duration_ns launch operator",
    "transfers": "task operation plane source peer bytes transport",
    "summary_links": "run operation source target transport bytes transfer_ns",
    "slices": "track name depth parent stack task",
    "stacks": "frames",
    "frames": "name",
    "counters": "track at_ns value",
    "steps": "run step start_ns end_ns",
    "periods": "run device_id step start_ns end_ns has_lead_in",
    "settings": "run name value",
    "pools": "name kind allocator device_id peak_bytes",
    "lifetimes": "pool name size_bytes start end",
    "nodes": "graph name",
}


def imported(write, folder):
    (folder / "upload").mkdir(parents=True)
    write(folder / "upload")
    report = Report()
    sources = stages.plan(list_files(folder / "upload"), folder / "unpacked", Limits(), report)
    stages.finish([stages.decode(source, DecodeContext(report)) for source in sources], report, folder / "tables")
    return Profile(folder / "tables")


def as_text(profile):
    report = profile.manifest.report
    lines = ["# Synthetic data", *sorted({f"used {file.kind}" for file in report.files.values() if file.used})]
    lines += sorted(f"note {note.code} {note.count}" for note in report.notes.values())
    for name, columns in SHOWN.items():
        rows = profile.tables[name].select(columns.split()).to_pylist()
        lines += [f"\n{name}: {columns}"] * bool(rows)
        lines += [
            f"{number}: " + " | ".join("-" if value is None else str(value) for value in row.values())
            for number, row in enumerate(rows)
        ]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("write", FIXTURES, ids=lambda write: write.__name__)
def test_stored_tables_equal_their_snapshot(write, tmp_path, request):
    text, snapshot = as_text(imported(write, tmp_path)), SNAPSHOTS / f"{write.__name__}.txt"
    if request.config.getoption("--update-snapshots"):
        snapshot.write_text(text)
    assert text == snapshot.read_text()


def test_every_format_has_a_fixture(tmp_path, monkeypatch):
    decoded, decode = [], selection._decode
    monkeypatch.setattr(selection, "_decode", lambda format, *rest: decoded.append(format) or decode(format, *rest))
    for write in FIXTURES:
        imported(write, tmp_path / write.__name__)
    assert [number for number, format in enumerate(FORMATS) if format not in decoded] == []


def test_a_new_format_needs_one_line(tmp_path):
    def decode(files, context):
        name, start, duration = files[0].location.read_text().split()[1:]
        columns = {"name": [name], "start_ns": [int(start)], "duration_ns": [int(duration)], "listed_as": ["kernel"]}
        return Part(files[0].name, tasks=tables.build(tables.TASKS, columns))

    def identify(file, head):
        return "toy" if head.startswith(b"TOY") else None

    FORMATS.insert(0, Format(identify, exported("toy"), decode, {Content.TASKS}))
    try:
        profile = imported(lambda folder: put(folder / "rank4/run.toy", "TOY add 100 7"), tmp_path)
    finally:
        del FORMATS[0]
    (task,) = profile.tables["tasks"].select(["kind", "name", "rank", "duration_ns"]).to_pylist()
    assert task == {"kind": "compute", "name": "add", "rank": 4, "duration_ns": 7}


def test_no_stored_file_holds_a_home_folder(tmp_path):
    profile = imported(next(write for write in FIXTURES if write.__name__ == "raw_capture"), tmp_path)
    assert profile.tables["frames"]["name"].to_pylist().count("~/train.py(3): f") == 1
    assert [path.name for path in (tmp_path / "tables").iterdir() if b"/home/ann" in path.read_bytes()] == []


def test_every_note_is_declared_used_and_documented():
    source = "".join(path.read_text() for path in PACKAGE.rglob("*.py") if path.name != "notes.py")
    assert set(re.findall(r'\bnote\(\s*"([\w-]+)"', source)) <= NOTES.keys()
    assert [code for code in NOTES if f'"{code}"' not in source] == []
    assert PAGE.read_text(encoding="utf-8") == page(), "run python -m scripts.generate_report_docs"
