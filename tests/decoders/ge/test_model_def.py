import pytest

from npuscope.decoders.ge.bounds import NodeBudget
from npuscope.decoders.ge.model_def import read_model_def
from npuscope.decoders.ge.wire import encode
from npuscope.errors import BadInput, LimitExceeded
from npuscope.limits import Limits
from npuscope.schema.graph import Port


def model_of(*graphs, attr=None):
    return read_model_def(encode("ModelDef", {"graph": list(graphs), "attr": attr}), "air", NodeBudget(Limits()))


def op(name, **members):
    return {"name": name, "type": "Op", "output_desc": [{}], **members}


def calling(name, *subgraphs):
    return {"name": name, "op": [op("call", subgraph_name=list(subgraphs))]}


def entries(**values):
    return [{"key": key, "value": value} for key, value in values.items()]


def tensor_of(**descriptor):
    return model_of({"op": [op("a", output_desc=[descriptor])]}).root.nodes[0].outputs[0]


def test_attributes_win_over_fields():
    attr = entries(
        format_for_int={"i": 0x5006004},
        origin_format_for_int={"i": 1},
        origin_format={"s": "NCHW"},
        size={"i": 96},
        reuse_input={"b": True},
        reuse_input_index={"i": 2},
        __tensor_desc_data_type__={"i": 13},
    )
    tensor = tensor_of(dtype=1, layout="ND", size=32, attr=attr)
    assert (tensor.format, tensor.sub_format, tensor.origin_format) == ("FRACTAL_Z", 96, "NHWC")
    assert (tensor.data_type, tensor.stored_size, tensor.reuse_input_index) == ("DT_DUAL", 96, 2)


def test_unknown_types_and_formats_stay_unknown():
    tensor = tensor_of(dtype=999, layout="NEW", attr=entries(origin_shape={"s": "x"}, shape_range={"i": 1}))
    assert (tensor.data_type, tensor.format) == ("DT_UNKNOWN", "FORMAT_RESERVED")
    assert tensor.origin_shape is tensor.shape_range is None


def test_unset_attributes_are_absent_and_payloads_are_summarised():
    weights = {"t": {"desc": {"dtype": 2, "layout": "ND", "shape": {"dim": [2]}}}}
    attr = entries(unset={}, event_id={"i": 0}, kernel={"bt": b"abc"}, value=weights, bad={"s": b"\xff"})
    assert model_of({"op": [op("a", attr=attr)]}).root.nodes[0].attrs == {
        "event_id": 0,
        "kernel": "<3 bytes>",
        "value": {"data_type": "DT_FLOAT16", "format": "ND", "shape": [2]},
        "bad": "\ufffd",
    }


def test_compressed_keys_are_base_127_beside_literal_ones():
    dictionary = entries(
        attr_name_enum={"list": {"s": [f"name_{index}" for index in range(131)]}},
        attr_value_enum={"list": {"s": ["red", "green"]}},
        attrs_use_string_value={"list": {"b": [index == 49 for index in range(131)]}},
    )
    attr = entries(**{"\0\1": {"i": 1}, "\0\x32": {"i": 1}, "\0\4\2": {"i": 1}, "plain": {"i": 1}})
    attrs = model_of({"op": [op("a", attr=attr)]}, attr=dictionary).root.nodes[0].attrs
    assert attrs == {"name_0": 1, "name_49": "green", "name_130": 1, "plain": 1}
    with pytest.raises(BadInput, match="dictionary"):
        model_of({"op": [op("a", attr=entries(**{"\0\5\2": {"i": 1}}))]}, attr=dictionary)


def test_a_repeated_name_means_the_nearest_earlier_node():
    reader = op("reader", input=["twin:0", "later:0"], input_desc=[{}, {}])
    nodes = model_of({"op": [op("twin"), op("twin"), reader, op("twin"), op("later")]}).root.nodes
    assert nodes[2].producers == [Port(1, 0), Port(4, 0)]


@pytest.mark.parametrize(
    ("edge", "cause"), [("b:0", "no such node"), ("a:1", "no such output"), ("a:x", "no such out")]
)
def test_bad_edges(edge, cause):
    with pytest.raises(BadInput, match=cause):
        model_of({"op": [op("a"), op("c", input=[edge])]})


@pytest.mark.parametrize(
    ("graphs", "cause"),
    [
        ([calling("root", "root")], "contains itself"),
        ([calling("root", "a"), calling("a", "b"), calling("b", "a")], "contains itself"),
        ([calling("root", "a", "a"), calling("a")], "called twice"),
        ([calling("root", "a")], "not in the file"),
        ([{"name": "root"}], "no graph nodes"),
    ],
)
def test_bad_subgraphs(graphs, cause):
    with pytest.raises(BadInput, match=cause):
        model_of(*graphs)


def test_deep_nesting_is_refused():
    with pytest.raises(LimitExceeded, match="nested"):
        model_of(*(calling(str(depth), str(depth + 1)) for depth in range(5000)))


def test_graphs_that_nothing_calls_are_named():
    model = model_of(calling("root", "", "used"), calling("spare"), calling("used"))
    assert ([graph.name for graph in model.graphs()], model.unreached_graphs) == (["root", "used"], ["spare"])


def test_names_that_are_not_utf8_keep_their_own_edges():
    first, second = "卷".encode("gbk") + b"\xfe", "卷".encode("gbk") + b"\xff"
    nodes = model_of({"op": [op(first), op(second), op("reader", input=[first + b":0"])]}).root.nodes
    assert nodes[0].name == nodes[1].name
    assert nodes[2].producers == [Port(0, 0)]
