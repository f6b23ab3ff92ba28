"""Faults among tensors that share memory by design, and what a file cannot prove about them."""

import pytest

from npuscope.memory_plan.kinds import DIM, FUSION, INPUT_POSITIONS, OUTPUT_POSITIONS
from npuscope.memory_plan.results import ByteRange
from tests.checks.support import assert_passes, findings, only, result
from tests.synthetic.plan_builder import PlanBuilder, at
from tests.synthetic.plans import CONCAT, SPLIT

PARENT = {"_parent_node_index": 0}
IN_PLACE = at(0, 100, reuse_input_index=0)
ATOMIC = {"atomic_output_index": [0]}


def assert_overlap(plan, nodes, start, end):
    finding = only(plan, "overlap")
    assert ([port.node for port in finding.ports], finding.shared) == (nodes, ByteRange(start, end))
    assert (finding.severity, finding.off_by_bytes) == ("error", end - start)


def assert_unproved(plan, cause, code="overlap", graph=0):
    outcome = result(plan, code, graph)
    assert (findings(plan), outcome.outcome) == ([], "not_run")
    assert outcome.reason.startswith("not proved: ")
    assert cause in outcome.reason


def listed_concat(whole, *parts, attrs=CONCAT):
    """Each part is a position and a shape. The buffer starts at 1024."""
    plan = PlanBuilder()
    reads = [
        plan.add(f"part_{index}", at(1024 + position, *shape), attrs={OUTPUT_POSITIONS: [position]})
        for index, (position, shape) in enumerate(parts)
    ]
    plan.add("concat", at(1024, *whole), reads=reads, attrs=attrs)
    return plan


def test_listed_parts_may_touch_but_not_overlap():
    assert_passes(listed_concat([64], (0, [32]), (128, [32])), "overlap")
    assert_overlap(listed_concat([64], (0, [32]), (124, [32])), ["part_0", "part_1"], 1148, 1152)


def test_a_stated_stride_may_not_be_shorter_than_its_part():
    plan = PlanBuilder()
    reads = [plan.add("a", at(0, 32), attrs={FUSION: [64]}), plan.add("b", at(64, 32))]
    plan.add("concat", at(0, 64), reads=reads, attrs=CONCAT)
    assert_overlap(plan, ["a", "b"], 64, 128)


def test_any_part_may_run_past_the_buffer():
    finding = only(listed_concat([64], (0, [8]), (256, [32]), (32, [8])), "concat-size")
    assert (finding.ports[0].node, finding.expected, finding.off_by_bytes) == ("part_1", 1024 + 288, 96)


def test_one_tensor_cannot_be_two_parts():
    plan = listed_concat([64], (0, [32]), (128, [32]))
    concat = plan.graph.nodes[2]
    concat.producers[1], concat.input_offsets[1] = concat.producers[0], 1024
    assert "several inputs" in findings(plan)[0].message


def test_any_output_of_a_split_may_run_past_its_input():
    plan = PlanBuilder()
    split = plan.add("split", at(0, 8), at(256, 32), at(32, 8), reads=[plan.add("x", at(0, 64))], attrs=SPLIT)
    for port, position in enumerate((0, 256, 32)):
        plan.add(f"reader_{port}", reads=[split._replace(port=port)], attrs={INPUT_POSITIONS: [position]})
    assert only(plan, "split-size").ports[0].port == 1


@pytest.mark.parametrize(("position", "codes"), [(32, []), (28, ["overlap"]), (36, ["concat-size"])])
def test_interleaved_parts_are_compared_by_row(position, codes):
    plan = listed_concat([4, 16], (0, [4, 8]), (position, [4, 8]), attrs=CONCAT | {DIM: 1})
    assert [finding.code for finding in findings(plan)] == codes


def test_interleaving_that_only_the_shapes_suggest_is_not_proved():
    assert_unproved(listed_concat([4, 16], (0, [4, 8]), (32, [4, 8])), "may be interleaved")


def test_two_outputs_cannot_reuse_one_input():
    plan = PlanBuilder()
    plan.add("b", IN_PLACE, IN_PLACE, reads=[plan.add("a", at(0, 100))])
    assert_overlap(plan, ["b", "b"], 0, 400)


def read_after(**writer):
    plan = PlanBuilder()
    a = plan.add("a", at(0, 100))
    plan.add("writer", IN_PLACE, reads=[a], **writer)
    plan.add("late", reads=[plan.add("view", at(0, 10, 10), type="Reshape", reads=[a])])
    return plan


def test_an_in_place_kernel_of_a_compiled_model_must_be_the_last_reader():
    assert_overlap(read_after(type="Relu"), ["a", "writer"], 0, 400)


@pytest.mark.parametrize("view", [{"type": "FlattenV2"}, {"attrs": {"_no_task": True}}])
def test_a_view_overwrites_nothing(view):
    assert_passes(read_after(**view), "overlap")


def test_a_reference_operator_may_mean_its_update_to_be_read():
    assert_unproved(read_after(attrs={"reference": True}), "reference operator")


def test_a_model_output_is_not_overwritten_in_place():
    plan = PlanBuilder()
    a = plan.add("a", at(0, 100))
    plan.add("out", type="NetOutput", reads=[a])
    plan.add("b", IN_PLACE, reads=[a])
    assert_overlap(plan, ["a", "b"], 0, 400)


@pytest.mark.parametrize(("kind", "read_later"), [("PartitionedCall", True), ("While", False)])
def test_a_subgraph_does_not_overwrite_what_is_read_later(kind, read_later):
    plan, body = PlanBuilder(), PlanBuilder("body")
    data = body.add("data", at(0, 100), type="Data", attrs=PARENT)
    body.add("relu", IN_PLACE, reads=[data])
    if not read_later:
        body.results(data)  # The next iteration reads it.
    a = plan.add("a", at(0, 100))
    plan.add("parent", *[at(0, 100)] * (not read_later), type=kind, reads=[a], subgraphs=[body])
    plan.add("late", reads=[a] * read_later)
    assert_overlap(plan, ["a", "relu"], 0, 400)


def test_a_loop_may_write_its_result_over_its_input():
    plan, body = PlanBuilder(), PlanBuilder("body")
    copy = body.add("copy", at(512, 100), reads=[body.add("data", at(0, 100), type="Data", attrs=PARENT)])
    body.results(body.add("next", at(0, 100), reads=[copy]))
    loop = plan.add("loop", at(0, 100), type="While", reads=[plan.add("a", at(0, 100))], subgraphs=[body])
    plan.add("after", reads=[loop])
    assert_passes(plan, "overlap")


def test_a_tensor_that_only_one_branch_passes_on_is_not_proved():
    plan, branches = PlanBuilder(), [PlanBuilder("then"), PlanBuilder("else")]
    first, second = (branch.add("data", at(0, 100), type="Data", attrs=PARENT) for branch in branches)
    branches[0].results(branches[0].add("relu", IN_PLACE, reads=[first]))
    branches[1].results(second)
    plan.add(
        "end", reads=[plan.add("if", at(0, 100), type="If", reads=[plan.add("a", at(0, 100))], subgraphs=branches)]
    )
    assert_unproved(plan, "only some branches", graph=1)


def test_the_inputs_of_a_merge_are_not_proved_exclusive():
    plan = PlanBuilder()
    reads = [plan.add("a", at(0, 25)), plan.add("b", at(0, 25))]
    plan.add("end", reads=[plan.add("merge", at(0, 25), type="StreamMerge", reads=reads)])
    assert_unproved(plan, "only one input of merge")


@pytest.mark.parametrize(
    ("node", "tensor", "cause"),
    [
        ({"attrs": {"_buffer_pool_id": 0, "_buffer_pool_size": 512}}, {}, "buffer pool"),
        ({}, {"stored_size": -1}, "size of b:0 is unknown"),
        ({}, {"reuse_input_index": 0}, "a weight or a variable"),
    ],
)
def test_a_tensor_that_is_left_out_is_named(node, tensor, cause):
    plan = PlanBuilder()
    plan.add("b", at(0, 100, **tensor), reads=[plan.add("weight", at(0, 100), type="Const")], **node)
    plan.add("c", at(512, 100))
    assert_unproved(plan, cause)


@pytest.mark.parametrize("length", [512, 520])
def test_a_cleaner_may_not_reach_a_live_tensor(length):
    plan = PlanBuilder()
    live = plan.add("live", at(512, 100))
    cleaner = plan.add("clean", type="MemSet", workspaces=[(0, length)])
    plan.add("sum", at(0, 100), reads=[live], after=[cleaner], attrs=ATOMIC)
    assert_passes(plan, "overlap") if length == 512 else assert_overlap(plan, ["live", "clean"], 512, 520)


def test_a_cleaner_may_not_wipe_another_part_of_its_own_block():
    plan = PlanBuilder()
    a = plan.add("a", at(0, 32))
    b = plan.add("b", at(128, 32), after=[plan.add("clean", type="MemSet", workspaces=[(0, 512)])], attrs=ATOMIC)
    plan.add("concat", at(0, 64), reads=[a, b], attrs=CONCAT)
    assert_overlap(plan, ["a", "clean"], 0, 128)


def test_a_cleaner_stays_in_the_arena():
    plan = PlanBuilder()
    plan.add("a", at(0, 100), after=[plan.add("clean", type="MemSet", workspaces=[(0, 1024)])], attrs=ATOMIC)
    assert only(plan.model(512), "arena-bounds").off_by_bytes == 512


def test_a_kernel_without_a_stream_still_uses_its_memory():
    plan = PlanBuilder()
    reads = [plan.add(name, at(0, 100), stream=-1) for name in "ab"]
    assert only(plan, "overlap").severity == "warning"
    plan.add("c", reads=reads, stream=-1)
    assert_overlap(plan, ["a", "b"], 0, 448)


def test_offsets_that_differ_across_a_compiled_subgraph_edge_are_not_proved():
    plan, body = PlanBuilder(), PlanBuilder("body")
    body.add("data", at(512, 100), type="Data", attrs=PARENT)
    plan.add("call", type="PartitionedCall", reads=[plan.add("a", at(0, 100))], subgraphs=[body])
    assert_unproved(plan, "data:0 is at 512", "edge-offset")
