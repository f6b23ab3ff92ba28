"""Refusals of graphs that are past a limit."""

from typing import Annotated

from msgspec import Meta

from app.model.errors import LimitExceeded
from app.model.limits import Limits
from app.model.tensor_sizes import INT64_MAX

DEEPEST_SUBGRAPH = 64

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


class NodeBudget:
    """Counts the nodes of one file, across its graphs and models."""

    def __init__(self, limits: Limits) -> None:
        self._limit = self._left = limits.graph_nodes

    def spend(self, nodes: int) -> None:
        self._left -= nodes
        if self._left < 0:
            raise LimitExceeded(
                f"The file has more than {self._limit:,} nodes. Use a smaller graph, or raise NPUSCOPE_MAX_GRAPH_NODES."
            )
