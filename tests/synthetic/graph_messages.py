"""A model as nested protobuf members, from which every synthetic container is written."""

from collections.abc import Callable
from typing import Any

from npuscope.schema.graph import Attrs, Graph, Model, Node, Tensor

Members = dict[str, Any]

_DICTIONARY = ("attr_name_enum", "attr_value_enum", "attrs_use_string_value")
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
        return {"om_compress_version": 1, **dict(zip(_DICTIONARY, lists, strict=True))}


class Messages:
    """Builds one model's messages. `finish` is given each that is complete, and may encode it, once for equal ones."""

    def __init__(self, compress: bool = False, finish: Callable[[str, Members], Any] = lambda _, members: members):
        self._dictionary = Dictionary() if compress else None
        self._finish = finish
        self._descriptors: dict[int, Any] = {}
        self._attributes: dict[tuple[str, str], Any] = {}

    def model(self, model: Model) -> Any:
        graphs = [
            {"name": graph.name, "op": [self.node(node, graph) for node in graph.nodes], "attr": _entries(graph.attrs)}
            for graph in model.graphs()
        ]
        attrs = {**model.attrs, **(self._dictionary.model_attrs() if self._dictionary else {})}
        return self._finish("ModelDef", {"name": model.name, "graph": graphs, "attr": _entries(attrs)})

    def node(self, node: Node, graph: Graph) -> Any:
        attrs = dict(node.attrs)
        for side, names in (("input", node.input_names), ("output", node.output_names)):
            if names:
                attrs |= {f"_{side}_name_key": list(names), f"_{side}_name_value": list(names.values())}
        edges = ["" if port is None else f"{graph.nodes[port.node].name}:{port.port}" for port in node.producers]
        members = {
            "name": node.name,
            "type": node.type,
            "input": edges + [f"{graph.nodes[position].name}:-1" for position in node.control_inputs],
            "attr": [self._attribute(name, value) for name, value in attrs.items()],
            "has_out_attr": True,
            "id": node.id,
            "stream_id": node.stream_id,
            "input_i": node.input_offsets,
            "output_i": node.output_offsets,
            "workspace": node.workspace_offsets,
            "workspace_bytes": node.workspace_sizes,
            "input_desc": [self._descriptor(tensor) for tensor in node.inputs],
            "output_desc": [self._descriptor(tensor) for tensor in node.outputs],
            "subgraph_name": [subgraph.name for subgraph in node.subgraphs],
        }
        return self._finish("OpDef", members)

    def _descriptor(self, tensor: Tensor) -> Any:
        if id(tensor) not in self._descriptors:
            facts = {
                "shape_range": tensor.shape_range and [list(pair) for pair in tensor.shape_range],
                "origin_shape": None if tensor.origin_shape is None else list(tensor.origin_shape),
                "origin_format": tensor.origin_format,
                "origin_data_type": tensor.origin_data_type,
            }
            attrs = {**tensor.attrs, **{name: value for name, value in facts.items() if value is not None}}
            members = {
                "name": tensor.name or None,
                "dtype": tensor.data_type,
                "shape": {"dim": list(tensor.shape)},
                "layout": f"{tensor.format}:{tensor.sub_format}" if tensor.sub_format else tensor.format,
                "attr": [self._attribute(name, value) for name, value in attrs.items()],
                "size": tensor.stored_size,
                "reuse_input": tensor.reuse_input_index is not None or None,
                "reuse_input_index": tensor.reuse_input_index,
                "data_offset": tensor.data_offset or None,
            }
            self._descriptors[id(tensor)] = self._finish("TensorDescriptor", members)
        return self._descriptors[id(tensor)]

    def _attribute(self, name: str, value: Any) -> Any:
        identity = name, repr(value)
        if identity not in self._attributes:
            if self._dictionary:
                name, value = self._dictionary.compress(name, value)
            self._attributes[identity] = self._finish("Attr", {"key": name, "value": _attr_def(value)})
        return self._attributes[identity]


def _entries(attrs: Attrs) -> list[Members]:
    return [{"key": key, "value": _attr_def(value)} for key, value in attrs.items()]


def _attr_def(value: Any) -> Members:
    if isinstance(value, dict):
        return {"func": {"attr": _entries(value)}}
    if not isinstance(value, list):
        return {_SCALAR_FIELDS[type(value)]: value}
    if value and isinstance(value[0], list):
        return {"list_list_int": {"list_list_i": [{"list_i": row} for row in value]}}
    return {"list": {_SCALAR_FIELDS[type(value[0])]: value} if value else {}}
