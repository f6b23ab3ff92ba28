"""Nodes and tensors as the API describes them."""

from contextlib import suppress
from typing import Any

from npuscope.memory_plan import strides
from npuscope.memory_plan.attributes import Malformed
from npuscope.memory_plan.kinds import SpecialKind, special_kinds
from npuscope.memory_plan.public_attributes import public_attributes
from npuscope.memory_plan.sites import Output, Site
from npuscope.schema.graph import Tensor
from npuscope.schema.json_values import Row
from npuscope.schema.tensor_sizes import element_count, raw_size


def describe_tensor(tensor: Tensor) -> Row:
    raw, aligned = raw_size(tensor), None
    with suppress(Malformed):
        aligned = strides.aligned_size(tensor.stored_size)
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
        "aligned_size": aligned,
    }


class NodeDescriber:
    """Describes the nodes of one model, working out each shared descriptor once."""

    def __init__(self) -> None:
        self._tensors: dict[int, Row] = {}

    def tensor(self, tensor: Tensor) -> Row:
        if id(tensor) not in self._tensors:
            self._tensors[id(tensor)] = describe_tensor(tensor)
        return self._tensors[id(tensor)]

    def ports(self, site: Site) -> Row:
        """What a list of nodes shows."""
        node, kinds = site.node, _special_kinds(site)
        input_names = {slot: name for name, slot in node.input_names.items()}
        output_names = {port: name for name, port in node.output_names.items()}
        inputs = [
            {
                "port": slot,
                "name": input_names.get(slot),
                "offset": site.input_offsets[slot],
                "stride": _input_stride(site, kinds, slot) if kinds else None,
                **self.tensor(tensor),
            }
            for slot, tensor in enumerate(node.inputs)
        ]
        outputs = [
            {
                "port": port,
                "name": output_names.get(port),
                "offset": Output(site, port).offset,
                "stride": _output_stride(site, kinds, port) if kinds else None,
                "reuses_input": tensor.reuse_input_index,
                **self.tensor(tensor),
            }
            for port, tensor in enumerate(node.outputs)
        ]
        return {"special_kinds": kinds, "inputs": inputs, "outputs": outputs}


def private_details(site: Site) -> Row:
    """What only a single node shows. It holds the attributes as the file has them, so serve it through `disclose`."""
    node = site.node
    workspaces = zip(node.workspace_offsets, node.workspace_sizes, strict=False)
    return {
        "workspaces": [{"offset": offset, "size": size} for offset, size in workspaces],
        "attributes": node.attrs,
        "input_attributes": [tensor.attrs for tensor in node.inputs],
        "output_attributes": [tensor.attrs for tensor in node.outputs],
    }


def disclose(details: Row) -> dict[str, Any]:
    return details | {
        "attributes": public_attributes(details["attributes"]),
        "input_attributes": [public_attributes(attrs) for attrs in details["input_attributes"]],
        "output_attributes": [public_attributes(attrs) for attrs in details["output_attributes"]],
    }


def _special_kinds(site: Site) -> list[SpecialKind]:
    try:
        return special_kinds(site.node)
    except Malformed:
        return []


def _input_stride(site: Site, kinds: list[SpecialKind], slot: int) -> int | None:
    with suppress(Malformed):
        source = site.source(slot)
        if "continuous_input" in kinds:
            return strides.continuous_input_stride(source.site.node, source.port)
        if "concat" in kinds:
            return strides.concat_stride(site.node, source.site.node, source.port)
    return None


def _output_stride(site: Site, kinds: list[SpecialKind], port: int) -> int | None:
    with suppress(Malformed):
        if "continuous_output" in kinds:
            return strides.aligned_size(site.node.outputs[port].stored_size)
        if "split" in kinds:
            return strides.split_stride(site.node, port)
    return None
