"""Compiled graphs."""

from typing import Annotated, Any

from fastapi import Query

from npuscope.api.dependencies import OpenProfile, profile_router
from npuscope.api.schemas.common import Page
from npuscope.api.schemas.graphs import Graph, Node, NodeDetails
from npuscope.services import graphs
from npuscope.services.paging import PageQuery

router = profile_router("graphs")


@router.get("/graphs", response_model=Page[Graph])
def list_graphs(profile: OpenProfile, query: Annotated[PageQuery, Query()]) -> Any:
    """Each model's root graph, followed by its subgraphs."""
    return graphs.list_graphs(profile, query)


@router.get("/graphs/{graph}", response_model=Graph)
def get_graph(profile: OpenProfile, graph: int) -> Any:
    """One graph, with its inputs and outputs."""
    return graphs.graph_record(profile, graph)


@router.get("/graphs/{graph}/nodes", response_model=Page[Node])
def list_nodes(profile: OpenProfile, graph: int, query: Annotated[graphs.NodeQuery, Query()]) -> Any:
    """Nodes in the file's order, with their tensors, offsets, strides and sizes."""
    return graphs.list_nodes(profile, graph, query)


@router.get("/graphs/{graph}/nodes/{node}", response_model=NodeDetails)
def get_node(profile: OpenProfile, graph: int, node: int) -> Any:
    """One node by its `id`, with its edges, workspaces and attributes, and the tasks that ran it."""
    return graphs.node_record(profile, graph, node)
