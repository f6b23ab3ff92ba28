"""Stateless tools: describe one serialized operator, or one runtime tensor."""

from dataclasses import asdict
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from npuscope.checks.registry import CHECKS
from npuscope.checks.verify import verify
from npuscope.errors import BadInput, LimitExceeded
from npuscope.memory_plan.descriptions import NodeDescriber, describe_tensor
from npuscope.memory_plan.locations import Locations
from npuscope.schema import tensor_formats
from npuscope.schema.data_types import BITS, BY_GE_NUMBER, data_type_named
from npuscope.schema.graph import Tensor
from npuscope.schema.json_values import LARGEST_JSON_INTEGER, Row, exact
from npuscope.schema.tensor_sizes import INT64_MAX, element_count, packed_size, raw_size_of, usual_stored_size
from npuscope.services.findings import Check, Finding
from npuscope.services.graphs import Operator, OperatorDetails, TensorDescription

MOST_PORTS = 10_000
LONGEST_NAME = 4096  # Every finding repeats the name.

_STRING = "DT_STRING"
_Number = Annotated[int, Field(strict=True)]


class DecodedOp(OperatorDetails, Operator):
    attributes_are_complete: bool = Field(
        description="False if some names are compressed, which can be decoded only with the whole model."
    )
    edges: list[str] = Field(description="As written in the operator: `producer:port`, with -1 for a control edge.")
    subgraph_names: list[str]
    checks: list[Check]
    findings: list[Finding]


class DescribedTensor(TensorDescription):
    size: int | None = Field(description="The bytes of its data at run time, unpadded. For strings, the size given.")


def decode_op(data: bytes) -> Row:
    from npuscope.decoders.ge.op_def import read_lone_op  # Few servers need protobuf, which takes 7 MB.

    model = read_lone_op(data)
    (node,) = model.root.nodes
    if len(node.inputs) + len(node.outputs) > MOST_PORTS:
        raise LimitExceeded(f"The operator has more than {MOST_PORTS:,} ports. Upload it as a profile instead.")
    if len(node.name + node.type) > LONGEST_NAME:
        raise LimitExceeded(f"The operator's name is over {LONGEST_NAME:,} characters. Upload it as a profile instead.")
    verdict = verify(model)
    (site,) = verdict.scopes[0].sites
    describer = NodeDescriber(Locations(verdict.scopes[0]))
    described = {
        "name": node.name,
        "type": node.type,
        "topological_id": node.id,
        "stream_id": None if node.stream_id == -1 else node.stream_id,
        **describer.ports(site),
        **describer.details(site),
        "attributes_are_complete": model.attrs_are_readable,
        "edges": model.unresolved_edges,
        "subgraph_names": model.unresolved_subgraphs,
        "checks": [
            asdict(check) | {"id": index, "summary": CHECKS[check.code].summary}
            for index, check in enumerate(verdict.checks)
        ],
        "findings": [
            asdict(finding) | {"id": index, "remedy": CHECKS[finding.code].remedy, "box": None}
            for index, finding in enumerate(verdict.findings)
        ],
    }
    return dict(exact(described))


class RuntimeTensor(BaseModel):
    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"shape": [8, 1024], "data_type": "DT_FLOAT16"}]}
    )

    shape: list[Annotated[_Number, Field(ge=-INT64_MAX - 1, le=INT64_MAX)]] = Field(
        max_length=64, description="The storage shape. Empty is a scalar, and a negative dim is unknown."
    )
    data_type: str | _Number = Field(description="A name such as `DT_FLOAT16`, or its number in `ge::DataType`.")
    format: str | _Number = Field("ND", description="The storage format: a name, or its number in `ge::Format`.")
    size: _Number | None = Field(
        None, ge=0, le=LARGEST_JSON_INTEGER, description="For `DT_STRING` only: the bytes of headers and text together."
    )


def describe_runtime_tensor(given: RuntimeTensor) -> Row:
    data_type, (format, sub_format) = _data_type(given.data_type), _format(given.format)
    count = element_count(given.shape)
    size = packed_size(count, data_type)
    is_known = all(dim >= 0 for dim in given.shape) and BITS[data_type] is not None
    if is_known and (size is None or usual_stored_size(size) > LARGEST_JSON_INTEGER):
        raise BadInput("The tensor's size overflows: it is past 2^53 bytes. Check the shape.")
    if given.size is not None and data_type != _STRING:
        raise BadInput("Only a DT_STRING tensor takes a `size`; any other follows from the shape. Leave it out.")
    if given.size is not None and given.size < (size or 0):
        raise BadInput(f"The `size` is {given.size}, but the strings' headers alone take {size}. Give the whole size.")
    raw = raw_size_of(given.shape, data_type, format)
    stored = -1 if raw is None else usual_stored_size(raw)
    tensor = Tensor(data_type, format, tuple(given.shape), stored, sub_format=sub_format)
    return dict(exact(describe_tensor(tensor) | {"size": given.size if data_type == _STRING else size}))


def _data_type(given: str | int) -> str:
    name = data_type_named(given) if isinstance(given, str) else BY_GE_NUMBER.get(given)
    if name is None:
        raise BadInput(f"Unknown `data_type` {given!r:.100}. Use one of: {', '.join(BITS)}.")
    return name


def _format(given: str | int) -> tuple[str, int]:
    name, sub_format = tensor_formats.split_format(given)
    if name is None:
        raise BadInput(f"Unknown `format` {given!r:.100}. Use one of: {', '.join(tensor_formats.BY_NUMBER.values())}.")
    return name, sub_format
