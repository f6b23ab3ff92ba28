"""A model as nested protobuf members, from which every synthetic container is written."""

from typing import Any

from app.decoders.ge.attributes import DICTIONARY
from app.model.graph import Attrs, Graph, Model, Node, Tensor

Members = dict[str, Any]

_SCALAR_FIELDS = {bool: "b", int: "i", float: "f", str: "s"}


class Dictionary:
    """Compresses attribute names and strings, as compilers since CANN 7 do."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, bool], int] = {}
        self._strings: dict[str, int] = {}

    def compress(self, name: str, value: Any) -> tuple[str, Any]:
        items = value if isinstance(value, list) else [value]
        is_string = bool(items) and isinstance(items[0], str)
        if is_string:
            indexes = [self._strings.setdefault(item, len(self._strings)) for item in items]
            value = indexes if isinstance(value, list) else indexes[0]
        rest, key = self._names.setdefault((name, is_string), len(self._names)), "\0"
        while rest or key == "\0":
            rest, digit = divmod(rest, 127)
            key += chr(digit + 1)
        return key, value

    def model_attrs(self) -> Attrs:
        lists = [name for name, _ in self._names], list(self._strings), [is_string for _, is_string in self._names]
        return {"om_compress_version": 1, **dict(zip(DICTIONARY, lists, strict=True))}


def model_members(model: Model, compress: bool = False) -> Members:
    dictionary = Dictionary() if compress else None
    graphs = [
        {
            "name": graph.name,
            "op": [node_members(node, graph, dictionary) for node in graph.nodes],
            "attr": _entries(graph.attrs),
        }
        for graph in model.graphs()
    ]
    attrs = {**model.attrs, **(dictionary.model_attrs() if dictionary else {})}
    return {"name": model.name, "graph": graphs, "attr": _entries(attrs)}


def node_members(node: Node, graph: Graph, dictionary: Dictionary | None = None) -> Members:
    attrs = dict(node.attrs)
    for side, names in (("input", node.input_names), ("output", node.output_names)):
        if names:
            attrs |= {f"_{side}_name_key": list(names), f"_{side}_name_value": list(names.values())}
    edges = ["" if port is None else f"{graph.nodes[port.node].name}:{port.port}" for port in node.producers]
    return {
        "name": node.name,
        "type": node.type,
        "input": edges + [f"{graph.nodes[position].name}:-1" for position in node.control_inputs],
        "attr": _entries(attrs, dictionary),
        "has_out_attr": True,
        "id": node.id,
        "stream_id": node.stream_id,
        "input_i": node.input_offsets,
        "output_i": node.output_offsets,
        "workspace": node.workspace_offsets,
        "workspace_bytes": node.workspace_sizes,
        "input_desc": [_descriptor(tensor, dictionary) for tensor in node.inputs],
        "output_desc": [_descriptor(tensor, dictionary) for tensor in node.outputs],
        "subgraph_name": [subgraph.name for subgraph in node.subgraphs],
    }


def _descriptor(tensor: Tensor, dictionary: Dictionary | None) -> Members:
    facts = {
        "shape_range": tensor.shape_range and [list(pair) for pair in tensor.shape_range],
        "origin_shape": None if tensor.origin_shape is None else list(tensor.origin_shape),
        "origin_format": tensor.origin_format,
        "origin_data_type": tensor.origin_data_type,
    }
    attrs = {**tensor.attrs, **{name: value for name, value in facts.items() if value is not None}}
    return {
        "name": tensor.name or None,
        "dtype": tensor.data_type,
        "shape": {"dim": list(tensor.shape)},
        "layout": f"{tensor.format}:{tensor.sub_format}" if tensor.sub_format else tensor.format,
        "attr": _entries(attrs, dictionary),
        "size": tensor.stored_size,
        "reuse_input": tensor.reuse_input_index is not None or None,
        "reuse_input_index": tensor.reuse_input_index,
        "data_offset": tensor.data_offset or None,
    }


def _entries(attrs: Attrs, dictionary: Dictionary | None = None) -> list[Members]:
    pairs = (dictionary.compress(*pair) if dictionary else pair for pair in attrs.items())
    return [{"key": key, "value": _attr_def(value)} for key, value in pairs]


def _attr_def(value: Any) -> Members:
    if isinstance(value, dict):
        return {"func": {"attr": _entries(value)}}
    if not isinstance(value, list):
        return {_SCALAR_FIELDS[type(value)]: value}
    if value and isinstance(value[0], list):
        return {"list_list_int": {"list_list_i": [{"list_i": row} for row in value]}}
    return {"list": {_SCALAR_FIELDS[type(value[0])]: value} if value else {}}
