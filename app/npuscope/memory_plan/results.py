"""What the checks report. These shapes are served as they are, by the API and by `npuscope check --format json`."""

from dataclasses import dataclass, field
from typing import Literal

from npuscope.memory_plan.kinds import SpecialKind

Severity = Literal["error", "warning"]
Outcome = Literal["passed", "failed", "not_applicable", "not_run"]
Side = Literal["input", "output", "workspace"]
SpaceCode = Literal["arena", "peer_to_peer", "long_lived_workspace", "weights", "variables", "on_chip", "host"]


@dataclass(frozen=True)
class PortRef:
    """One input, output or workspace of a node."""

    node: str
    side: Side
    port: int
    offset: int | None = None
    size_bytes: int | None = None


@dataclass(frozen=True)
class PortRow:
    """One tensor of a node. An input's sizes and shape are those of the output that feeds it."""

    port: int
    offset: int | None = None
    stored_size: int | None = None
    aligned_size: int | None = None
    raw_size: int | None = None
    shape: list[int | None] | None = None
    data_type: str | None = None
    producer: str | None = None
    producer_port: int | None = None
    fusion_stride: int | None = None
    """The producer's stated distance to the next tensor."""
    listed_position: int | None = None
    """The tensor's stated position inside the concat's or split's buffer."""
    unread: bool | None = None
    """Whether nothing consumes this output."""
    producer_offset: int | None = None
    """Where the producer writes this input. It is set when `offset` is where the node reads it."""
    space: SpaceCode | None = None
    """Set for a weight or variable, whose `offset` does not count in the arena."""


@dataclass(frozen=True)
class PortTable:
    """Every input, or every output, of one node."""

    node: str
    node_id: int | None
    node_type: str
    kind: SpecialKind | None
    side: Literal["input", "output"]
    dim: int | None
    opposite: PortRow | None
    """Port 0 of the other side: the buffer that a concat fills or a split divides."""
    rows: list[PortRow]


@dataclass(frozen=True)
class ByteRange:
    start: int | None
    end: int | None
    """Exclusive."""


@dataclass(frozen=True)
class NodeRef:
    node: str
    node_type: str
    stream_id: int | None
    step: int


@dataclass(frozen=True)
class BlockRef:
    """A block of an arena, named by one of its tensors."""

    lifetime: int
    """The block's id among its pool's lifetimes."""
    tensor: PortRef
    owner: NodeRef
    range: ByteRange
    first_use: int
    last_use: int


@dataclass(kw_only=True)
class Finding:
    code: str = ""
    severity: Severity = "error"
    graph: int = 0
    node: str = ""
    node_index: int = 0
    """The node's position in its graph."""
    node_type: str = ""
    message: str
    expected: int | None = None
    actual: int | None = None
    ports: list[PortRef] = field(default_factory=list)
    tables: list[PortTable] = field(default_factory=list)
    form: Literal["stride", "list"] | None = None
    """How a concat or split states its layout."""
    base: int | None = None
    """Where that layout starts."""
    permitted: list[ByteRange] = field(default_factory=list)
    """Where the tensor had to lie: in the buffer, in the arena, or in one of the cleaned ranges."""
    pool: int | None = None
    """The memory pool that `blocks` lie in."""
    blocks: list[BlockRef] = field(default_factory=list)
    shared: ByteRange | None = None
    """The bytes that two blocks both use."""
    unordered: list[NodeRef] = field(default_factory=list)
    """A node that uses the first block, and one that may overwrite it with the second before that."""
    file: str | None = None
    """The path of the file that holds the graph. Null for an operator that was sent alone."""
    graph_name: str = ""
    off_by_bytes: int | None = None
    """How far `actual` is from `expected`. Null if the finding is not about a number of bytes."""


@dataclass
class CheckResult:
    graph: int
    code: str
    outcome: Outcome
    examined: int = 0
    """How many nodes or blocks it looked at."""
    reason: str | None = None
    """What did not run or was not proved, and why."""
    finding_count: int = 0
    omitted: int = 0
    """Findings that were counted but not listed."""
    obstructed: bool = False
    """The check should have run, but a malformed graph or a limit stopped it."""
