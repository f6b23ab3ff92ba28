"""Each code on a clean plan, and on the same plan with one fault."""

import pytest

from npuscope.checks.registry import CHECKS
from npuscope.memory_plan.kinds import FUSION, INPUT_POSITIONS, OUTPUT_POSITIONS
from npuscope.memory_plan.results import PortRow
from npuscope.schema.graph import Tensor
from scripts.generate_check_docs import PAGE, page
from tests.checks.support import assert_passes, findings, only, result
from tests.synthetic.plan_builder import PlanBuilder, at
from tests.synthetic.plans import CONCAT, SPLIT

UNUSED = Tensor("DT_UNDEFINED", "FORMAT_RESERVED", (), 0)


def plan_with(fault=None):
    """Every kind of special node, with the named fault planted."""

    def pick(code, sound, faulty):
        return faulty if fault == code else sound

    plan = PlanBuilder()
    cleaner = plan.add("clean", type="MemSet", workspaces=[(0, pick("atomic-clean", 512, 64))])
    total = plan.add("total", at(0, 25), after=[cleaner], attrs={"atomic_output_index": [0]})
    second = at(pick("continuous-output", 1024, 20480), 25)
    pair = plan.add("pair", at(512, 25), second, reads=[total], attrs={"continuous_output": True})
    left, right = (
        plan.add("left", at(1536, 25), reads=[pair]),
        plan.add("right", at(pick("continuous-input", 2048, 20480), 25)),
    )
    plan.add("reduce", reads=[left, right], attrs={"continuous_input": True})
    a = plan.add("a", at(4096, 25), attrs=pick("concat-attrs", {}, {OUTPUT_POSITIONS: [0]}))
    b = plan.add("b", at(pick("concat-offset", 4196, 4200), pick("concat-size", 25, 50)))
    extra = pick("concat-output-count", [], [at(4096, 50)])
    concat = plan.add("concat", at(4096, 50), *extra, reads=[a, b], attrs=CONCAT)
    pieces = at(4096, 25), at(pick("split-offset", 4196, 4200), pick("split-size", 25, 50))
    split = plan.add("split", *pieces, reads=[concat] * pick("split-input-count", 1, 2), attrs=SPLIT)
    head = plan.add("head", at(8192, 25), reads=[split], attrs=pick("split-attrs", {}, {INPUT_POSITIONS: [0]}))
    tail = plan.add("tail", at(pick("overlap", 8704, 8200), 25), reads=[split._replace(port=1)])
    view = plan.add("view", at(pick("ref-offset", 8192, 9216), 5, 5), type="Reshape", reads=[head])
    last = plan.add("last", at(pick("offset-valid", 30720, -1), 25), reads=[view, tail])
    plan.node(last).input_offsets[1] += pick("edge-offset", 0, 32)
    return plan.model(memory_size=pick("arena-bounds", 32768, 30800))


@pytest.mark.parametrize("code", CHECKS)
def test_clean(code):
    assert_passes(plan_with(), code)


@pytest.mark.parametrize("code", CHECKS)
def test_one_fault_gives_one_finding(code):
    finding = only(plan_with(code), code)
    assert finding.severity == ("warning" if code == "edge-offset" else "error")
    assert finding.ports
    assert finding.graph_name == "synthetic_plan"
    if code.endswith(("-attrs", "-count", "-valid")):
        assert finding.off_by_bytes is None
    else:
        assert finding.off_by_bytes == abs(finding.actual - finding.expected) > 0
        assert f"{finding.off_by_bytes} bytes" in finding.message
    assert plan_with(code).root.nodes[finding.node_index].name == finding.node
    assert result(plan_with(code), code).outcome == "failed"


def test_the_docs_page_is_current_and_complete():
    assert PAGE.read_text(encoding="utf-8") == page(), "run scripts/generate_check_docs.py"
    rules = {
        path.stem.replace("_", "-")
        for path in (PAGE.parents[1] / "app/npuscope/checks").glob("*.py")
        if "\nCHECK = " in path.read_text()
    }
    assert rules == set(CHECKS)
    assert all(check.summary and check.explanation.strip() and check.remedy for check in CHECKS.values())


def test_a_finding_shows_every_port():
    plan = PlanBuilder()
    reads = [plan.add("a" * 300, at(0, 25), attrs={FUSION: [128]}), plan.add("b", at(100, 25))]
    plan.add("c" * 300, at(0, 64), reads=reads, attrs=CONCAT)
    finding = only(plan, "concat-offset")
    (table,) = finding.tables
    assert (finding.node, table.kind, table.side, table.opposite.stored_size) == ("c" * 300, "concat", "input", 288)
    assert table.rows == [
        PortRow(0, 0, 160, 512, 100, [25], "DT_FLOAT", "a" * 300, 0, fusion_stride=128),
        PortRow(1, 100, 160, 512, 100, [25], "DT_FLOAT", "b", 0),
    ]


def test_a_failed_check_skips_those_that_build_on_it():
    assert result(plan_with("concat-attrs"), "concat-offset").reason == "concat failed concat-attrs"
    assert result(plan_with("concat-offset"), "concat-size").outcome == "not_run"


def test_a_listed_position_before_offset_zero():
    plan = PlanBuilder()
    reads = [
        plan.add(name, at(offset, 25), attrs={OUTPUT_POSITIONS: [offset + 64]})
        for name, offset in (("a", 0), ("b", 100))
    ]
    plan.add("concat", at(0, 50), reads=reads, attrs=CONCAT)
    assert only(plan, "concat-offset").base == -64


def test_input_offsets_skip_unconnected_slots():
    plan = PlanBuilder()
    node = plan.node(plan.add("b", at(512, 25, reuse_input_index=1), reads=[plan.add("a", at(512, 25))]))
    node.inputs.insert(0, UNUSED)
    node.producers.insert(0, None)
    assert_passes(plan, "ref-offset")


def test_a_reference_operator_aliases_by_port_name():
    plan = PlanBuilder()
    reads = [plan.add("value", at(0, 25)), plan.add("target", at(512, 25))]
    node = plan.node(plan.add("assign", at(512, 25), reads=reads, attrs={"reference": True}))
    node.input_names, node.output_names = {"value": 0, "ref": 1}, {"ref": 0}
    assert_passes(plan, "ref-offset")
    node.output_offsets = [1024]
    assert only(plan, "ref-offset").expected == 512


@pytest.mark.parametrize(
    ("producer", "consumer", "expected"),
    [
        ({}, {INPUT_POSITIONS: [64]}, 576),
        ({OUTPUT_POSITIONS: [64]}, {}, 448),
        ({OUTPUT_POSITIONS: [1]}, {INPUT_POSITIONS: [1]}, None),
    ],
)
def test_a_custom_offset_shifts_an_alias(producer, consumer, expected):
    plan = PlanBuilder()
    attrs = {"_custom_input_output_offset": True, "_output_reuse_input": True}
    view = plan.add("view", at(4096, 5), reads=[plan.add("a", at(512, 100), attrs=producer)], attrs=attrs)
    plan.add("b", reads=[view], attrs=consumer)
    assert only(plan, "ref-offset").expected == expected


def test_an_inner_offset_explains_an_edge():
    plan = PlanBuilder()
    node = plan.node(plan.add("b", reads=[plan.add("a", at(512, 100, attrs={"_inner_offset": 64}))]))
    node.input_offsets = [576]
    assert_passes(plan, "edge-offset")


def atomic(cleaner=None, edge=True, **attrs):
    plan = PlanBuilder()
    clean = plan.add("clean", type="MemSet", workspaces=[(0, 512), (512, 512), (1024, 512)], attrs=cleaner)
    reads = [plan.add("x", at(0, 25))]
    plan.add("a", at(512, 25), reads=reads, after=[clean] * edge, workspaces=[(4096, 8), (1024, 64)], attrs=attrs)
    return plan


def test_atomic_inputs_outputs_and_workspaces_with_their_fills():
    needs = {
        "atomic_input_index": [-1],
        "atomic_output_index": [0],
        "sub_node_workspace_info": {"a": [1, 64]},
        "tbe_op_atomic_dtypes": [3, 1],
        "tbe_op_atomic_int64_values": [7],
        "tbe_op_atomic_float_values": [1.5],
    }
    fills = {"dtypes": [0, 3, 1], "values_float": [0.0, 1.5], "values_int": [7]}
    assert_passes(atomic(fills, **needs), "atomic-clean")
    assert "cleaner writes 8 of type 3" in only(atomic(fills | {"values_int": [8]}, **needs), "atomic-clean").message
    assert only(atomic(fills | {"dtypes": [0, 3, 0]}, **needs), "atomic-clean").ports[0].side == "workspace"
    assert only(atomic(fills | {"_workspace_type": [0x11, 2, 2]}, **needs), "atomic-clean").ports[0].side == "input"
    assert "different numbers" in only(atomic({"dtypes": [0]}, **needs), "atomic-clean").message


def test_a_range_must_lie_within_one_cleaned_range():
    plan = atomic(atomic_output_index=[0])
    plan.graph.nodes[2].output_offsets = [400]
    assert only(plan, "atomic-clean").actual == 512


def test_a_cleaner_needs_its_edge_but_a_graph_may_have_none():
    plan = atomic(edge=False, atomic_output_index=[0])
    assert only(plan, "atomic-clean").severity == "error"
    plan.graph.nodes[0].type, plan.graph.nodes[0].workspace_sizes = "NoOp", []
    assert only(plan, "atomic-clean").severity == "warning"
    assert findings(atomic(edge=False, atomic_output_index=[0], need_gentask_atomic=True)) == []
