import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pytest

from npuscope.columns.arrays import TEXT
from npuscope.errors import CannotStart
from npuscope.schema.manifest import FORMAT_VERSION
from npuscope.schema.tables import STORED
from npuscope.storage.table_files import read_tables, write_tables
from tests.client import API, Api, serving
from tests.reliability.watching import settled
from tests.samples import trace_bytes


@pytest.fixture
def stored(tmp_path):
    """A stopped server's one profile, and its timeline."""
    with serving(tmp_path) as client:
        profile = client.ready(client.send_bytes(trace_bytes(), "run.json"))
        return profile.info, profile.get("/timeline")


def flip_a_time(folder):
    content = (folder / "slices.arrow").read_bytes()
    changed = content.replace((20_000).to_bytes(8, "little"), (20_001).to_bytes(8, "little"))
    assert changed != content
    (folder / "slices.arrow").write_bytes(changed)


def make_old(folder):
    header = json.loads((folder / "header.json").read_text())
    (folder / "header.json").write_text(json.dumps(header | {"version": FORMAT_VERSION - 1}))


DAMAGE = {
    "none": lambda folder: None,
    "old": make_old,
    "one bit": flip_a_time,
    "cut": lambda folder: (folder / "slices.arrow").write_bytes(b"ARROW1"),
    "one missing": lambda folder: (folder / "slices.arrow").unlink(),
    "empty header": lambda folder: (folder / "header.json").write_bytes(b""),
    "all missing": shutil.rmtree,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_tables_survive_a_restart_or_are_rebuilt(tmp_path, stored, damage):
    info, timeline = stored
    DAMAGE[damage](tmp_path / "tables" / info["id"])
    with serving(tmp_path) as client:
        assert Api(client, info).get("/timeline") == timeline
        assert Api(client, info).get("") == info
    assert json.loads((tmp_path / "tables" / info["id"] / "header.json").read_text())["version"] == FORMAT_VERSION


def test_uploads_are_listed_again_when_the_catalogue_is_lost(tmp_path, stored):
    (tmp_path / "catalogue.sqlite").write_bytes(b"not a database at all" * 99)
    with pytest.raises(CannotStart, match="Move that file away"), serving(tmp_path):
        pass
    (tmp_path / "catalogue.sqlite").unlink()
    with serving(tmp_path) as client:
        assert settled(client, stored[0]["id"])["name"] == "run.json"
        assert Api(client, stored[0]).get("/timeline") == stored[1]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.usefixtures("stored")
@pytest.mark.parametrize("newer", ["tables", "catalogue"])
def test_data_from_a_newer_version_is_refused_untouched(tmp_path, newer):
    if newer == "tables":
        (tmp_path / "npuscope-format").write_text(str(FORMAT_VERSION + 1))
    else:
        with closing(sqlite3.connect(tmp_path / "catalogue.sqlite")) as database, database:
            database.execute("UPDATE alembic_version SET version_num = 'later'")
    before = contents(tmp_path)
    with pytest.raises(CannotStart, match="newer npuscope"), serving(tmp_path):
        pass
    assert contents(tmp_path) == before


def test_another_programs_folder_is_never_swept(tmp_path):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "scratch/thesis.txt").write_text("the only copy")
    with pytest.raises(CannotStart, match="another program"), serving(tmp_path):
        pass
    assert (tmp_path / "scratch/thesis.txt").exists()


def test_an_interrupted_delete_is_finished_at_start_up(tmp_path, stored):
    with serving(tmp_path) as client:
        client.app.state.library.catalogue.update(stored[0]["id"], status="hidden")
    with serving(tmp_path) as client:
        assert client.get(f"{API}/profiles").json()["total"] == 0
    assert list(tmp_path.glob("*/*")) == []


@pytest.mark.parametrize("version", sorted({1, *range(1, FORMAT_VERSION)}))
def test_a_folder_of_every_earlier_format_opens_whole(tmp_path, version):
    """Each archive is a stopped server's folder with synthetic uploads. Add one at each release with a new format."""
    shutil.unpack_archive(Path(__file__).with_name(f"format-{version}.tar.xz"), tmp_path, filter="data")
    with serving(tmp_path) as client:
        listed = {item["name"]: settled(client, item["id"]) for item in client.get(f"{API}/profiles").json()["items"]}
        assert {name: item["status"] for name, item in listed.items()} == {
            "Renamed 合成": "ready",
            "notes.txt": "failed",
        }
        kept = Api(client, listed["Renamed 合成"])
        tasks = [(task["name"], task["duration_ns"], task["input_shapes"]) for task in kept.items("/tasks")]
        assert tasks == [("matmul", 10_000, [[8, 16]]), ("add", 4_000, None)] * 2
        assert sorted(pool["peak_bytes"] for pool in kept.items("/memory")) == [1024, 3072]
        assert [finding["code"] for finding in kept.items("/findings")] == ["overlap"]
        assert client.get(f"{API}/profiles/{listed['notes.txt']['id']}/upload").content == b"not a profile"


def test_an_empty_column_takes_no_room_and_keeps_its_type(tmp_path):
    kinds = {"count": pa.int64(), "flag": pa.bool_(), "text": TEXT, "list": pa.list_(pa.int32())}
    empty = pa.table({name: pa.nulls(10_000, kind) for name, kind in kinds.items()})
    tables = {"numbers": empty.drop_columns("list"), "mixed": empty.append_column("id", pa.array(range(10_000)))}
    write_tables(tmp_path / "tables", {}, tables)
    assert (tmp_path / "tables/numbers.arrow").stat().st_size < 5000
    _, read = read_tables(tmp_path / "tables", verify=True)
    read["mixed"].validate(full=True)
    assert read == tables


def test_a_table_without_rows_has_no_file_and_keeps_its_columns(tmp_path):
    tables = {"nodes": STORED["nodes"].empty_table(), "other": pa.table({"id": pa.array([], pa.int8())})}
    write_tables(tmp_path / "tables", {}, tables)
    assert [path.name for path in tmp_path.glob("tables/*.arrow")] == ["other.arrow"]
    assert read_tables(tmp_path / "tables", verify=True)[1] == tables
