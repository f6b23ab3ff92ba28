"""Small plans with verdicts worked out from the rules. Tensors are float32, so `at(512, 100)` stores 448 bytes."""

import pytest

from npuscope.checks.verify import verify
from npuscope.importer.plans import plan_tables
from npuscope.importer.pools import swept_totals
from npuscope.memory_plan.kinds import (
    DIM,
    FUSION,
    INPUT_POSITIONS,
    OUTPUT_POSITIONS,
    concat_stride,
    continuous_input_stride,
)
from npuscope.memory_plan.results import ByteRange
from tests.checks.support import arena, assert_passes, findings, members, only, result
from tests.synthetic.plan_builder import PlanBuilder, at
from tests.synthetic.plans import CONCAT, SPLIT

ATOMIC = {"atomic_output_index": [0]}


def gather(outputs, attrs, *result, producer_attrs=({}, {}, {})):
    plan = PlanBuilder()
    reads = [plan.add(name, out, attrs=own) for name, out, own in zip("abc", outputs, producer_attrs, strict=False)]
    plan.add("node", *result, reads=reads, attrs=attrs)
    return plan


def continuous_input(*outputs, **options):
    return gather(outputs, {"continuous_input": True}, **options)


def continuous_output(first):
    plan = PlanBuilder()
    plan.add("node", at(first, 100), at(1536, 300), at(3072, 10), attrs={"continuous_output": True})
    return plan


def listed_concat(a, b):
    return gather([at(2048, 25), at(2176, 25)], CONCAT, at(2048, 64), producer_attrs=(a, b))


def nested_concat(last):
    plan = PlanBuilder()
    a, b, c = plan.add("a", at(0, 25)), plan.add("b", at(100, 25)), plan.add("c", at(200, last))
    inner = plan.add("inner", at(100, 50), reads=[b, c], attrs=CONCAT)
    plan.add("outer", at(0, 75), reads=[a, inner], attrs=CONCAT)
    return plan


def split(**fields):
    plan = PlanBuilder()
    plan.add("split", at(512, 40), at(672, 80), reads=[plan.add("x", at(512, 120, **fields))], attrs=SPLIT)
    return plan


def listed_split(second):
    plan = PlanBuilder()
    x = plan.add("x", at(512, 120))
    pieces = plan.add("split", at(512, 40), at(768, 40), at(832, 40), reads=[x], attrs=SPLIT)
    plan.add("first", reads=[pieces], attrs={INPUT_POSITIONS: [0]})
    plan.add("second", reads=[pieces._replace(port=1)], attrs=second)
    return plan


def two_streams(event=False, first=None, second=None):
    plan = PlanBuilder()
    plan.add("b", at(512, 100), reads=[plan.add("a", at(0, 100), attrs=first)], attrs=first)
    if event:
        plan.event(0, sender=0, receiver=1)
    c = plan.add("c", at(0, 100), stream=1, attrs=second)
    plan.add("d", at(1024, 100), reads=[c], stream=1, attrs=second)
    return plan


def cleaned(length):
    plan = PlanBuilder()
    plan.add("a", at(1536, length), after=[plan.add("clean", type="MemSet", workspaces=[(1024, 1024)])], attrs=ATOMIC)
    return plan


def assert_mismatch(finding, port, actual, expected):
    assert (finding.ports[0].port, finding.actual, finding.expected) == (port, actual, expected)


def assert_overlap(plan, nodes, start, end):
    finding = only(plan, "overlap")
    assert ([port.node for port in finding.ports], finding.shared) == (nodes, ByteRange(start, end))
    return finding


def test_01_continuous_inputs_follow_aligned_sizes():
    plan = continuous_input(at(0, 100), at(512, 200), at(1536, 10))
    assert_passes(plan, "continuous-input")
    assert [continuous_input_stride(node, 0) for node in plan.graph.nodes[:2]] == [512, 1024]


def test_02_continuous_input_one_byte_off():
    assert_mismatch(only(continuous_input(at(0, 100), at(513, 200), at(1536, 10)), "continuous-input"), 1, 513, 512)


def test_03_stored_size_rounds_up():
    # The first tensor's 544 bytes also run into the second.
    layout, overlap = findings(continuous_input(at(0, 128), at(512, 10)))
    assert (layout.code, layout.expected, overlap.code) == ("continuous-input", 1024, "overlap")


def test_04_fusion_states_the_stride():
    plan = continuous_input(at(0, 100), at(448, 100), producer_attrs=({FUSION: [448]}, {}))
    assert_passes(plan, "continuous-input")


def test_05_buffer_pool_nodes_are_exempt():
    plan = gather([at(0, 100), at(4096, 100)], {"continuous_input": True, "_buffer_pool_id": 0, "_buffer_pool_size": 9})
    assert (findings(plan), result(plan, "continuous-input").outcome) == ([], "not_applicable")


def test_06_continuous_outputs():
    assert_passes(continuous_output(1024), "continuous-output")


def test_07_the_first_output_fixes_the_rest():
    assert_mismatch(only(continuous_output(1025), "continuous-output"), 1, 1536, 1537)


def test_08_concat_members_are_one_block():
    plan = gather([at(1024, 50), at(1224, 50)], CONCAT, at(1024, 100))
    assert_passes(plan, "concat-offset")
    assert [(block.start, block.end) for block in arena(plan).blocks] == [(1024, 1472)]


def test_09_concat_input_is_not_padded():
    finding = only(gather([at(1024, 50), at(1536, 50)], CONCAT, at(1024, 100)), "concat-offset")
    assert_mismatch(finding, 1, 1536, 1224)


def test_10_concat_on_an_inner_axis():
    plan = gather([at(0, 4, 8), at(32, 4, 8)], CONCAT | {DIM: 1}, at(0, 4, 16))
    assert_passes(plan, "concat-offset")
    assert concat_stride(plan.graph.nodes[2], plan.graph.nodes[0], 0) == 32


def test_11_concat_in_list_form():
    assert_passes(listed_concat({OUTPUT_POSITIONS: [0]}, {OUTPUT_POSITIONS: [128]}), "concat-offset")


def test_12_the_first_position_fixes_the_base():
    finding = only(listed_concat({OUTPUT_POSITIONS: [64]}, {OUTPUT_POSITIONS: [128]}), "concat-offset")
    assert_mismatch(finding, 1, 2176, 2112)
    assert (finding.form, finding.base) == ("list", 1984)


@pytest.mark.parametrize(
    ("a", "b"), [({OUTPUT_POSITIONS: [0]}, {}), ({OUTPUT_POSITIONS: [0], FUSION: [128]}, {OUTPUT_POSITIONS: [128]})]
)
def test_13_concat_forms_do_not_mix(a, b):
    only(listed_concat(a, b), "concat-attrs")


def test_14_nested_concat():
    assert_passes(nested_concat(25), "concat-size")


def test_15_only_the_outer_concat_is_too_small():
    finding = only(nested_concat(75), "concat-size")
    assert (finding.node, finding.actual, finding.expected) == ("outer", 500, 352)
    assert [table.node for table in finding.tables] == ["outer", "inner"]


def test_16_port_counts():
    assert only(gather([at(0, 25), at(100, 25)], CONCAT, at(0, 50), at(512, 50)), "concat-output-count").actual == 2
    assert only(gather([at(0, 50), at(512, 50)], SPLIT, at(0, 25), at(100, 25)), "split-input-count").actual == 2


def test_17_split():
    assert_passes(split(), "split-size")


def test_18_split_beyond_its_input():
    finding = only(split(stored_size=452), "split-size")
    assert (finding.actual, finding.expected, finding.permitted) == (992, 964, [ByteRange(512, 964)])


def test_19_unread_split_output_may_lie_anywhere():
    assert_passes(listed_split({INPUT_POSITIONS: [256]}), "split-offset")


def test_20_split_in_list_form():
    assert_mismatch(only(listed_split({INPUT_POSITIONS: [160]}), "split-offset"), 1, 768, 672)


def test_21_split_forms_do_not_mix():
    only(listed_split({}), "split-attrs")


def test_22_a_chain_reuses_two_slots():
    plan, reads = PlanBuilder(), []
    for name, offset in zip("abcd", (0, 512, 0, 512), strict=True):
        reads = [plan.add(name, at(offset, 100), reads=reads)]
    assert_passes(plan, "overlap")
    assert [(block.first_use, block.last_use) for block in arena(plan).blocks] == [(0, 1), (1, 2), (2, 3), (3, 3)]
    (pool,) = plan_tables(verify(plan.model()), 0)[1]
    assert max(swept_totals(pool.lifetimes, "node")["allocated_bytes"].to_pylist()) == 1024


def test_23_an_output_on_its_own_input():
    assert_overlap(gather([at(0, 100)], {}, at(0, 100)), ["a", "node"], 0, 448)
    assert_passes(gather([at(0, 100)], {}, at(0, 100, reuse_input_index=0)), "overlap")
    assert_passes(gather([at(0, 100)], {"_output_memory_type": [0x10000]}, at(0, 100)), "overlap")


def test_24_a_skip_connection_keeps_a_tensor_live():
    plan = PlanBuilder()
    a = plan.add("a", at(0, 200))
    c = plan.add("c", at(512, 100), reads=[plan.add("b", at(1024, 100), reads=[a])])
    plan.add("d", at(1536, 100), reads=[a, c])
    assert [node.node for node in assert_overlap(plan, ["a", "c"], 512, 832).unordered] == ["d", "c"]


def test_25_steps_do_not_order_streams():
    finding = assert_overlap(two_streams(), ["a", "c"], 0, 448)
    assert [(node.node, node.stream_id) for node in finding.unordered] == [("b", 0), ("c", 1)]


def test_26_an_event_orders_streams():
    assert_passes(two_streams(event=True), "overlap")


def test_27_workspaces_are_blocks():
    plan = PlanBuilder()
    plan.add("b", at(512, 100), reads=[plan.add("a", at(0, 100))], workspaces=[(256, 128)])
    assert assert_overlap(plan, ["a", "b"], 256, 384).ports[1].side == "workspace"


def test_28_cleaned_output():
    assert_passes(cleaned(100), "atomic-clean")


def test_29_output_longer_than_the_cleaned_range():
    finding = only(cleaned(128), "atomic-clean")
    assert (finding.expected, finding.actual, finding.permitted) == (2080, 2048, [ByteRange(1024, 2048)])


def test_30_a_cleaned_range_is_live_from_its_cleaner():
    plan = PlanBuilder()
    cleaner = plan.add("clean", type="MemSet", workspaces=[(1024, 512)])
    u = plan.add("u", at(0, 100), reads=[plan.add("t", at(1024, 100))])
    plan.add("a", at(1024, 100), reads=[u], after=[cleaner], attrs=ATOMIC)
    assert_overlap(plan, ["a", "t"], 1024, 1472)


def test_31_tensors_pass_into_and_out_of_a_subgraph():
    body, plan = PlanBuilder("body"), PlanBuilder()
    data = body.add("data", at(0, 100), type="Data", attrs={"_parent_node_index": 0})
    body.results(body.add("c", at(0, 100), reads=[body.add("b", at(512, 100), reads=[data])]))
    call = plan.add("call", at(0, 100), type="PartitionedCall", reads=[plan.add("a", at(0, 100))], subgraphs=[body])
    plan.add("d", at(512, 100), reads=[call])
    assert_passes(plan, "overlap")
    assert members(plan) == [["a:0", "data:0"], ["call:0", "c:0"], ["b:0"], ["d:0"]]


def test_32_batch_branches_never_meet():
    assert_passes(two_streams(first={"_batch_label": "Batch_0"}, second={"_batch_label": "Batch_1"}), "overlap")


def test_33_block_beyond_the_arena():
    plan = PlanBuilder()
    plan.add("a", at(512, 100))
    finding = only(plan.model(memory_size=900), "arena-bounds")
    assert (finding.actual, finding.expected) == (960, 900)
