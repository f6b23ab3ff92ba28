"""Whatever could have held events and went unread makes a profile incomplete, and is named."""

import io
import json
import tarfile
import zipfile

import pytest
from click.testing import CliRunner

from npuscope.cli.main import cli
from npuscope.demo.capture.work import Kernel
from npuscope.demo.capture.write import write_capture
from tests.decoders.exports.uploads import KERNELS, T0, kernel_csv, kernel_database, put, sql, trace
from tests.importer.fixtures import compiled_graph
from tests.synthetic.graph_writer import model_def
from tests.synthetic.plan_builder import PlanBuilder, at

OUT = "ASCEND_PROFILER_OUTPUT"
CSV = kernel_csv(KERNELS)
EXECUTION_TRACE = '{"schema": "1.1.1-chakra.0.0.4", "pid": 7, "nodes": [{"id": 2, "name": "aten::add", "inputs": {}}]}'


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def tar_with_link(path, name, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        entry, note = tarfile.TarInfo(name), tarfile.TarInfo("notes.txt")
        entry.type, entry.linkname, note.size = tarfile.SYMTYPE, target, 2
        archive.addfile(entry)
        archive.addfile(note, io.BytesIO(b"hi"))


def empty_zip(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    zipfile.ZipFile(path, "w").close()


LOST = {
    "an empty database": lambda rank: put(rank / OUT / "ascend_pytorch_profiler_1.db", b""),
    "a database of zeros": lambda rank: put(rank / OUT / "ascend_pytorch_profiler_1.db", bytes(5000)),
    "a 7z archive": lambda rank: put(rank / "all.7z", b"7z\xbc\xaf\x27\x1c" + bytes(40)),
    "a piece of an archive": lambda rank: put(rank / "all.tar.gz.ab", bytes(range(1, 99))),
    "lz4": lambda rank: put(rank / "all.tar.lz4", b"\x04\x22\x4d\x18"),
    "collectives alone": lambda rank: put(rank / "kernel_details.csv", kernel_csv([("hcom_send_1", T0, 9)])),
    "an empty archive": lambda rank: empty_zip(rank / "all.zip"),
    "UTF-16": lambda rank: put(rank / "kernel_details.csv", CSV.encode("utf-16")),
    "UTF-16 with no mark": lambda rank: put(rank / "mine.csv", CSV.encode("utf-16-le")),
    "a header alone": lambda rank: put(rank / "kernel_details.csv", CSV.splitlines()[0]),
    "a cut trace": lambda rank: put(rank / "trace_view.json", trace(KERNELS)[:-30]),
    "a dangling link to a folder": lambda rank: link(rank, "/nowhere/rank1"),
    "a dangling link to a file": lambda rank: link(rank / "trace_view.json", "gone.json"),
    "a link in an archive": lambda rank: tar_with_link(rank / "all.tar", "rank1", "/nowhere/rank1"),
    "a description alone": lambda rank: put(rank / "profiler_info_1.json", '{"rank_id": 1}'),
    "a summary alone": lambda rank: put(rank / OUT / "op_statistic.csv", "OP Type,Count\nAdd,1\n"),
    "msprof op": lambda rank: put(rank / "OPPROF_20260101_AB/OpBasicInfo.csv", "Op Name,Op Type\nadd,vector\n"),
    "memscope": lambda rank: sql(rank / "a.db", "CREATE TABLE memscope_dump (ID, Event)"),
}
HARMLESS = {
    "a log": lambda rank: put(rank / "logs/profiler.log", b""),
    "a picture": lambda rank: put(rank / "plot.png", b"\x89PNG\r\n\x1a\n\0\0"),
    "a dangling link to a log": lambda rank: link(rank / "latest.log", "gone.log"),
    "a link within an archive": lambda rank: tar_with_link(rank / "notes.tar", "latest", "notes.txt"),
    "a summary beside its run": lambda rank: put(rank / OUT / "op_statistic.csv", "OP Type,Count\nAdd,1\n"),
    "an execution trace": lambda rank: put(rank / OUT / "et.json", EXECUTION_TRACE),
    "a damaged description": lambda rank: put(rank / "profiler_info_0.json", "{"),
    "an empty result": lambda rank: put(rank / "results.json", b""),
    "a null result": lambda rank: put(rank / "fusion_result.json", "null"),
    "notes in UTF-16": lambda rank: put(rank.parent / "notes.csv", "a,b\n".encode("utf-16")),
    "a table of one's own": lambda rank: put(rank / "op_summary_analysis.csv", "a,b\n1,2\n"),
    "a dangling `latest`": lambda rank: link(rank.parent / "latest", "gone"),
    "a training config": lambda rank: put(rank / "ds_config.json", '{"train_batch_size": 8}'),
}


def good_rank(folder):
    put(folder / "rank0" / OUT / "kernel_details.csv", CSV)
    return folder


@pytest.mark.parametrize("damage", LOST.values(), ids=LOST)
def test_a_lost_rank_is_named_first(client, tmp_path, damage):
    damage(good_rank(tmp_path) / "rank1")
    profile = client.upload(tmp_path)
    report = profile.get("/report")
    first = report["notes"][0]
    assert (profile.info["complete"], report["complete"], first["incomplete"]) == (False, False, True)
    assert first["severity"] != "info"
    assert "rank1" in first["message"]


@pytest.mark.parametrize("add", HARMLESS.values(), ids=HARMLESS)
def test_what_holds_no_events_is_no_loss(client, tmp_path, add):
    add(good_rank(tmp_path) / "rank0")
    profile = client.upload(tmp_path)
    assert profile.info["complete"]
    assert "error" not in {note["severity"] for note in profile.notes().values()}
    assert not any("with its database" in (file["reason"] or "") for file in profile.get("/report")["files"])


def test_a_rank_with_only_its_host_side_is_a_loss(client, tmp_path):
    put(good_rank(tmp_path) / "rank1/trace_view.json", trace())
    assert client.upload(tmp_path).notes()["rank-without-kernels"]["message"].startswith("Rank 1 ")


@pytest.mark.parametrize("left", ["profiler_info_1.json", "trace_view.json"])
def test_a_rank_in_another_capture_does_not_make_up_for_a_lost_one(client, tmp_path, left):
    for capture, rank in ((0, 0), (0, 1), (1, 0)):
        kernels = [("add", T0 + capture * 10**9, 2003)]
        put(tmp_path / f"{capture}/rank{rank}/kernel_details.csv", kernel_csv(kernels))
        put(tmp_path / f"{capture}/rank{rank}/profiler_info_{rank}.json", "{}")
    put(tmp_path / "1/rank1" / left, trace() if "trace" in left else "{}")
    assert not client.upload(tmp_path).info["complete"]


def test_an_empty_file_beside_one_named_like_it_is_a_loss(client, tmp_path):
    put(tmp_path / "a.json", trace(KERNELS))
    put(tmp_path / "b.json", b"")
    assert "b.json" in client.upload(tmp_path).notes()["unread-file"]["message"]


def test_a_browsers_number_is_no_rank(client, tmp_path):
    put(tmp_path / "profiler_info_1.json", "{}")
    put(tmp_path / "kernel_details.csv", content := kernel_csv(MANY))
    put(tmp_path / "kernel_details (1).csv", content[:500])
    info = client.upload(tmp_path).info
    assert (info["counts"]["tasks"], info["ranks"]) == (len(MANY), [1])


def test_a_loss_in_a_raw_capture_names_its_rank(client, tmp_path):
    for rank in range(2):
        write_capture(tmp_path / f"rank{rank}", [Kernel("mm", "MatMul")], rank=rank)
    for marker in tmp_path.glob("rank1/**/end_info*"):
        marker.unlink()
    notes = client.upload(tmp_path).notes()
    assert "rank1" in notes["aborted-run"]["message"]
    assert "no-memory-data" not in notes


def test_a_good_model_beside_a_damaged_one_is_incomplete(client, tmp_path):
    compiled_graph(tmp_path)
    put(tmp_path / "other.om", b"")
    assert "other.om" in client.upload(tmp_path).notes()["unread-file"]["message"]


def test_the_gate_gives_no_verdict_on_an_incomplete_side(tmp_path):
    base, candidate = good_rank(tmp_path / "base"), good_rank(tmp_path / "candidate")
    put(candidate / "rank1/kernel_details.csv", b"")
    sides = ["compare", str(base), str(candidate)]
    gated, shown = (CliRunner().invoke(cli, sides + more) for more in (["--fail-over", "5"], ["--format", "json"]))
    assert (gated.exit_code, shown.exit_code, json.loads(shown.stdout)["complete"]) == (2, 0, False)
    assert gated.stdout.startswith("The candidate is incomplete: candidate/rank1/kernel_details.csv")
    assert "No regression" not in gated.stdout


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("photo.jpg", b"\xff\xd8\xff\xe0\0\x10JFIF", "raw msprof captures"),
        ("et.json", EXECUTION_TRACE.encode(), "PyTorch execution trace"),
        ("visualize_data.bin", b"\1\2", "msprof op"),
        ("op_statistic.csv", b"OP Type,Count\nAdd,1\n", "with its database"),
    ],
)
def test_a_refusal_says_what_to_use_instead(client, name, content, advice):
    assert advice in client.send_bytes(content, name).json()["detail"]


def test_a_dynamic_graph_is_not_told_to_profile_memory(client):
    plan = PlanBuilder("g", {"_graph_unknown_flag": True})
    plan.add("a", at(0, 64))
    notes = client.ready(client.send_bytes(model_def(plan.model()), "g.air")).notes()
    assert notes.keys() == {"dynamic-graph"}


MANY = [("add", T0 + 10_000 * number, 2003) for number in range(1, 30)]


@pytest.mark.parametrize(
    ("name", "content"),
    [("kernel_details.csv", kernel_csv(MANY)), ("trace_view.json", trace(MANY))],
    ids=["csv", "json"],
)
@pytest.mark.parametrize("copy", ["rank0/copy of {}", "backup/{}"])
def test_a_cut_copy_is_not_counted_again(client, tmp_path, name, content, copy):
    put(tmp_path / "rank0" / name, content)
    put(tmp_path / copy.format(name), content[: len(content) * 2 // 3])
    profile = client.upload(tmp_path)
    assert (profile.info["counts"]["tasks"], profile.info["complete"]) == (len(MANY), True)
    assert copy.format(name) in profile.notes()["cut-copy"]["message"]


def test_another_rank_that_starts_alike_is_no_copy(client, tmp_path):
    put(tmp_path / "rank0/kernel_details.csv", kernel_csv(MANY))
    put(tmp_path / "rank1/kernel_details.csv", kernel_csv(MANY[:9]))
    assert client.upload(tmp_path).info["counts"]["tasks"] == len(MANY) + 9


def test_a_write_ahead_log_is_a_loss(client, tmp_path):
    kernel_database(tmp_path / "msprof_1.db", KERNELS)
    put(tmp_path / "msprof_1.db-wal", b"\x37\x7f\x06\x82" + bytes(60))
    assert client.upload(tmp_path).notes()["write-ahead-log"]["incomplete"]
