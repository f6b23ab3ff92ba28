"""Which checks run on which input, and what malformed input does to them."""

import copy
import random
from contextlib import suppress
from dataclasses import replace

import pytest

from npuscope.checks.registry import CHECKS
from npuscope.checks.verify import verify
from npuscope.errors import BadInput
from npuscope.importer.plans import plan_tables
from npuscope.schema.graph import Graph, Model, Port
from tests.checks.support import findings, only, result
from tests.checks.test_rules import plan_with
from tests.synthetic.plan_builder import PlanBuilder, at
from tests.synthetic.plans import CONCAT, SPLIT, sound_plan

STRUCTURE = {code for code, check in CHECKS.items() if check.stage == "structure"}


def ran(model, graph=0):
    return {found.code for found in verify(model).checks if found.graph == graph and found.outcome != "not_run"}


def clash(name="clash", attrs=None):
    plan = PlanBuilder(name, attrs)
    plan.add("b", at(512, 100), reads=[plan.add("a", at(512, 100))])
    return plan


def lone(model, name):
    node = next(node for node in model.root.nodes if node.name == name)
    return Model(name, "op", Graph(name, [replace(node, producers=[None] * len(node.inputs), control_inputs=[])]))


@pytest.mark.parametrize("mark", ["_graph_unknown_flag", "_dynamic_shape_partitioned"])
def test_a_dynamic_graph_gets_only_structural_checks(mark):
    model = clash(attrs={mark: True}).model()
    assert ran(model) == STRUCTURE
    assert "dynamic" in result(model, "overlap").reason
    assert plan_tables(verify(model), 0)[1] == []


def test_a_static_subgraph_of_a_dynamic_root_has_its_own_arena():
    root, static = PlanBuilder(attrs={"_dynamic_shape_partitioned": True}), clash("static", {"memory_size": 1024})
    root.add("unknown", type="PartitionedCall", subgraphs=[clash("dynamic")])
    root.add("known", type="PartitionedCall", subgraphs=[static], attrs={"_is_unknown_shape": False})
    model = root.model()
    assert [ran(model, graph) for graph in range(3)] == [STRUCTURE, STRUCTURE, set(CHECKS)]
    assert only(model, "overlap").graph == 2
    assert [(pool.info.graph, pool.info.declared_bytes) for pool in plan_tables(verify(model), 10)[1]] == [(12, 1024)]
    assert verify(model, [model, static.model()]).findings == []


@pytest.mark.parametrize(("form", "offset"), [("air", None), ("dump", None), ("dump", 0), ("dump", -1), ("json", None)])
def test_missing_offsets_and_placeholders_are_no_plan(form, offset):
    plan = PlanBuilder()
    plan.add("b", at(offset, 100), reads=[plan.add("a", at(offset, 100))])
    assert ran(plan.model(form=form)) == STRUCTURE


def test_a_dump_declares_no_size():
    assert ran(clash().model(form="dump")) == set(CHECKS) - {"arena-bounds"}


def test_estimated_sizes_give_warnings_and_excuse_inputs():
    assert only(clash().model(1024, "atc_json"), "overlap").severity == "warning"
    plan = PlanBuilder()
    reads = [plan.add("a", at(0, 128, stored_size=512)), plan.add("image", at(1024, 1000), type="Data")]
    plan.add("b", reads=reads, attrs={"continuous_input": True})
    assert findings(plan.model(2048, "atc_json")) == []


@pytest.mark.parametrize(
    ("code", "node", "severity"),
    [
        ("concat-output-count", "concat", "error"),
        ("split-input-count", "split", "error"),
        ("offset-valid", "last", "error"),
        ("ref-offset", "view", "error"),
        ("continuous-output", "pair", "error"),
        ("split-offset", "split", "error"),
        ("continuous-input", "reduce", "warning"),
        ("concat-offset", "concat", "warning"),
    ],
)
def test_a_lone_operator(code, node, severity):
    assert only(lone(plan_with(code), node), code).severity == severity
    clean = lone(plan_with(), node)
    assert (findings(clean), result(clean, code).outcome, result(clean, "overlap").outcome) == ([], "passed", "not_run")


def test_unreadable_attributes_and_a_missing_graph():
    assert ran(replace(lone(plan_with(), "concat"), attrs_are_readable=False)) == {"offset-valid"}
    assert ran(Model("package", "om2", Graph("package"), has_graph=False)) == set()


def test_layout_checks_stop_at_an_ffts_subgraph():
    model = plan_with("concat-offset")
    model.root.nodes[4].type, model.root.nodes[4].attrs = "PartitionedCall", {"_ffts_plus_sub_graph": {}}
    assert [result(model, code).outcome for code in ("continuous-output", "concat-offset")] == ["passed", "not_run"]


def test_a_cycle_stops_overlap_and_names_a_node_on_it():
    plan = clash()
    plan.add("downstream", at(0, 100))
    plan.graph.nodes[0].control_inputs = [1]
    stopped = result(plan, "overlap")
    assert (stopped.outcome, stopped.obstructed, stopped.reason[:18]) == ("not_run", True, "a waits for itself")


@pytest.mark.parametrize(("attrs", "code"), [(CONCAT, "concat-size"), (SPLIT, "split-size")])
def test_circular_nesting_ends(attrs, code):
    plan = PlanBuilder()
    x = plan.add("x", at(0, 1))
    outputs = [at(0, 1)] if attrs is CONCAT else [at(0, 1), at(4, 1)]
    inner = plan.add("inner", *outputs, reads=[x, x], attrs=attrs)
    if attrs is CONCAT:
        plan.node(inner).producers[1] = inner
        plan.add("outer", at(0, 1), reads=[plan.add("y", at(0, 0)), inner], attrs=attrs)
    else:
        outer = plan.add("outer", *outputs, reads=[x], attrs=attrs)
        plan.node(inner).producers = [outer._replace(port=1), inner._replace(port=1)]
    assert any(finding.code == code and "circular" in finding.message for finding in findings(plan))


def test_an_attribute_of_the_wrong_type_is_named():
    model = plan_with()
    model.root.nodes[6].attrs = {"_output_offset_for_buffer_fusion": "100", "_batch_label": 3}
    assert "must be a list of integers" in only(model, "concat-offset").message
    assert result(model, "overlap").reason == "attribute _batch_label of a must be text"


def test_a_short_offset_list_is_a_finding():
    plan = clash()
    plan.graph.nodes[1].output_offsets = []
    assert only(plan, "offset-valid").message == "output 0 has no offset"


def test_numbers_that_json_would_round_stay_in_the_message():
    plan = PlanBuilder()
    plan.add("a", at(2**63 - 1, 100))
    finding = only(plan, "offset-valid")
    assert (finding.actual, finding.ports[0].offset, finding.tables[0].rows[0].offset) == (None, None, None)
    assert str(2**63 - 1 + 448) in finding.message


def test_an_edge_to_nowhere_is_bad_input():
    plan = clash()
    plan.graph.nodes[1].producers = [Port(0, 7)]
    with pytest.raises(BadInput, match="does not exist"):
        verify(plan.model())


KEYS = """continuous_input continuous_output _no_padding_continuous_input _no_padding_continuous_output reference
_output_reuse_input _reuse_input_on_dim_index _output_offset_for_buffer_fusion _output_offset_list_for_continuous
_input_offset_list_for_continuous _custom_input_output_offset _parent_node_index _batch_label _output_memory_type
atomic_input_index atomic_output_index sub_node_workspace_info dtypes values_float tbe_op_atomic_dtypes event_id
_workspace_type workspace_reuse_flag ref_var_src_var_name _inner_offset _next_iteration_node _is_unknown_shape
_tensor_no_tiling_mem_type automic_add_addr_start"""
VALUES = [
    True,
    True,
    0,
    -1,
    2**63 - 1,
    1.5,
    "a",
    [],
    [0],
    [-1],
    [5, 2**63 - 1],
    ["a"],
    [[1]],
    {"a": [0, 8]},
    {"a": [9]},
]
TYPES = ["Data", "RefData", "NetOutput", "MemSet", "While", "If", "Merge", "Reshape", "Send", "Recv", "Const"]
LISTS = ["input_offsets", "output_offsets", "workspace_offsets", "workspace_sizes"]


def garble(model, choices):
    nodes = choices.choice(model.graphs()).nodes
    node, attr = choices.choice(nodes), {choices.choice(KEYS.split()): choices.choice(VALUES)}
    number = choices.choice([-1, 0, 3, 512, 2**52, 2**63 - 1])
    match choices.randrange(8):
        case 0 | 1 | 2:
            node.attrs = {**node.attrs, **attr}
        case 3:
            node.type, node.stream_id = choices.choice(TYPES), choices.choice([-1, 0, 2**63 - 1])
        case 4:
            setattr(node, choices.choice(LISTS), [number] * choices.randrange(4))
        case 5 if tensors := choices.choice([node.inputs, node.outputs]):
            change = [{"attrs": attr}, {"stored_size": number}, {"shape": (number,)}, {"reuse_input_index": number}]
            tensors[-1] = replace(tensors[-1], **choices.choice(change))
        case 6 if node.producers:
            node.producers[-1] = choices.choice([None, Port(choices.randrange(len(nodes)), 0)])
        case 7:
            node.subgraphs = [plan_with().root]


def test_garbled_graphs_never_crash():
    choices, checked = random.Random(0), 0
    originals = [plan_with(), sound_plan(30, streams=2)]
    for _ in range(600):
        model = copy.deepcopy(choices.choice(originals))
        model.form = choices.choice(["om", "om", "om", "dump", "op"])
        for _ in range(choices.randrange(1, 12)):
            garble(model, choices)
        with suppress(BadInput):
            checks = plan_tables(verify(model), 0)[0]["checks"]
            assert len(checks) == len(CHECKS) * len(model.graphs())
            checked += 1
    assert checked > 500
