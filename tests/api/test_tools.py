import pytest

from npuscope.api.body_limit import LARGEST_BODY
from npuscope.decoders.ge.wire import encode
from npuscope.schema.graph import Graph, Node, Tensor
from tests.client import API
from tests.synthetic.graph_writer import op_def


def decode(client, content):
    return client.post(f"{API}/ops/decode", content=content)


def describe(client, **tensor):
    return client.post(f"{API}/tensors/describe", json=tensor)


@pytest.mark.parametrize(("second", "outcome"), [(512, "passed"), (448, "failed")])
def test_an_op_is_described_and_checked(client, second, outcome):
    outputs = [Tensor("DT_FLOAT", "ND", (100,), 448)] * 2
    node = Node(
        "gather", "HcomAllGather", outputs=outputs, output_offsets=[0, second], attrs={"continuous_output": True}
    )
    reply = decode(client, op_def(node, Graph("g"))).json()
    outcomes = {check["code"]: check["outcome"] for check in reply["checks"]}
    assert [(port["offset"], port["stride"]) for port in reply["outputs"]] == [(0, 512), (second, 512)]
    assert (outcomes["continuous-output"], outcomes["overlap"]) == (outcome, "not_run")
    assert [(found["expected"], found["actual"]) for found in reply["findings"]] == [(512, 448)] * (outcome == "failed")


@pytest.mark.parametrize(
    ("content", "status"),
    [
        (b"", 422),
        (b"rubbish", 422),
        (bytes(LARGEST_BODY + 1), 413),
        (encode("OpDef", {"type": "Add", "input_desc": [{}] * 10_001}), 413),
    ],
    ids=["empty", "rubbish", "too long", "too many ports"],
)
def test_what_is_not_an_op_is_refused(client, content, status):
    assert decode(client, content).status_code == status


@pytest.mark.parametrize(
    ("tensor", "sizes"),
    [
        ({"shape": [100], "data_type": "DT_FLOAT"}, (100, 400, 400, 448, 512)),
        ({"shape": [], "data_type": 1, "format": 0x5000003}, (1, 2, 2, 64, 512)),
        ({"shape": [5], "data_type": "int4"}, (5, 3, 3, 64, 512)),
        ({"shape": [0, 4], "data_type": "DT_FLOAT"}, (0, 0, 0, 32, 512)),
        ({"shape": [-1, 4], "data_type": "DT_FLOAT"}, (None,) * 5),
        ({"shape": [4], "data_type": "DT_UNDEFINED"}, (4, None, None, None, None)),
        ({"shape": [4], "data_type": "DT_INT8", "format": "FRACTAL_Z_G"}, (4, 4, None, None, None)),
        ({"shape": [2], "data_type": "DT_STRING", "size": 45}, (2, 45, 32, 64, 512)),
        ({"shape": [2], "data_type": "DT_STRING"}, (2, None, 32, 64, 512)),
    ],
)
def test_tensor_sizes(client, tensor, sizes):
    reply = describe(client, **tensor).json()
    assert tuple(reply[name] for name in ("element_count", "size", "raw_size", "stored_size", "aligned_size")) == sizes


@pytest.mark.parametrize(
    ("tensor", "cause"),
    [
        ({"shape": [2**40, 2**40], "data_type": "DT_FLOAT"}, "overflows"),
        ({"shape": [2**53], "data_type": "DT_FLOAT"}, "overflows"),
        ({"shape": [1], "data_type": "real"}, "DT_FLOAT16"),
        ({"shape": [1], "data_type": 5}, "Unknown `data_type`"),
        ({"shape": [1], "data_type": 0, "format": "NX"}, "NCHW"),
        ({"shape": [1], "data_type": 0, "size": 4}, "Only a DT_STRING"),
        ({"shape": [2], "data_type": "DT_STRING", "size": 31}, "headers alone take 32"),
        ({"shape": [1.5], "data_type": 0}, "shape.0"),
        ({"shape": [1], "data_type": 0, "layout": "ND"}, "layout"),
    ],
)
def test_tensors_that_make_no_sense(client, tensor, cause):
    reply = describe(client, **tensor)
    assert reply.status_code == 422
    assert cause in reply.json()["detail"]
