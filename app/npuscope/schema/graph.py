"""The one graph model that every container decodes into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

Attrs = Mapping[str, Any]
"""Attributes under their real names, as plain values: int, float, bool, str, lists, and dicts for NamedAttrs."""

Form = Literal["om", "om2", "dump", "atc_json", "air", "op", "json"]


@dataclass(frozen=True, slots=True)
class Tensor:
    data_type: str
    """With its prefix: DT_FLOAT."""
    format: str
    shape: tuple[int, ...]
    stored_size: int
    """The descriptor's size; 0 or -1 when unknown. The raw size where the model's sizes are estimates."""
    name: str = ""
    shape_range: tuple[tuple[int, int], ...] | None = None
    origin_shape: tuple[int, ...] | None = None
    origin_format: str | None = None
    origin_data_type: str | None = None
    reuse_input_index: int | None = None
    """Set only when the descriptor declares `reuse_input`."""
    data_offset: int = 0
    attrs: Attrs = field(default_factory=dict)
    sub_format: int = 0
    """The number after the colon in FRACTAL_Z:96."""

    @property
    def is_valid(self) -> bool:
        """False for the descriptor of an unused optional input."""
        return (self.data_type, self.format) != ("DT_UNDEFINED", "FORMAT_RESERVED")


class Port(NamedTuple):
    node: int
    """A position in the same graph's `nodes`."""
    port: int


NOTHING: Sequence[Any] = []
"""Most nodes have no workspace, subgraph or control input. One list for all saves a tenth of a model's memory."""


@dataclass(slots=True, eq=False)
class Node:
    name: str
    type: str
    id: int = 0
    stream_id: int = 0
    producers: list[Port | None] = field(default_factory=list)
    """One per input descriptor; None for an unconnected slot, and throughout a lone OpDef."""
    control_inputs: Sequence[int] = field(default_factory=list)
    inputs: list[Tensor] = field(default_factory=list)
    outputs: list[Tensor] = field(default_factory=list)
    input_offsets: list[int] = field(default_factory=list)
    """`input_i`: one per connected slot."""
    output_offsets: list[int] = field(default_factory=list)
    workspace_offsets: Sequence[int] = field(default_factory=list)
    workspace_sizes: Sequence[int] = field(default_factory=list)
    input_names: Mapping[str, int] = field(default_factory=dict)
    output_names: Mapping[str, int] = field(default_factory=dict)
    subgraphs: Sequence["Graph"] = field(default_factory=list)
    attrs: Attrs = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Graph:
    name: str
    nodes: list[Node] = field(default_factory=list)
    attrs: Attrs = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Model:
    """One ModelDef: a root graph, its subgraphs and one arena. A file may hold several."""

    name: str
    form: Form
    root: Graph
    attrs: Attrs = field(default_factory=dict)
    sizes_are_estimates: bool = False
    attrs_are_readable: bool = True
    """False for a lone OpDef whose compressed attribute names need their model."""
    has_graph: bool = True
    """False for an .om2 package without its graph entry: the root is empty and no check can run."""
    declared_inputs: list[Tensor] | None = None
    """The inputs as an .om2 package describes them. Other containers leave them to the root's Data nodes."""
    declared_outputs: list[Tensor] | None = None
    unreached_graphs: list[str] = field(default_factory=list)
    """The names of graphs in the file that no node calls, and that are therefore left out."""
    unresolved_edges: list[str] = field(default_factory=list)
    """A lone OpDef's edges as text, since there is no graph to resolve them in."""
    unresolved_subgraphs: list[str] = field(default_factory=list)

    @property
    def memory_size(self) -> int | None:
        """The declared arena size; a stored 0 means that none was declared."""
        size = self.attrs.get("memory_size")
        return size if isinstance(size, int) and size > 0 else None

    def graphs(self) -> list[Graph]:
        """The root, then each subgraph after its parent graph. This is the order of the `graphs` table."""
        found = [self.root]
        for graph in found:
            found.extend(subgraph for node in graph.nodes for subgraph in node.subgraphs)
        return found
