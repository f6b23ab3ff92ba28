from npuscope.checks.registry import CHECKS
from npuscope.checks.verify import verify
from npuscope.importer.plans import plan_tables
from tests.synthetic.plan_builder import PlanBuilder, at


def pools(plan, memory_size=0, form="om"):
    return plan_tables(verify(plan.model(memory_size, form)), 0)[1]


def roomy():
    plan = PlanBuilder()
    a = plan.add("a", at(0, 100), reads=[plan.add("x", at(8192, 128), type="Data")])
    b = plan.add("b", at(1024, 100), reads=[a], workspaces=[(2048, 100), (0, 0)])
    y = plan.add("y", at(4096, 100), reads=[plan.add("c", at(3072, 100), reads=[b])])
    plan.add("out", type="NetOutput", reads=[y])
    return plan


def test_lifetimes():
    (pool,) = pools(roomy(), 9216)
    columns = ["name", "offset", "size_bytes", "padding_bytes", "start", "end", "first_use", "last_use", "pinned"]
    assert [tuple(row.values()) for row in pool.lifetimes.select(columns).to_pylist()] == [
        ("x:0", 8192, 1024, 512, 0, 5, 0, 1, True),
        ("a:0", 0, 512, 112, 1, 2, 1, 2, False),
        ("b:0", 1024, 512, 112, 2, 3, 2, 3, False),
        ("b:workspace 0", 2048, 512, 412, 2, 2, 2, 2, False),
        ("c:0", 3072, 512, 112, 3, 4, 3, 4, False),
        ("y:0", 4096, 512, 112, 0, 5, 4, 5, True),
    ]
    assert (pool.info.kind, pool.info.declared_bytes, pool.info.end) == ("arena", 9216, 5)


def test_possible_headroom():
    assert pools(roomy(), 10240)[0].info.possible_headroom_bytes == 10240 - 3072
    assert pools(roomy(), form="dump")[0].info.possible_headroom_bytes == 9216 - 3072
    assert pools(roomy(), 1024)[0].info.possible_headroom_bytes == 0
    assert pools(roomy(), 10240, "atc_json")[0].info.possible_headroom_bytes is None


def test_replanning_keeps_continuous_tensors_together():
    def headroom(attrs):
        plan = PlanBuilder()
        a = plan.add("a", at(0, 100))
        plan.add("scratch", workspaces=[(2048, 512)])
        plan.add("reduce", reads=[a, plan.add("b", at(512, 100))], attrs=attrs)
        return pools(plan, 2560)[0].info.possible_headroom_bytes

    assert (headroom({}), headroom({"continuous_input": True})) == (1536, 1024)


def test_totals_count_one_batch_branch_at_a_time():
    plan = PlanBuilder()
    x = plan.add("x", at(4096, 100), type="Data")
    results = [
        plan.add(f"y{index}", at(0, length), reads=[x], attrs={"_batch_label": f"Batch_{index}"})
        for index, length in enumerate((100, 200))
    ]
    plan.add("scratch", at(2048, 300), attrs={"_batch_label": "Batch_0"})
    plan.add("out", type="NetOutput", reads=results)
    (pool,) = pools(plan)
    assert pool.lifetimes["branch"].to_pylist() == [None, "Batch_0", "Batch_1", "Batch_0"]
    assert pool.totals["at"].to_pylist() == [0, 3, 4, 5]
    assert pool.totals["allocated_bytes"].to_pylist() == [1536, 2560, 1536, 0]


def test_each_address_space_is_a_pool():
    plan = PlanBuilder("g")
    attrs = {"_output_memory_type": [2, 0x11], "_workspace_memory_no_reuse_scope": [1], "workspace_reuse_flag": [False]}
    plan.add("a", at(0, 100), at(0, 100), workspaces=[(0, 64)], attrs=attrs)
    found = pools(plan)
    assert [pool.info.name for pool in found] == ["g", "g (peer-to-peer)", "g (long-lived workspace)"]
    assert [pool.lifetimes["pinned"].to_pylist() for pool in found] == [[False], [False], [True]]


def test_rows_name_the_graph_and_the_node():
    plan, body = PlanBuilder(), PlanBuilder("body")
    body.add("b", at(0, 100), reads=[body.add("a", at(0, 100))])
    plan.add("call", type="PartitionedCall", subgraphs=[body])
    found, (pool,) = plan_tables(verify(plan.model()), 7)
    checks, findings = found["checks"], found["findings"]
    assert checks["graph"].to_pylist() == [7] * len(CHECKS) + [8] * len(CHECKS)
    assert findings.select(["graph", "node", "node_index"]).to_pylist() == [{"graph": 8, "node": "b", "node_index": 1}]
    assert pool.info.graph == 7
