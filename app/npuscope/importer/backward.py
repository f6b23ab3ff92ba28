"""Joins autograd's backward nodes to their forward operators."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, equals, matching, numbers
from npuscope.columns.joins import key, latest, lookup
from npuscope.schema.args import Args
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import EVALUATION, FORWARD_TO_BACKWARD, FRAMEWORK_OPERATOR, SEQUENCE_NUMBER

_BATCH_ROWS = 1 << 15
_SEQUENCE = rf'"{SEQUENCE_NUMBER}"\s*:\s*"?(?P<number>[0-9]{{1,15}})'


class Backward(NamedTuple):
    holders: Ints
    """The slices that hold backward work, in ascending order: nodes, and the evaluations around them."""
    forwards: Ints
    """The forward operator of each node, and -1 for the others."""

    def place_of(self, slices: Ints) -> Ints:
        """Each slice's place in `holders`, or -1."""
        places = np.full(max(slices.max(initial=0), self.holders.max(initial=0)) + 1, -1, np.int32)
        places[self.holders] = np.arange(len(self.holders))
        return places[slices].astype(np.int64)


def join_backward(slices: pa.Table, flows: pa.Table, tracks: list[Track], args: Args) -> Backward:
    """By the flows, or by sequence numbers in a run that has none. Profilers draw the flows from those numbers."""
    is_evaluation = matching(slices["name"], lambda names: pc.starts_with(names, EVALUATION))
    flows = flows.filter(equals(flows["kind"], FORWARD_TO_BACKWARD, "forward_backward"))
    sources, nodes = numbers(flows["source"]), numbers(flows["target"]).copy()
    if not len(flows) and not is_evaluation.any():
        return Backward(*np.empty((2, 0), np.int64))
    parents, starts, track_of = (numbers(slices[name]) for name in ("parent", "start_ns", "track"))
    is_unjoined = ~np.isin([track.run for track in tracks], [tracks[one].run for one in np.unique(track_of[nodes])])
    if is_unjoined[track_of[is_evaluation]].any():
        operators = np.flatnonzero(is_unjoined[track_of] & equals(slices["category"], FRAMEWORK_OPERATOR))
        more_sources, more_nodes = _by_sequence(slices, tracks, args, operators, np.append(is_evaluation, False))
        sources, nodes = np.append(sources, more_sources), np.append(nodes, more_nodes)
    # In whole microseconds, a flow can end on an operator that starts together with its node.
    while len(rows := np.flatnonzero(~lookup(is_evaluation, parents[nodes], True) & ~is_evaluation[nodes])):
        if not len(rows := rows[starts[parents[nodes[rows]]] == starts[nodes[rows]]]):
            break
        nodes[rows] = parents[nodes[rows]]
    is_evaluation[nodes] = True
    holders = np.flatnonzero(is_evaluation)
    forwards, is_earlier = np.full(len(holders), -1), starts[sources] < starts[nodes]
    forwards[holders.searchsorted(nodes[is_earlier])] = sources[is_earlier]
    return Backward(holders, forwards)


def sequence_numbers(args: Args, rows: Ints) -> Ints:
    """The sequence number in each of these rows of `args`, or -1."""
    different, places = np.unique(rows, return_inverse=True)
    batches = np.split(different, range(_BATCH_ROWS, len(different), _BATCH_ROWS))
    found = [pc.struct_field(pc.extract_regex(args.take(batch), _SEQUENCE), 0).cast(pa.int64()) for batch in batches]
    return numbers(pa.concat_arrays(found))[places]


def _by_sequence(
    slices: pa.Table, tracks: list[Track], args: Args, operators: Ints, is_evaluation: np.ndarray
) -> tuple[Ints, Ints]:
    """Forward operators and their nodes. Earlier operators share a node's number, and the last one is its own."""
    parents, starts, track_of = (numbers(slices[name]) for name in ("parent", "start_ns", "track"))
    sequences = sequence_numbers(args, numbers(slices["args"])[operators])
    operators, sequences = operators[sequences >= 0], sequences[sequences >= 0]
    groups = key(np.array([track.run for track in tracks])[track_of[operators]], sequences)
    is_node = is_evaluation[parents[operators]] | is_evaluation[operators]
    nodes, sources = operators[is_node], np.full(np.count_nonzero(is_node), -1)
    # Each thread counts for itself. A backward thread runs forward operators only when it recomputes them.
    for is_candidate in (~np.isin(track_of[operators], track_of[nodes]), ~is_node):
        others = operators[is_candidate]
        found = lookup(others, latest(groups[is_candidate], starts[others], groups[is_node], starts[nodes]))
        sources = np.where(sources < 0, found, sources)
    return sources[sources >= 0], nodes[sources >= 0]
