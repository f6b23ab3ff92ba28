"""The account of a model, its tensors, and the links between its plan and its graph."""

from itertools import pairwise

import pytest

from npuscope.importer.graphs import graph_part
from npuscope.services.compare_memory import compare_memory
from npuscope.services.findings import FindingFilter, list_findings
from npuscope.services.graphs import NodeFilter, PointQuery, get_node, get_node_at, list_graphs, list_nodes
from npuscope.services.memory import LifetimeFilter, list_lifetimes
from npuscope.services.models import ARENA_PARTS, accounts_of
from npuscope.services.paging import Filter, PageQuery
from tests.checks.simulation import random_plan
from tests.client import profile_of
from tests.corpus import needs_corpus
from tests.models import profile_of_plans, real_profile
from tests.synthetic.plan_builder import PlanBuilder, at
from tests.synthetic.plans import CONCAT, plan_with_namesakes, sound_plan


def items(selection):
    return selection.page(PageQuery(limit=10_000))["items"]


def assert_adds_up(account):
    assert sum(account[part] or 0 for part in ARENA_PARTS) == account["arena_bytes"]
    outer = ("weight_bytes", "variable_bytes", "other_arena_bytes", "arena_bytes")
    assert sum(account[part] for part in outer) == account["total_bytes"]


def test_each_part_of_an_account():
    plan = PlanBuilder()
    image = plan.add("image", at(8192, 1, 3, 4, 4), type="Data")
    blocked = {"format": "NC1HWC0", "origin_format": "NCHW", "origin_shape": (1, 3, 4, 4)}
    padded = plan.add("pad", at(0, 1, 1, 4, 4, 16, **blocked), reads=[image])
    reads = [padded, plan.add("weight", at(0, 100), type="Const"), plan.add("state", at(1 << 35, 10), type="Variable")]
    plan.add("external", at(1 << 36, 200), type="FileConstant")
    result = plan.add("conv", at(8704, 25), reads=reads, workspaces=[(2048, 1000)])
    plan.add("out", type="NetOutput", reads=[result])
    model = plan.model(9216)
    model.attrs |= {"weight_size": 1024, "variable_size": 928, "p2p_memory_size": 512}
    (account,) = accounts_of(profile_of_plans(model)).to_pylist()
    assert {part: account[part] for part in ARENA_PARTS} == {
        "input_bytes": 192,
        "output_bytes": 100,
        "intermediate_bytes": 192,
        "workspace_bytes": 1000,
        "format_padding_bytes": 1024 - 192,
        "alignment_bytes": 320 + 412 + 512 + 24,
        "layout_loss_bytes": 9216 - 3584,
        "unknown_bytes": 0,
    }
    assert (account["weight_bytes"], account["variable_bytes"], account["other_arena_bytes"]) == (1024 + 832, 96, 512)
    assert_adds_up(account)


@pytest.mark.parametrize("seed", range(3))
def test_the_parts_of_any_plan_add_up_to_its_peak(seed):
    (account,) = accounts_of(profile_of_plans(sound_plan(150, streams=3, seed=seed))).to_pylist()
    assert_adds_up(account)
    assert account["arena_bytes"] - account["layout_loss_bytes"] == account["peak_bytes"]


def test_unsound_and_branched_random_plans_add_up_and_compare():
    profiles = [profile_of_plans(random_plan(seed)) for seed in range(20)]
    for base, candidate in pairwise(profiles):
        (account,) = accounts_of(base).to_pylist()
        assert_adds_up(account)
        assert account["arena_bytes"] - account["layout_loss_bytes"] == account["peak_bytes"]
        found = compare_memory(base, candidate, None)
        arena, _, peak = (change["change"] for change in found.changes[:3])
        sums = {one["title"].partition(" of ")[0]: one["change"] for one in found.breakdowns}
        assert (sums.get("Arena", 0), sums.get("Tensors at the peak", 0)) == (arena, peak)


def test_only_the_largest_batch_branch_is_counted():
    plan = PlanBuilder()
    firsts = [plan.add(f"a{n}", at(0, 100 * n), attrs={"_batch_label": f"Batch_{n}"}) for n in (1, 4)]
    for n, first in zip((1, 4), firsts, strict=True):
        plan.add(f"b{n}", reads=[first], attrs={"_batch_label": f"Batch_{n}"})
    (account,) = accounts_of(profile_of_plans(plan.model(2048))).to_pylist()
    assert (account["intermediate_bytes"], account["peak_bytes"], account["layout_loss_bytes"]) == (1600, 2048, 0)


def test_a_dynamic_graph_has_no_total_and_no_offsets():
    plan = PlanBuilder(attrs={"_graph_unknown_flag": True})
    plan.add("b", at(0, 10), reads=[plan.add("a", at(0, 10), type="Data")], workspaces=[(0, 64)])
    profile = profile_of_plans(plan.model())
    (account,) = accounts_of(profile).to_pylist()
    assert (account["total_bytes"], account["arena_bytes"]) == (None, None)
    assert "dynamic" in account["unknown_reason"]
    node, (graph,) = get_node(profile, 0, 1), items(list_graphs(profile, Filter()))
    ports = [*node["inputs"], *node["outputs"], *node["workspaces"], *graph["inputs"]]
    assert [port["offset"] for port in ports] == [None] * 4


def test_a_weight_has_one_offset_among_the_weights():
    plan = PlanBuilder()
    reads = [plan.add("x", at(512, 10), type="Data"), plan.add("w", at(0, 10), type="Const")]
    plan.node(plan.add("conv", at(0, 10), reads=reads)).input_offsets[1] = 70_000
    profile = profile_of_plans(plan.model(1024))
    ports = [*get_node(profile, 0, 2)["inputs"], *get_node(profile, 0, 1)["outputs"]]
    assert [(port["space"], port["offset"]) for port in ports] == [("arena", 512), *[("weights", 70_000)] * 2]


def concat_plan(right_offset=512):
    plan = PlanBuilder()
    parts = [plan.add("left", at(0, 1, 128)), plan.add("right", at(right_offset, 1, 128))]
    joined = plan.add("joined", at(0, 2, 128), type="ConcatD", reads=parts, attrs=CONCAT)
    plan.add("other", at(4096, 10), type="Relu", reads=[joined])
    return plan.model(8192)


def test_a_block_lists_its_members_and_is_found_by_each():
    profile = profile_of_plans(sound_plan(30), concat_plan())
    for name in ("LEFT", "right:0", "join"):
        (block,) = items(list_lifetimes(profile, 1, LifetimeFilter(name=name)))
        members = [(one["name"], one["graph"], one["node"], one["offset"]) for one in block["members"]]
        assert members == [("left:0", 1, 0, 0), ("right:0", 1, 1, 512), ("joined:0", 1, 2, 0)]
    assert items(list_lifetimes(profile, 0, LifetimeFilter(name="right"))) == []
    assert get_node(profile, 1, 3)["blocks"] == [{"pool": 1, "lifetime": 1}, {"pool": 1, "lifetime": 0}]


def test_nodes_are_found_by_type_too():
    assert [node["name"] for node in items(list_nodes(profile_of_plans(concat_plan()), 0, NodeFilter(q="relu")))] == [
        "other"
    ]


def test_a_finding_without_blocks_has_a_box_at_its_tensor():
    profile = profile_of_plans(sound_plan(30), concat_plan(right_offset=2048))
    (finding,) = items(list_findings(profile, FindingFilter(pool=1, code="concat-offset")))
    assert finding["box"] == {"pool": 1, "left": 2, "right": 3, "bottom": 2048, "top": 2048 + 544}
    assert items(list_findings(profile, FindingFilter(pool=0))) == []


def test_a_finding_without_a_placed_tensor_has_a_box_at_its_node():
    plan = PlanBuilder()
    plan.add("b", at(-1, 10), reads=[plan.add("a", at(1024, 10))])
    (finding,) = items(list_findings(profile_of_plans(plan.model(2048)), FindingFilter(code="offset-valid")))
    assert finding["box"] == {"pool": 0, "left": 1, "right": 2, "bottom": 1024, "top": 1536}


def test_every_point_of_an_arena_has_its_node_also_in_and_after_a_subgraph():
    profile = profile_of_plans(plan_with_namesakes())
    nodes = [get_node_at(profile, 0, PointQuery(at=step))["node"] for step in range(7)]
    assert [node and (node["graph"], node["id"], node["name"]) for node in nodes] == [
        *[(0, 0, "a"), (0, 1, "call"), (1, 0, "in"), (1, 1, "b"), (1, 2, "inner_results"), (0, 2, "b")],
        None,
    ]
    blocks = items(list_lifetimes(profile, 0, LifetimeFilter(name="b:0")))
    named_b = [(one["graph"], one["node"]) for block in blocks for one in block["members"] if one["name"] == "b:0"]
    assert named_b == [(1, 1), (0, 2)]


@pytest.mark.parametrize("paths", [["a.om", "b.om"], ["x/m.om", "y/m.om"]])
def test_graphs_of_one_name_and_their_pools_are_told_apart(paths):
    profile = profile_of(*(graph_part(path.rpartition("/")[2], [concat_plan()], path) for path in paths))
    labels = [f"synthetic_plan ({path})" for path in paths]
    assert profile.tables["graphs"]["label"].to_pylist() == [pool.name for pool in profile.pools] == labels


@needs_corpus
@pytest.mark.parametrize("name", ["a3c.om", "autoencoder.om", "nanotrack-head.om", "small-cnn.om", "small-cnn.json"])
def test_real_accounts_add_up_and_agree_with_the_compiler(name):
    profile = real_profile(name)
    (account,), (graph,) = accounts_of(profile).to_pylist(), items(list_graphs(profile, Filter()))
    assert_adds_up(account)
    assert account["total_bytes"] == graph["attributes"]["memory_size"] + graph["attributes"]["weight_size"]
    for node in items(list_nodes(profile, 0, NodeFilter())):
        for port in node["inputs"] + node["outputs"]:
            limit = account["weight_bytes" if port["space"] == "weights" else "arena_bytes"]
            assert port["offset"] is None or port["offset"] < limit
