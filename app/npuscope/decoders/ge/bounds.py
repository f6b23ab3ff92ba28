"""Keeps the time and memory of decoding a graph within limits."""

from collections.abc import Callable
from typing import Annotated, TypeVar

from msgspec import Meta

from npuscope.errors import LimitExceeded
from npuscope.limits import Limits
from npuscope.schema.graph import Model
from npuscope.schema.tensor_sizes import INT64_MAX

DEEPEST_SUBGRAPH = 64
MOST_DIMS = 256
LONGEST_NAME = 1 << 16

Int64 = Annotated[int, Meta(ge=-INT64_MAX - 1, le=INT64_MAX)]
Count = Annotated[int, Meta(ge=0, le=INT64_MAX)]


def check_size(what: str, size: int, limit: int, setting: str) -> None:
    if size > limit:
        raise LimitExceeded(
            f"{what} takes {size:,} bytes, and the limit is {limit:,}. "
            f"Use a smaller graph, or raise NPUSCOPE_MAX_{setting.upper()}."
        )


def check_depth(depth: int) -> None:
    if depth > DEEPEST_SUBGRAPH:
        raise LimitExceeded(f"Subgraphs are nested more than {DEEPEST_SUBGRAPH} deep. Flatten the graph.")


def check_dims(count: int) -> None:
    if count > MOST_DIMS:
        raise LimitExceeded(f"A shape has {count:,} dimensions, and the limit is {MOST_DIMS}. Export the graph again.")


class NodeBudget:
    """Counts the nodes of one file, and the length that its shared names and strings have once expanded."""

    def __init__(self, limits: Limits) -> None:
        self._limit = self._left = limits.graph_nodes
        self._text_limit, self.repeated_text = limits.graph_bytes, 0

    def spend(self, nodes: int) -> None:
        self._left -= nodes
        if self._left < 0:
            raise LimitExceeded(
                f"The file has more than {self._limit:,} nodes. Use a smaller graph, or raise NPUSCOPE_MAX_GRAPH_NODES."
            )

    def repeat_text(self, length: int) -> None:
        self.repeated_text += length
        check_size("Spelled out in full, the graph's text", self.repeated_text, self._text_limit, "graph_bytes")

    def repeat_names(self, model: Model) -> None:
        """A model's name is repeated for each graph, and a node's for each of its buffers and findings."""
        for graph in model.graphs():
            longest = max(len(model.name), len(graph.name))
            repeated = longest
            for node in graph.nodes:
                length = len(node.name) + len(node.type)
                longest = max(longest, length)
                repeated += length * (len(node.inputs) + len(node.outputs) + len(node.workspace_sizes))
            if longest > LONGEST_NAME:
                raise LimitExceeded(f"A name in the graph is over {LONGEST_NAME:,} characters long. Shorten it.")
            self.repeat_text(repeated)


Key = TypeVar("Key", bytes, str)
Value = TypeVar("Value")

_LONGEST_KEY = 2048
_MOST_KEYS = 1 << 16


class Memo(dict[Key, Value]):
    """Caches `convert(key)`, since graphs repeat themselves. Its size is bounded, as weights pass through too."""

    def __init__(self, convert: Callable[[Key], Value], expanded: Callable[[], int] = lambda: 0) -> None:
        """`expanded` gives the total of expanded text. A large expansion is not cached, so each use of it counts."""
        self._convert: Callable[[Key], Value] = convert
        self._expanded = expanded

    def __missing__(self, key: Key) -> Value:
        before = self._expanded()
        value = self._convert(key)
        if len(key) + self._expanded() - before <= _LONGEST_KEY:
            if len(self) >= _MOST_KEYS:
                self.clear()
            self[key] = value
        return value
