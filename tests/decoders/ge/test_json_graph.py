import re
from pathlib import Path

import orjson
import pytest

from npuscope.checks.verify import verify
from npuscope.errors import BadInput, LimitExceeded
from npuscope.schema.graph import Port
from tests.decoders.ge.samples import read

A = {"name": "a", "outputs": [{"shape": [100], "offset": 0}, {"size": 64, "offset": 512, "name": "mask"}]}


@pytest.fixture
def graph(tmp_path):
    return lambda *nodes, **top: read(tmp_path / "plan.json", orjson.dumps({"nodes": nodes, **top}))[0]


def test_nodes_edges_and_defaults(graph):
    b = {
        "name": "b:1",
        "type": "Add",
        "stream": 1,
        "inputs": ["a", None, {"from": "a:1", "offset": 7, "name": "x", "attributes": {"k": 1}}],
        "after": ["a"],
        "outputs": [{"shape": [8], "data_type": "float16", "size": 64, "offset": 0, "reuses_input": 0}],
        "workspaces": [{"offset": 1024, "size": 32}],
        "attributes": {"rows": [[1], [2]]},
        "subgraphs": [{"name": "body", "nodes": [A]}],
    }
    model = graph(A, b, {"name": "c", "inputs": ["b:1"]}, name="plan", memory_size=4096)
    first, second, third = model.root.nodes
    assert (model.name, model.form, model.memory_size) == ("plan", "json", 4096)
    assert [(tensor.data_type, tensor.shape, tensor.stored_size) for tensor in first.outputs + second.outputs] == [
        ("DT_FLOAT", (100,), 400),
        ("DT_UINT8", (64,), 64),
        ("DT_FLOAT16", (8,), 64),
    ]
    assert (second.producers, second.input_offsets) == ([Port(0, 0), None, Port(0, 1)], [0, 7])
    assert (second.id, second.stream_id, second.control_inputs, second.workspace_sizes) == (1, 1, [0], [32])
    assert (first.output_names, second.input_names, second.inputs[2].attrs) == ({"mask": 1}, {"x": 2}, {"k": 1})
    assert (second.outputs[0].reuse_input_index, third.inputs[0].reuse_input_index) == (0, None)
    assert third.producers == [Port(1, 0)]
    assert [found.name for found in model.graphs()] == ["plan", "body"]


def test_a_graph_may_have_no_offsets(graph):
    model = graph({"name": "a", "outputs": [{"shape": [-1]}]}, {"name": "b", "inputs": ["a"]})
    assert [node.output_offsets + node.input_offsets for node in model.root.nodes] == [[], []]


@pytest.mark.parametrize(
    ("members", "cause", "place"),
    [
        ({"ofset": 1}, "unknown field `ofset`", ""),
        ({"name": "a"}, "already named 'a'", ""),
        ({"inputs": ["b"]}, "No earlier node", ".inputs[0]"),
        ({"inputs": ["a:2"]}, "no output 2", ".inputs[0]"),
        ({"after": ["z"]}, "No earlier node", ".after[0]"),
        ({"outputs": [{"size": 1}]}, "`offset`", ".outputs[0]"),
        ({"outputs": [{"offset": 1}]}, "needs a `size`", ".outputs[0]"),
        ({"outputs": [{"offset": 1, "shape": [-1]}]}, "give a `size`", ".outputs[0]"),
        ({"outputs": [{"offset": 1, "shape": [1], "data_type": "real"}]}, "'real'", ".outputs[0]"),
        ({"outputs": [{"offset": 1, "size": 1, "format": "NX"}]}, "'NX'", ".outputs[0]"),
        ({"outputs": [{"offset": 1, "size": 1, "reuses_input": 0}]}, "no such input", ".outputs[0]"),
        ({"outputs": [{"offset": 1.5, "size": 1}]}, "Expected `int", ".outputs[0].offset"),
        ({"outputs": [{"offset": 1, "size": 2**63}]}, "Expected `int` <=", ".outputs[0].size"),
    ],
)
def test_mistakes_are_named_with_their_place(graph, members, cause, place):
    with pytest.raises(BadInput) as error:
        graph(A, {"name": "b", **members})
    assert cause in str(error.value)
    assert f"`$.nodes[1]{place}`" in str(error.value)


@pytest.mark.parametrize("depth", [70, 5000])
def test_deep_nesting_is_refused(tmp_path, depth):
    text = b'{"nodes": [{"name": "n", "subgraphs": [' * depth + b"]}]}" * depth
    with pytest.raises(LimitExceeded, match="nested"):
        read(tmp_path / "deep.json", text)


def test_the_manual_s_examples_give_what_it_says(tmp_path):
    manual = (Path(__file__).parents[3] / "docs/formats/json-graph.md").read_text()
    examples = re.findall(r"```json\n(.*?)```", manual, re.DOTALL)
    examples.append(examples[2].replace('"after": ["b"], ', ""))
    verdicts = [verify(read(tmp_path / "plan.json", example.encode())[0]) for example in examples]
    codes = [[finding.code for finding in verdict.findings] for verdict in verdicts]
    assert codes == [["overlap"], [], [], [], ["overlap"]]
    assert (verdicts[0].findings[0].shared.start, verdicts[0].findings[0].shared.end) == (512, 832)


def placed(name, offset, *inputs, **more):
    return {"name": name, "inputs": inputs, "outputs": [{"offset": offset, "size": 512}], **more}


@pytest.mark.parametrize(
    ("order", "writer", "reader", "faulty"),
    [
        ("wr", {}, {}, True),
        ("rw", {}, {"stream": 1}, True),
        ("rw", {}, {}, False),
        ("rw", {"after": ["r"]}, {"stream": 1}, False),
        ("wr", {"type": "Squeeze"}, {}, False),
        ("wr", {"attributes": {"_batch_label": "one"}}, {"attributes": {"_batch_label": "two"}}, False),
    ],
)
def test_a_kernel_that_works_in_place_must_be_the_last_to_read_its_input(graph, order, writer, reader, faulty):
    in_place = {"outputs": [{"offset": 0, "size": 512, "reuses_input": 0}]}
    nodes = {"w": placed("w", 0, "a", **in_place, **writer), "r": placed("r", 512, "a", **reader)}
    found = verify(graph(placed("a", 0), *(nodes[name] for name in order))).findings
    assert [(finding.code, finding.node) for finding in found] == [("overlap", "w")] * faulty


@pytest.mark.parametrize(
    ("data", "result", "faults"), [(0, 1024, []), (512, 1024, [(0, 512)]), (0, 1536, [(1536, 1024)])]
)
def test_a_tensor_has_one_offset_on_both_sides_of_a_subgraph(graph, data, result, faults):
    port = {"attributes": {"_parent_node_index": 0}}
    end = {"name": "end", "type": "NetOutput", "inputs": [{"from": "y", **port}]}
    body = {"nodes": [placed("x", data, type="Data", **port), placed("y", result, "x"), end]}
    found = verify(graph(placed("a", 0), placed("call", 1024, "a", subgraphs=[body]))).findings
    assert [(finding.expected, finding.actual) for finding in found if finding.code == "edge-offset"] == faults
