import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from npuscope.checks.files import CheckedFile, CheckRun
from npuscope.cli.diagnostics import as_text
from npuscope.cli.main import cli
from tests.checks.test_rules import plan_with
from tests.synthetic.graph_exports import text_dump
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
        "error[concat-offset]: input 1, from b:0, is at 4200, expected 4196",
        f"  --> {path}: graph synthetic_plan, node concat (Op)",
        "   |",
        "   |             offset  stored  aligned  raw  tensor         edge",
        "   |   input 0     4096     160      512  100  DT_FLOAT [25]  a:0",
        "   | > input 1     4200     160      512  100  DT_FLOAT [25]  b:0",
        "   |   output 0    4096     256      512  200  DT_FLOAT [50]",
        "   |",
    ]


def test_json_numbers_graphs_through_the_file(om):
    reply = json.loads(check(om(plan_with(), plan_with("overlap")), "--format", "json").output)
    (file,) = reply["files"]
    (finding,) = file["findings"]
    assert (reply["errors"], len(file["graphs"]), finding["graph"], finding["code"]) == (1, 2, 1, "overlap")
    assert finding["shared"] == {"start": 8200, "end": 8352}


def test_unreadable_paths_exit_2_and_the_rest_is_still_checked(om, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("hello")
    for name, cause in (("empty", "no compiled graph"), ("notes.txt", "not a compiled graph"), ("gone", "No such")):
        outcome = check(tmp_path / name, om(plan_with("overlap")))
        assert outcome.exit_code == 2
        assert cause in outcome.output
        assert "error[overlap]" in outcome.output


def test_a_damaged_graph_in_a_folder_is_not_passed_over(om, tmp_path):
    om(plan_with())
    (tmp_path / "notes.txt").write_text("hello")
    assert check(tmp_path).exit_code == 0
    (tmp_path / "ge_proto_00009_Build.txt").touch()
    assert check(tmp_path).exit_code == 2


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
