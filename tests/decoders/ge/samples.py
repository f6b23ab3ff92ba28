"""A small synthetic model that uses every part of the graph model."""

from dataclasses import asdict

from npuscope.decoders.ge.read import read_models
from npuscope.limits import Limits
from npuscope.schema.graph import Graph, Model, Node, Port, Tensor
from npuscope.storage.upload_files import list_files

PLAIN = Tensor("DT_FLOAT", "ND", (100,), 448)
UNUSED = Tensor("DT_UNDEFINED", "FORMAT_RESERVED", (), 0)
RICH = Tensor(
    "DT_FLOAT16",
    "FRACTAL_Z",
    (-1, 16),
    4096,
    name="y",
    sub_format=96,
    shape_range=((1, 8), (16, 16)),
    origin_shape=(),
    origin_format="NCHW",
    origin_data_type="DT_FLOAT",
    reuse_input_index=0,
    data_offset=64,
    attrs={
        "shape_range": [[1, 8], [16, 16]],
        "origin_shape": [],
        "origin_format": "NCHW",
        "origin_data_type": "DT_FLOAT",
    },
)
ATTRS = {
    "zero": 0,
    "negative": -(2**63),
    "no": False,
    "half": 0.5,
    "text": 'naïve "名" \\ {\n}',
    "texts": ["a", "", "a"],
    "nothing": [],
    "rows": [[1, 2], []],
    "named": {"inner": [3, 4]},
    **{f"filler_{index}": index for index in range(130)},
}


def sample_model(name="sample"):
    body = Graph("body", [Node("in", "Data", outputs=[PLAIN], output_offsets=[0], attrs={"_parent_node_index": 0})])
    nodes = [
        Node("scope:x", "Data", producers=[None], inputs=[PLAIN], outputs=[PLAIN], output_offsets=[0]),
        Node("clean", "MemSet", id=1, stream_id=-1),
        Node(
            "conv",
            "Conv2D",
            id=2,
            stream_id=3,
            producers=[Port(0, 0), None, Port(0, 0)],
            control_inputs=[1],
            inputs=[PLAIN, UNUSED, PLAIN],
            outputs=[PLAIN, RICH],
            input_offsets=[0, 0],
            output_offsets=[512, 2**35],
            workspace_offsets=[1024],
            workspace_sizes=[64],
            input_names={"x": 0, "bias": 1},
            output_names={"y": 1},
            attrs=ATTRS,
        ),
        Node("call", "PartitionedCall", id=3, producers=[Port(2, 1)], inputs=[PLAIN], subgraphs=[body]),
    ]
    return Model(name, "om", Graph("root", nodes, {"_graph_unknown_flag": False}), {"memory_size": 2048})


def same_graph(first, second):
    return asdict(first.root) == asdict(second.root)


def read(path, content=None, **limits):
    if content is not None:
        path.write_bytes(content)
    return read_models(list_files(path)[0], Limits(**limits))
