import pytest

from tests.checks.support import arena, assert_passes, findings, members, only
from tests.synthetic.plan_builder import PlanBuilder, at
from tests.synthetic.plans import CONCAT

PARENT = {"_parent_node_index": 0}


@pytest.mark.parametrize(
    ("node", "tensor"),
    [
        ({"type": "Const"}, {}),
        ({"type": "Variable"}, {}),
        ({}, {"attrs": {"ref_var_src_var_name": "weight"}}),
        ({}, {"attrs": {"_tensor_memory_type": 0x8000}}),
        ({"attrs": {"_output_memory_type": [0x81]}}, {}),
        ({"attrs": {"_output_memory_type": [0x11]}}, {}),
        ({}, {"attrs": {"_memory_size_calc_type": 1}}),
        ({}, {"attrs": {"_tensor_memory_scope": 2}}),
        ({}, {"stored_size": 0}),
    ],
)
def test_other_address_spaces_reuse_the_same_numbers(node, tensor):
    plan = PlanBuilder()
    plan.add("b", at(0, 100), reads=[plan.add("a", at(0, 100, **tensor), **node)])
    assert (findings(plan), members(plan)) == ([], [["b:0"]])


def test_one_variable_takes_its_whole_block_out_of_the_arena():
    plan = PlanBuilder()
    view = plan.add("view", at(1 << 35, 100), type="Reshape", reads=[plan.add("v", at(1 << 35, 100), type="Variable")])
    plan.add("b", at(0, 100), reads=[view])
    assert_passes(plan.model(512), "arena-bounds")


def test_a_buffer_pool_is_shown_but_not_compared():
    plan, pooled = PlanBuilder(), {"_buffer_pool_id": 0, "_buffer_pool_size": 512}
    plan.add("b", at(0, 100), reads=[plan.add("a", at(0, 100), attrs=pooled)], attrs=pooled)
    assert (findings(plan), members(plan)) == ([], [["a:0"], ["b:0"]])


def test_a_model_input_is_in_place_from_the_start():
    plan = PlanBuilder()
    plan.add("early", at(0, 100))
    plan.add("b", at(512, 100), reads=[plan.add("x", at(0, 100), type="Data")])
    assert [port.node for port in only(plan, "overlap").ports] == ["x", "early"]


def test_a_model_output_lasts_to_the_end():
    plan = PlanBuilder()
    plan.add("out", type="NetOutput", reads=[plan.add("y", at(0, 100))], stream=-1)
    plan.add("late", at(0, 100))
    assert "model output" in only(plan, "overlap").message


@pytest.mark.parametrize(("own", "expected"), [(0, [["y:0", "out:0"]]), (512, [["y:0"], ["out:0"]])])
def test_an_old_net_output_owns_its_buffer(own, expected):
    plan = PlanBuilder()
    plan.add("out", at(own, 100), type="NetOutput", reads=[plan.add("y", at(0, 100))])
    assert members(plan) == expected
    assert [block.pinned for block in arena(plan).blocks] == [False, True][-len(expected) :]


def test_padding_does_not_count_for_a_tensor_that_reaches_a_concat_through_an_alias():
    plan = PlanBuilder()
    view = plan.add("view", at(100, 25), type="Reshape", reads=[plan.add("b", at(100, 5, 5))])
    plan.add("concat", at(0, 50, stored_size=200), reads=[plan.add("a", at(0, 25)), view], attrs=CONCAT)
    assert [(block.start, block.end) for block in arena(plan).blocks] == [(0, 200)]


def test_merge_inputs_and_the_back_edge_are_one_block():
    plan = PlanBuilder()
    reads = [plan.add("a", at(0, 25)), plan.add("b", at(0, 25))]
    merge = plan.add("merge", at(0, 25), type="StreamMerge", reads=reads, attrs={"_next_iteration_node": "next"})
    plan.add("next", at(0, 25), reads=[merge])
    assert members(plan) == [["a:0", "b:0", "merge:0", "next:0"]]


def test_an_output_joins_the_ref_data_it_names():
    plan = PlanBuilder()
    cache = plan.add("cache", at(0, 25), type="RefData")
    plan.add("update", at(0, 25, attrs={"ref_var_src_var_name": "cache"}), reads=[cache])
    assert members(plan) == [["cache:0", "update:0"]]


@pytest.mark.parametrize(("kind", "codes"), [("If", []), ("PartitionedCall", ["overlap", "overlap"])])
def test_only_one_branch_of_an_if_runs(kind, codes):
    plan, branches = PlanBuilder(), [PlanBuilder("then"), PlanBuilder("else")]
    for stream, branch in enumerate(branches, 1):
        scratch = branch.add(f"scratch_{stream}", at(0, 100), stream=stream)
        branch.results(branch.add(f"result_{stream}", at(512, 100), reads=[scratch], stream=stream))
    plan.add("parent", at(512, 100), type=kind, subgraphs=branches)
    assert [finding.code for finding in findings(plan)] == codes


@pytest.mark.parametrize(("early", "late", "codes"), [(512, 0, []), (0, 512, ["overlap"])])
def test_a_branch_may_use_the_bytes_of_the_result_until_it_writes_the_result(early, late, codes):
    plan, first, second = PlanBuilder(), PlanBuilder("then"), PlanBuilder("else")
    first.results(first.add("first_result", at(512, 100)))
    scratch = second.add("late", at(late, 100), reads=[second.add("early", at(early, 100))])
    second.results(second.add("second_result", at(512, 100), reads=[scratch]))
    plan.add("parent", at(512, 100), type="If", subgraphs=[first, second])
    assert [finding.code for finding in findings(plan)] == codes


@pytest.mark.parametrize(("kind", "codes"), [("While", ["overlap"]), ("PartitionedCall", [])])
def test_a_tensor_read_in_a_loop_lasts_until_the_loop_ends(kind, codes):
    plan, body = PlanBuilder(), PlanBuilder("body")
    first = body.add("first", at(512, 100), reads=[body.add("data", at(0, 100), type="Data", attrs=PARENT)])
    body.add("second", at(0, 100), reads=[first])
    plan.add("parent", type=kind, reads=[plan.add("a", at(0, 100))], subgraphs=[body], stream=-1)
    assert [finding.code for finding in findings(plan)] == codes
    assert arena(plan).blocks[0].last_use == (4 if codes else 3)


def test_stream_switches_lower_only_findings_across_streams():
    plan = PlanBuilder()
    plan.add("switch", type="StreamActive")
    plan.add("b", at(0, 100), reads=[plan.add("a", at(0, 100))])
    plan.add("c", at(512, 100))
    plan.add("d", at(512, 100), stream=1)
    assert [(finding.node, finding.severity) for finding in findings(plan)] == [("b", "error"), ("d", "warning")]
