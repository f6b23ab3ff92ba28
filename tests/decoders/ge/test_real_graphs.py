import csv

import pytest

from npuscope.errors import BadInput
from npuscope.schema.tensor_sizes import raw_size, usual_stored_size
from tests.corpus import CORPUS, needs_corpus
from tests.decoders.ge.samples import read

pytestmark = needs_corpus
GRAPHS = CORPUS / "graphs"


def test_node_counts_and_declared_sizes():
    rows = list(csv.DictReader((CORPUS / "expected/graphs.csv").read_text().splitlines()))
    assert rows
    for row in rows:
        (model,) = read(GRAPHS / row["file"])
        assert (len(model.root.nodes), model.memory_size) == (int(row["nodes"]), int(row["memory_size"]))


@pytest.mark.parametrize(("name", "cause"), [("damaged.om", "length does not match"), ("flow-model.om", "flow model")])
def test_refusals(name, cause):
    with pytest.raises(BadInput, match=cause):
        read(GRAPHS / name)


def test_compressed_names_are_expanded():
    nodes = read(GRAPHS / "nanotrack-head.om")[0].root.nodes
    assert sum(bool(node.attrs.get("_no_padding_continuous_input")) for node in nodes) == 2
    assert not any(name.startswith("\0") for node in nodes for name in node.attrs)


def test_several_models_in_one_file():
    models = read(GRAPHS / "multi-model.om")
    assert [(len(model.graphs()), model.memory_size) for model in models] == [(3, None), (1, 10240), (1, 10240)]


def test_a_model_and_its_json_export_agree():
    def outline(name):
        return [
            (node.name, node.producers, node.control_inputs, node.output_offsets, list(map(raw_size, node.outputs)))
            for node in read(GRAPHS / name)[0].root.nodes
        ]

    assert outline("small-cnn.om") == outline("small-cnn.json")


@pytest.mark.parametrize("name", ["nanotrack-head.om", "ss928-two-streams.om", "ge_proto_static_Build.txt"])
def test_stored_sizes_follow_from_the_decoded_shapes_and_types(name):
    nodes = read(GRAPHS / name)[0].root.nodes
    tensors = [tensor for node in nodes if node.type != "Const" for tensor in node.outputs]
    usual = [tensor for tensor in tensors if tensor.stored_size == usual_stored_size(raw_size(tensor))]
    assert len(usual) >= 0.95 * len(tensors) > 0
