from dataclasses import replace

import orjson
import pytest

from npuscope.schema.graph import Graph, Model, Node, Tensor
from tests.corpus import CORPUS, needs_corpus
from tests.decoders.ge.samples import sample_model
from tests.synthetic.graph_exports import atc_json, write_om2
from tests.synthetic.graph_writer import write_om

CONCAT = {"_no_padding_continuous_input": True, "_output_reuse_input": True, "_no_task": True}
PLAN = {
    "name": "plan",
    "memory_size": 4096,
    "nodes": [
        {"name": "x", "type": "Data", "outputs": [{"shape": [100], "size": 448, "offset": 0}]},
        {"name": "net/a", "type": "Relu", "inputs": ["x"], "outputs": [{"shape": [50], "offset": 1024}]},
        {
            "name": "net/b",
            "type": "Relu",
            "inputs": [None, {"from": "x", "name": "features"}],
            "after": ["net/a"],
            "outputs": [{"shape": [50], "offset": 1224}],
            "workspaces": [{"offset": 2048, "size": 64}],
        },
        {
            "name": "join",
            "type": "ConcatD",
            "inputs": ["net/a", "net/b"],
            "outputs": [{"shape": [100], "offset": 1024}],
            "attributes": CONCAT,
        },
        {"name": "end", "type": "NetOutput", "inputs": ["join"]},
    ],
}


@pytest.fixture(scope="module")
def plan(client):
    return client.ready(client.send_bytes(orjson.dumps(PLAN), "plan.json"))


def pick(record, *names):
    return tuple(record[name] for name in names)


def test_a_graph_with_its_arena_inputs_and_outputs(plan):
    (graph,) = plan.items("/graphs")
    assert graph == plan.get("/graphs/0")
    assert pick(graph, "name", "file", "node_count", "memory_size", "dynamic") == ("plan", "plan.json", 5, 4096, False)
    assert plan.get(f"/memory/{graph['pool']}")["graph"] == 0
    assert [pick(port, "name", "node", "offset", "raw_size") for port in graph["inputs"] + graph["outputs"]] == [
        ("x", 0, 0, 400),
        ("join:0", 3, 1024, 400),
    ]


def test_nodes_are_filtered_sorted_and_paged(plan):
    def names(**params):
        return [node["name"] for node in plan.items("/graphs/0/nodes", **params)]

    assert names(limit=2) == ["x", "net/a", "net/b", "join", "end"]
    assert names(name="NET/", sort="-name") == ["net/b", "net/a"]
    assert names(type="Data") == ["x"]


def test_strides_and_sizes(plan):
    join = plan.get("/graphs/0/nodes/3")
    assert join["special_kinds"] == ["concat"]
    assert [pick(port, "offset", "stride") for port in join["inputs"]] == [(1024, 200), (1224, 200)]
    (x,) = plan.get("/graphs/0/nodes/0")["outputs"]
    assert pick(x, "element_count", "raw_size", "stored_size", "aligned_size", "stride") == (100, 400, 448, 512, None)


def test_one_node_has_its_edges_and_workspaces(plan):
    node = plan.get("/graphs/0/nodes/2")
    assert [pick(port, "name", "offset") for port in node["inputs"]] == [(None, None), ("features", 0)]
    assert [pick(edge, "port", "node_name", "node_port") for edge in node["producers"] + node["consumers"]] == [
        (1, "x", 0),
        (None, "net/a", None),
        (0, "join", 1),
    ]
    assert pick(node, "workspaces", "tasks", "task_count") == ([{"space": "arena", "offset": 2048, "size": 64}], [], 0)
    assert plan.get("/graphs/0/nodes/1")["consumers"][-1] == {
        "port": None,
        "node": 2,
        "node_name": "net/b",
        "node_port": None,
    }


@pytest.mark.parametrize("path", ["/graphs/1", "/graphs/-1/nodes", "/graphs/0/nodes/5", f"/graphs/0/nodes/{2**70}"])
def test_what_does_not_exist(plan, path):
    assert plan.client.get(plan.url + path).status_code == 404


def test_subgraphs_across_models_and_files(client, tmp_path):
    write_om(tmp_path / "a.om", [sample_model("first"), sample_model("second")])
    (tmp_path / "b.json").write_bytes(atc_json(sample_model("third")))
    profile = client.upload(tmp_path)
    graphs = profile.items("/graphs")
    assert [pick(graph, "model", "parent_graph", "parent_node", "sizes_are_estimates") for graph in graphs] == [
        ("first", None, None, False),
        ("first", 0, 3, False),
        ("second", None, None, False),
        ("second", 2, 3, False),
        ("third", None, None, True),
        ("third", 4, 3, True),
    ]
    assert [graph["pool"] for graph in graphs] == [0, 0, 1, 1, 2, 2]
    assert profile.get("/graphs/4/nodes/3")["subgraphs"] == [5]
    assert [pick(node, "id", "graph", "name") for node in profile.items("/graphs/5/nodes")] == [(0, 5, "in")]


def test_an_om2_package_without_its_graph(client, tmp_path):
    ports = [Tensor("DT_FLOAT", "NCHW", shape, 64, "x") for shape in [(2, 8), (), (-1, 8)]]
    write_om2(tmp_path / "m.om2", replace(sample_model(), has_graph=False, declared_inputs=ports))
    profile = client.upload(tmp_path / "m.om2")
    graph = profile.get("/graphs/0")
    assert [pick(port, "element_count", "size", "origin_shape", "origin_format") for port in graph["inputs"]] == [
        (16, 64, [2, 8], "NCHW"),
        (0, 64, [], "NCHW"),
        (0, 64, [-1, 8], "NCHW"),
    ]
    assert (graph["node_count"], graph["pool"], profile.items("/graphs/0/nodes")) == (None, None, [])


def test_huge_numbers_and_private_text_are_not_served(client, tmp_path):
    huge = Tensor("DT_FLOAT", "ND", (2**60,), 2**62, attrs={"where": "/home/ada/x"})
    attrs = {"seed": 2**63 - 1, "ratio": float("nan"), "bin_file_path": "ada/k.o"}
    node = Node("n", "Data", 2**60, -(2**60), outputs=[huge], output_offsets=[2**60], attrs=attrs)
    model_attrs = {"memory_size": 2**61, "atc_cmdline": "atc --model=ada.onnx", "soc_version": "Ascend310B1"}
    write_om(tmp_path / "m.om", [Model("m", "om", Graph("g", [node]), model_attrs)])
    profile = client.upload(tmp_path / "m.om")
    graph, served = profile.get("/graphs/0"), profile.get("/graphs/0/nodes/0")
    assert served["attributes"] == {"seed": str(2**63 - 1), "ratio": "nan", "bin_file_path": "<hidden>"}
    assert pick(served["outputs"][0], "shape", "offset", "stored_size") == ([None], None, None)
    assert (graph["memory_size"], graph["attributes"]["soc_version"]) == (None, "Ascend310B1")
    assert "ada" not in str([graph, served])


@needs_corpus
def test_every_real_graph_is_served_without_paths(client):
    profile = client.upload(CORPUS / "graphs")
    unused = {file["path"].rpartition("/")[2] for file in profile.get("/report")["files"] if not file["used"]}
    assert unused == {"damaged.om", "flow-model.om"}
    graphs = profile.items("/graphs")
    assert {graph["file"] for graph in graphs if graph["dynamic"]} >= {"ge_proto_dynamic_Build.txt"}
    for graph in graphs:
        nodes = profile.items(f"/graphs/{graph['id']}/nodes")
        assert len(nodes) == graph["node_count"]
        details = [profile.get(f"/graphs/{graph['id']}/nodes/{node['id']}") for node in nodes[:8]]
        assert not any(path in str([graph, details]) for path in ("/home/", "/usr/", "/data00/"))
