"""Trees held as a column of parents, and the values that pass down or up them a level at a time."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.joins import distinct
from npuscope.columns.sorting import sort_order


class Paths(NamedTuple):
    """Distinct sequences of labels. Each is an earlier path, or -1 for the empty one, and one more label."""

    parents: Ints
    labels: Ints
    bounds: list[int]
    """The paths of length n + 1 are `bounds[n]:bounds[n + 1]`."""

    def totals(self, own: Ints) -> Ints:
        """Each path's value, plus those of all paths that continue it."""
        totals = own.copy()
        for first, stop in reversed(list(pairwise(self.bounds))[1:]):
            np.add.at(totals, self.parents[first:stop], totals[first:stop].copy())
        return totals

    def in_or_under(self, marked: Mask) -> Mask:
        """The marked paths, and all that continue them."""
        found = marked.copy()
        for first, stop in pairwise(self.bounds[1:]):
            found[first:stop] |= found[self.parents[first:stop]]
        return found

    def leaders(self, scores: Ints, holders: Ints) -> Ints:
        """For each path, the holder of the highest score among it and all paths that continue it."""
        scores, holders = scores.copy(), holders.copy()
        for first, stop in reversed(list(pairwise(self.bounds))[1:]):
            parents, own = self.parents[first:stop], scores[first:stop].copy()
            np.maximum.at(scores, parents, own)
            wins = own == scores[parents]
            holders[parents[wins]] = holders[first:stop][wins]
        return holders


class Forest:
    """Nodes are numbered from 0, and -1 is no node. Each result has a spare last item, so that -1 can index it."""

    def __init__(self, parents: NDArray[Any]) -> None:
        self.parents = np.append(parents, np.int64(-1))
        depths = _depths(self.parents)[:-1]
        order = sort_order(depths)
        self._levels = [(nodes, self.parents[nodes]) for nodes in np.split(order, np.cumsum(np.bincount(depths))[:-1])]

    def __len__(self) -> int:
        return len(self.parents) - 1

    def innermost(self, values: NDArray[Any]) -> Ints:
        """For each node, its own value or else its nearest ancestor's. -1 is no value."""
        found = np.append(values, np.int64(-1))
        for nodes, parents in self._passing_down(values):
            own = found[nodes]
            found[nodes] = np.where(own < 0, found[parents], own)
        return found

    def outermost(self, values: NDArray[Any]) -> Ints:
        """For each node, the first value on the way from its root to it."""
        found = np.append(values, np.int64(-1))
        for nodes, parents in self._passing_down(values):
            above = found[parents]
            found[nodes] = np.where(above < 0, found[nodes], above)
        return found

    def paths(self, labels: NDArray[Any]) -> tuple[Paths, Ints]:
        """The distinct sequences of labels from a root to a node, and each node's. A label of -1 is left out."""
        if len(labelled := np.flatnonzero(labels >= 0)) < len(labels):
            places = np.full(len(labels), -1)
            places[labelled] = np.arange(len(labelled))
            nearest = self.innermost(places)
            paths, of_labelled = Forest(nearest[self.parents[labelled]]).paths(labels[labelled])
            return paths, of_labelled[nearest]
        width, of_node, found, bounds = int(labels.max(initial=0)) + 1, np.full(len(labels) + 1, -1), [], [0]
        for nodes, parents in self._levels:
            keys, codes = distinct(of_node[parents] * width + labels[nodes])
            of_node[nodes] = codes + bounds[-1]
            found.append(keys)
            bounds.append(bounds[-1] + len(keys))
        return Paths(*np.divmod(np.concatenate(found), width), bounds), of_node

    def _passing_down(self, values: NDArray[Any]) -> Iterator[tuple[Ints, Ints]]:
        return iter(self._levels[1:] if values.max(initial=-1) >= 0 else ())


def with_ancestors(parents: NDArray[Any], nodes: NDArray[Any]) -> Mask:
    """Marks the nodes and all their ancestors."""
    marked, claims = np.zeros(len(parents) + 1, np.bool_), np.empty(len(parents), np.int32)
    marked[-1] = True
    while len(nodes := nodes[~marked[nodes]]):
        marked[nodes] = True
        claims[nodes] = places = np.arange(len(nodes), dtype=np.int32)
        nodes = parents[nodes[claims[nodes] == places]]  # once for a node that several reached
    return marked[:-1]


def _depths(parents: Ints) -> NDArray[np.int32]:
    """Each round doubles the distance that a node looks up."""
    depths, above = (parents >= 0).astype(np.int32), parents
    while above.max() >= 0:
        depths += depths[above]
        above = above[above]
    return depths
