"""Nodes and tensors as the API describes them, without the text that identifies the machine that built them."""

import math
import re
from functools import lru_cache
from typing import Any

from npuscope.memory_plan.attributes import or_none
from npuscope.memory_plan.kinds import (
    SpecialKind,
    aligned_size,
    concat_stride,
    continuous_input_stride,
    special_kinds,
    split_stride,
)
from npuscope.memory_plan.locations import Locations
from npuscope.memory_plan.sites import Output, Site
from npuscope.schema.graph import Attrs, Tensor
from npuscope.schema.json_values import LARGEST_JSON_INTEGER, Row
from npuscope.schema.tensor_sizes import element_count, raw_size

HIDDEN = "<hidden>"

_PRIVATE_KEY = re.compile(
    r"cmd|command|options$|path|file$|location|traceback|stack_?trace|call_?stack|rank_?table|host_?name|user_?name"
    r"|(?:^|[_.])(?:dir|ip|mac|env)$",
    re.IGNORECASE,
)
_PRIVATE_TEXT = re.compile(
    r"(?<!\w)/(?:home|root|Users|usr|opt|mnt|tmp|var|data\d*|workspace)/|~/|(?<!\w)[A-Za-z]:[\\/]"
    r"|(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?![\w.])|(?<![\w:])(?:[0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}(?![\w:])"
)
_ABSOLUTE_PATH = re.compile(r"(?<![\w/])/[\w.@+-]++/")
_OPERATOR_NAMES = re.compile(r"names?$", re.IGNORECASE)
"""ONNX names its operators like absolute paths: /backbone/conv1/Conv."""


def describe_tensor(tensor: Tensor) -> Row:
    raw = raw_size(tensor)
    return {
        "data_type": tensor.data_type,
        "format": tensor.format,
        "sub_format": tensor.sub_format or None,
        "shape": tensor.shape,
        "shape_range": tensor.shape_range,
        "origin_data_type": tensor.origin_data_type,
        "origin_format": tensor.origin_format,
        "origin_shape": tensor.origin_shape,
        "element_count": element_count(tensor.shape),
        "raw_size": raw,
        "stored_size": tensor.stored_size if tensor.stored_size > 0 or tensor.stored_size == raw else None,
        "aligned_size": or_none(aligned_size, tensor.stored_size),
    }


class NodeDescriber:
    """Describes the nodes of one scope, which must outlive it. Shared descriptors and attributes are converted once."""

    def __init__(self, locations: Locations) -> None:
        self._locations = locations
        self._tensors: dict[int, Row] = {}
        self._tensor_attributes: dict[int, Row] = {}
        self._attributes: dict[tuple[str, int], Any] = {}

    def tensor(self, tensor: Tensor) -> Row:
        if id(tensor) not in self._tensors:
            self._tensors[id(tensor)] = describe_tensor(tensor)
        return self._tensors[id(tensor)]

    def ports(self, site: Site) -> Row:
        """The fields that a list of nodes shows."""
        node, kinds = site.node, or_none(special_kinds, site.node) or []
        input_names = {slot: name for name, slot in node.input_names.items()}
        output_names = {port: name for name, port in node.output_names.items()}
        inputs = [
            {
                "port": slot,
                "name": input_names.get(slot),
                "space": (place := self._locations.input(site, slot)).space,
                "offset": place.offset,
                "stride": or_none(_input_stride, site, kinds, slot) if kinds else None,
                **self.tensor(tensor),
            }
            for slot, tensor in enumerate(node.inputs)
        ]
        outputs = [
            {
                "port": port,
                "name": output_names.get(port),
                "space": (place := self._locations.output(Output(site, port))).space,
                "offset": place.offset,
                "stride": or_none(_output_stride, site, kinds, port) if kinds else None,
                "reuses_input": tensor.reuse_input_index,
                **self.tensor(tensor),
            }
            for port, tensor in enumerate(node.outputs)
        ]
        return {"special_kinds": kinds, "inputs": inputs, "outputs": outputs}

    def details(self, site: Site) -> Row:
        """The fields that only a single node shows."""
        node, known = site.node, self._attributes
        attributes = {}
        for key, value in sorted(node.attrs.items()):
            if (public := known.get((key, id(value)))) is None:
                public = known[key, id(value)] = _public(key, value)
            attributes[key] = public
        sizes = enumerate(node.workspace_sizes[: len(node.workspace_offsets)])
        return {
            "workspaces": [{**self._locations.workspace(site, index)._asdict(), "size": size} for index, size in sizes],
            "attributes": attributes,
            "input_attributes": [self._attributes_of(tensor) for tensor in node.inputs],
            "output_attributes": [self._attributes_of(tensor) for tensor in node.outputs],
        }

    def _attributes_of(self, tensor: Tensor) -> Row:
        if id(tensor) not in self._tensor_attributes:
            self._tensor_attributes[id(tensor)] = public_attributes(tensor.attrs)
        return self._tensor_attributes[id(tensor)]


def _input_stride(site: Site, kinds: list[SpecialKind], slot: int) -> int | None:
    source = site.source(slot)
    if "continuous_input" in kinds:
        return continuous_input_stride(source.site.node, source.port)
    return concat_stride(site.node, source.site.node, source.port) if "concat" in kinds else None


def _output_stride(site: Site, kinds: list[SpecialKind], port: int) -> int | None:
    if "continuous_output" in kinds:
        return aligned_size(site.node.outputs[port].stored_size)
    return split_stride(site.node, port) if "split" in kinds else None


def public_attributes(attrs: Attrs) -> dict[str, Any]:
    """Build commands, options, paths and addresses are hidden. A number that JSON cannot carry becomes text."""
    return {key: _public(key, value) for key, value in sorted(attrs.items())}


def _public(key: str, value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_public(key, item) for item in value]
    if isinstance(value, dict):
        return HIDDEN if _PRIVATE_KEY.search(key) else public_attributes(value)
    if isinstance(value, str):
        return HIDDEN if value and _is_private(key, value) else value
    return value if math.isfinite(value) and abs(value) <= LARGEST_JSON_INTEGER else str(value)


@lru_cache(maxsize=4096)
def _is_private(key: str, text: str) -> bool:
    if key.endswith("_version"):  # 1.82.22.2 is a version, not an address
        return "/" in text
    if _PRIVATE_KEY.search(key) or _PRIVATE_TEXT.search(text):
        return True
    return bool(_ABSOLUTE_PATH.search(text)) and not _OPERATOR_NAMES.search(key)
