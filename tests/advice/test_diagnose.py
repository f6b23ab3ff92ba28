"""The diagnosis through the command, and the cause that a comparison names."""

import json

import pytest
from click.testing import CliRunner

from npuscope.advice.text import as_text
from npuscope.cli.main import cli
from npuscope.demo.capture.work import Kernel
from npuscope.demo.capture.write import write_capture
from npuscope.services.compare import CompareOptions, compare
from npuscope.services.diagnosis import get_diagnosis
from tests.advice.program import MS, Program, layers
from tests.client import profile_of
from tests.parts import EPOCH, host_slice, part_of, pool_of, task
from tests.synthetic.graph_writer import write_om
from tests.synthetic.plans import sound_plan


def diagnose(*arguments):
    return CliRunner().invoke(cli, ["diagnose", *map(str, arguments)])


def test_the_command_gives_what_the_server_does(client, tmp_path):
    work = [
        Kernel("up", "MatMul", duration_ns=MS),
        Kernel("\x1b[2Jcast", "Cast", gap_ns=MS, operator="aten::to", call_stack="\x1b[2Jnet.py(3): f"),
    ]
    write_capture(tmp_path, work, 2, framework=True)
    served = client.upload(tmp_path).get("/diagnosis")
    assert json.loads(diagnose(tmp_path, "--format", "json").stdout) == served
    assert sum(one["duration_ns"] for one in served["account"]["causes"]) == pytest.approx(
        served["account"]["period_ns"], abs=6
    )
    text = diagnose(tmp_path).stdout
    assert "[host-bound]: saves about" in text
    assert "at \\x1b[2Jnet.py(3): f" in text


def test_a_path_that_is_missing_is_named(tmp_path):
    result = diagnose(tmp_path / "gone")
    assert (result.exit_code, "gone" in result.stderr) == (2, True)


def test_a_model_alone_has_a_diagnosis(tmp_path):
    write_om(tmp_path / "model.om", [sound_plan(20)])
    result = diagnose(tmp_path / "model.om")
    assert (result.exit_code, "The highest peak is" in result.stdout, "step" in result.stdout) == (0, True, False)


@pytest.mark.parametrize(
    ("part", "words"),
    [
        (part_of(slices=[host_slice(0, 5)]), "nothing to diagnose"),
        (part_of([task(0, 0, kind="other")]), "nothing to diagnose"),
        (part_of([task(0, 0)]), "nothing to diagnose"),
        (part_of([task(0, 50, "hcom_allReduce_", "communication")]), "includes waiting for other ranks"),
        (part_of(pools=[pool_of("allocator", [{"size_bytes": 2048, "start": EPOCH}])]), "Memory peaks at 2.00 KiB"),
    ],
)
def test_a_profile_with_no_kernel_time(part, words):
    assert words in as_text(get_diagnosis(profile_of(part)))


def loading(duration):
    def body(program):
        program.spend("enumerate(DataLoader)#next", duration)
        layers(program)

    return body


def job(*bodies):
    return profile_of(*(Program(rank).run(body).part() for rank, body in enumerate(bodies)))


def test_many_ranks_are_shown_as_a_range():
    text = as_text(get_diagnosis(job(*[loading(MS)] * 5, loading(9 * MS))))
    assert next(line for line in text.splitlines() if line.startswith("  data-loading")).endswith("9.00 ms  rank 5")


@pytest.mark.parametrize(
    ("bodies", "cause", "rank"),
    [
        ([loading(5 * MS)] * 3, "data-loading", None),
        ([loading(MS), loading(5 * MS), loading(MS)], "data-loading", 1),
        ([lambda program: (loading(MS)(program), layers(program, 8))] * 3, "compute", None),
    ],
)
def test_a_comparison_names_the_cause_that_grew(bodies, cause, rank):
    grown = compare(job(*[loading(MS)] * 3), job(*bodies), CompareOptions(fail_over=5)).summary["grown_cause"]
    assert (grown["cause"], grown["rank"]) == (cause, rank)
    assert grown["candidate_ns"] - grown["base_ns"] == pytest.approx(4 * MS, rel=0.01)


def test_a_comparison_names_no_cause_if_the_step_did_not_grow():
    assert compare(job(loading(5 * MS)), job(loading(MS)), CompareOptions()).summary["grown_cause"] is None


def test_a_finding_names_the_ranks_on_which_its_rule_could_not_run():
    linked, bare = (Program(rank).run(loading(5 * MS)) for rank in range(2))
    whole = get_diagnosis(profile_of(linked.part(), bare.part()))["advice"][0]
    assert "not run" not in whole["message"]
    bare.tasks, bare.slices = [one | {"launch": None, "operator": None} for one in bare.tasks], []
    first = get_diagnosis(profile_of(linked.part(), bare.part()))["advice"][0]
    assert first["code"] == "data-loader"
    assert "on rank 0. This rule was not run on rank 1. No kernel is linked" in first["message"]


def test_an_incomplete_profile_is_said_first(tmp_path):
    (tmp_path / "rank0").mkdir()
    write_capture(tmp_path / "rank0", [Kernel("up", "MatMul", duration_ns=MS)], 2)
    (tmp_path / "rank1").mkdir()
    (tmp_path / "rank1/kernel_details.csv").touch()
    assert diagnose(tmp_path).stdout.startswith("This profile is incomplete")


def test_a_comparison_does_not_call_an_unknown_wait_a_transfer():
    base, candidate = (
        profile_of(part_of([task(0, MS), task(MS, took, "hcom_allReduce_", "communication"), task(MS + took, MS)]))
        for took in (MS, 5 * MS)
    )
    grown = compare(base, candidate, CompareOptions()).summary["grown_cause"]
    assert "waiting for other ranks is unknown" in grown["message"]
