import gzip
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
from click.testing import CliRunner

from npuscope.checks.files import CheckedFile, CheckRun
from npuscope.cli.diagnostics import as_text
from npuscope.cli.main import cli
from tests.checks.test_rules import plan_with
from tests.synthetic.graph_exports import atc_json, text_dump, write_om2
from tests.synthetic.graph_writer import write_om
from tests.synthetic.plan_builder import PlanBuilder, at
from tests.synthetic.plans import CONCAT


def check(*arguments):
    return CliRunner().invoke(cli, ["check", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def om(tmp_path):
    def write(*models, name="model.om"):
        write_om(tmp_path / name, models)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("fault", "options", "code"),
    [
        (None, [], 0),
        ("overlap", [], 1),
        ("edge-offset", [], 1),
        ("edge-offset", ["--allow-warnings"], 0),
        ("overlap", ["--allow-warnings"], 1),
    ],
)
def test_exit_codes(om, fault, options, code):
    assert check(om(plan_with(fault)), *options).exit_code == code


def test_a_finding_reads_like_a_compiler_error(om):
    path = om(plan_with("concat-offset"))
    assert check(path).output.splitlines()[:8] == [
        "error[concat-offset]: input 1, from b:0, is at 4200, expected 4196 (off by 4 bytes)",
        f"  --> {path}: graph synthetic_plan, node concat (Op)",
        "   |",
        "   |             offset  stored  aligned  raw  tensor         edge",
        "   |   input 0     4096     160      512  100  DT_FLOAT [25]  a:0",
        "   | > input 1     4200     160      512  100  DT_FLOAT [25]  b:0",
        "   |   output 0    4096     256      512  200  DT_FLOAT [50]",
        "   |",
    ]


def test_an_edge_offset_table_shows_where_the_node_reads(om):
    assert check(om(plan_with("edge-offset"))).output.splitlines()[3:6] == [
        "   |            offset  written to  stored  aligned  raw  tensor           edge",
        "   |   input 0    8192        8192     160      512  100  DT_FLOAT [5, 5]  view:0",
        "   | > input 1    8736        8704     160      512  100  DT_FLOAT [25]    tail:0",
    ]


def test_json_numbers_graphs_through_the_file(om):
    reply = json.loads(check(om(plan_with(), plan_with("overlap")), "--format", "json").output)
    (file,) = reply["files"]
    (finding,) = file["findings"]
    assert (reply["errors"], len(file["graphs"]), finding["graph"], finding["code"]) == (1, 2, 1, "overlap")
    assert finding["shared"] == {"start": 8200, "end": 8352}
    assert (finding["file"], finding["graph_name"], finding["off_by_bytes"]) == (file["path"], "synthetic_plan", 152)


def test_unreadable_paths_exit_2_and_the_rest_is_still_checked(om, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("hello")
    for name, cause in (("empty", "no compiled graph"), ("notes.txt", "not a compiled graph"), ("gone", "No such")):
        outcome = check(tmp_path / name, om(plan_with("overlap")))
        assert outcome.exit_code == 2
        assert cause in outcome.output
        assert "error[overlap]" in outcome.output


DUMP = text_dump(plan_with())
BUILD, LATER = "ge_proto_00002_graph_0_Build.txt", "ge_proto_00003_graph_0_BeforeLowering.txt"


def edited(position, value):
    def write(path):
        write_om(path, [plan_with(), plan_with("overlap")])
        content = bytearray(path.read_bytes())
        content[position] = value
        path.write_bytes(content)

    return write


def packed(format):
    return lambda path: shutil.make_archive(path.parent / "more", format, path.parent, "good.om")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("empty.om", b"", "empty"),
        ("cut.om", b"IMOD", "cut short"),
        ("flow.om", edited(82, 3), "flow model"),
        ("two.om", edited(156, 1), "more models than"),
        ("bare.om2", lambda path: write_om2(path, replace(plan_with(), has_graph=False)), "not include its graph"),
        ("gone.om", lambda path: path.symlink_to("nowhere"), "link"),
        ("models", lambda path: path.symlink_to("models"), "link"),
        ("pipe.om", os.mkfifo, "empty"),
        ("more.zip", packed("zip"), "archive"),
        ("more.tar", packed("tar"), "archive"),
        ("dump.txt.gz", gzip.compress(DUMP), "archive"),
        ("more.7z", b"7z\xbc\xaf\x27\x1c", "archive"),
        ("saved.txt", DUMP.decode().encode("utf-16"), "UTF-16"),
        ("saved.json", atc_json(plan_with()).decode().encode("utf-16-be"), "UTF-16"),
        ("empty.json", b"", "not valid UTF-8 JSON"),
        ("cut.json", b'{"name": "plan", "no', "not valid UTF-8 JSON"),
        ("long.json", json.dumps({"name": "x" * 70_000, "nodes": []}).encode(), "too far into"),
        (LATER, b"", "empty"),
        (LATER, DUMP[: DUMP.rindex(b"  }\n") + 4], "cut short"),
        ("other/ge_onnx_00002_graph_0_Build.pbtxt", b"ir_version: 3\n", "unsupported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_folder_with_an_unread_model_exits_2_and_says_so_first(om, tmp_path, name, content, cause):
    om(plan_with(), name="good.om")
    (tmp_path / BUILD).write_bytes(DUMP)
    path = tmp_path / name
    path.parent.mkdir(exist_ok=True)
    content(path) if callable(content) else path.write_bytes(content)
    outcome, reply = check(tmp_path), json.loads(check(tmp_path, "--format", "json").output)
    headline, reason = outcome.output.splitlines()[:2]
    assert (outcome.exit_code, headline) == (2, "error: The check is incomplete: 1 path could not be read.")
    assert cause in reason.removeprefix(f"error: {path}")
    assert outcome.output.splitlines()[-1].startswith("Incomplete: 1 path unreadable. Checked 2 files")
    assert (reply["complete"], [file["path"] for file in reply["unread"]]) == (False, [str(path)])
    assert check(path).exit_code == 2


def test_files_that_are_no_graph_do_not_fail_a_folder(om, tmp_path):
    om(plan_with())
    others = {
        "notes.txt": "hello".encode("utf-16"),
        "empty.log": b"",
        "kernel.json": b'{"kernelName": "add", "graph": 3}',
        "trace.json": b'{"traceEvents": [',
        "weights.npz": b"PK\x03\x04",
        "._model.om": b"\x00\x05\x16\x07",
    }
    for name, content in others.items():
        (tmp_path / name).write_bytes(content)
    outcome = check(tmp_path, "--format", "json")
    reply = json.loads(outcome.output)
    assert (outcome.exit_code, reply["complete"], len(reply["skipped"])) == (0, True, len(others))


def test_what_was_not_proved_is_shown(tmp_path):
    plan = PlanBuilder()
    plan.add("a", at(0, 100))
    (tmp_path / "model.json").write_bytes(atc_json(plan.model(512)))
    assert "not proved for padding and workspaces" in check(tmp_path).output


def test_a_dump_folder_checks_the_final_stage(tmp_path):
    (tmp_path / "ge_proto_00001_graph_0_PreRunBegin.txt").write_bytes(text_dump(plan_with("overlap")))
    (tmp_path / "ge_proto_00002_graph_0_Build.txt").write_bytes(text_dump(plan_with()))
    (tmp_path / "ge_onnx_00002_graph_0_Build.pbtxt").write_text("ir_version: 3\n")
    outcome = check(tmp_path)
    assert outcome.exit_code == 0
    assert "Another compiler stage" in outcome.output


def test_what_did_not_run_is_shown(om):
    model = plan_with("overlap")
    model.root.attrs = {"_graph_unknown_flag": True}
    outcome = check(om(model))
    assert outcome.exit_code == 0
    assert "not run: the graph has dynamic shapes" in outcome.output
    assert outcome.output.endswith("no findings, 12 checks not run.\n")


def test_a_graph_that_nothing_calls_is_named():
    file = CheckedFile("model.om", unreached_graphs=["orphan"])
    assert "not run on graph orphan: no node calls it" in as_text(CheckRun([file], []))


def test_a_check_that_was_stopped_is_not_clean(om):
    model = plan_with()
    model.root.nodes[0].control_inputs = [1]
    outcome = check(om(model))
    assert outcome.exit_code == 2
    assert "stopped: clean waits for itself" in outcome.output


@pytest.mark.parametrize("format", ["text", "json"])
def test_names_stay_text(om, format):
    name = "[red]\x1b[2J\x9b\u202e\nerror: forged"
    plan = PlanBuilder(name)
    reads = [plan.add(f"{name}{index}", at(offset, 25)) for index, offset in enumerate((0, 128))]
    plan.add(name, at(0, 64), reads=reads, attrs=CONCAT, type=name)
    plan.add("b", at(0, 25), reads=reads)
    output = check(om(plan.model(), name="a\x07.om"), "--format", format).output
    assert output.replace("\n", "").isprintable()
    assert "[red]" in output
    assert "\nerror: forged" not in output


def test_long_output_is_cut_and_counted(om):
    plan = PlanBuilder()
    reads = [plan.add(f"n{index}", at(100 * index + (index == 40), 25)) for index in range(50)]
    plan.add("concat", at(0, 1250), reads=reads, attrs=CONCAT)
    for index in range(30):
        plan.add(f"far{index}", at(8192, 25))
    output = check(om(plan.model(8192))).output
    assert all(part in output for part in ("> input 40", "and 38 more", "not shown: 10 more of arena-bounds"))


def test_no_heavy_library_is_imported(om):
    program = """
import sys
from npuscope.cli.main import cli
cli(["check", sys.argv[1]], standalone_mode=False)
print(sorted({"numba", "numpy", "pyarrow", "fastapi", "sqlalchemy", "rich"} & set(sys.modules)))
"""
    output = subprocess.check_output([sys.executable, "-c", program, om(plan_with())], text=True)
    assert output.endswith("no findings.\n[]\n")
