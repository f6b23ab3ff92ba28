"""Replies of the stateless tools."""

from pydantic import Field

from npuscope.api.schemas.checks import Check, Finding
from npuscope.api.schemas.graphs import Operator, OperatorDetails, TensorDescription


class DecodedOp(OperatorDetails, Operator):
    attributes_are_complete: bool = Field(
        description="False if some names are compressed, which only a model can undo."
    )
    edges: list[str] = Field(description="As the operator spells them: `producer:port`, with -1 for a control edge.")
    subgraph_names: list[str]
    checks: list[Check]
    findings: list[Finding]


class DescribedTensor(TensorDescription):
    size: int | None = Field(description="The bytes of its data at run time, unpadded. For strings, the size given.")
