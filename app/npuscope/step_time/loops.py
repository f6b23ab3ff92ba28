"""The passes over the graph that are sequential by nature.

Node n's edges are `firsts[n]:firsts[n + 1]`.
"""

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Ints, Mask
from npuscope.runtime.compiled import compiled

Rows = NDArray[np.int32]
Reals = NDArray[np.float64]

_ROWS, _INTS, _REALS, _MASK = (np.empty(0, kind) for kind in (np.int32, np.int64, np.float64, np.bool_))
_LONGEST_SEARCH = 1 << 14
"""More than any queue holds. Only a wrong clock makes a search longer, and then there is no answer to find."""
_LATEST = 2.0**53


@compiled(_INTS, _INTS, _INTS, _INTS, _INTS, _INTS, _INTS)
def find_last_done(
    launched: Ints, streams: Ints, stream_runs: Ints, floors: Ints, before: Ints, own_streams: Ints, found: Ints
) -> None:
    """Moves each of `found` back to the first work that was launched in time and is on another stream, or to -1.

    `stream_runs` holds the first row of each row's run of one stream, and `floors` the last row to look at.
    """
    for query in range(len(found)):
        row, found[query] = found[query], -1
        for _ in range(_LONGEST_SEARCH):
            if row < floors[query]:
                break
            if streams[row] == own_streams[query]:
                row = stream_runs[row] - 1
            elif launched[row] < before[query]:
                found[query] = row
                break
            else:
                row -= 1


@compiled(_ROWS, _ROWS, _MASK, _ROWS, _ROWS, _MASK, _ROWS)
def sort_nodes(
    firsts: Rows, sources: Rows, is_inferred: Mask, cursors: Rows, stack: Rows, is_open: Mask, order: Rows
) -> int:
    """Fills `order` so that each node follows its sources, by depth-first search. `cursors` starts as `firsts`.

    Breaks each cycle at an inferred edge, whose source becomes -1, and returns how many it broke.
    """
    done = broken = 0
    for root in range(len(order)):
        if cursors[root] < 0:
            continue
        top, stack[0], is_open[root] = 0, root, True
        while top >= 0:
            node = stack[top]
            edge = cursors[node]
            if edge == firsts[node + 1]:
                order[done], cursors[node], is_open[node] = node, -1, False
                done += 1
                top -= 1
            elif sources[edge] < 0 or cursors[sources[edge]] < 0:
                cursors[node] += 1
            elif is_open[sources[edge]]:
                while stack[top] != sources[edge] and not is_inferred[cursors[stack[top]]]:
                    is_open[stack[top]] = False
                    top -= 1
                sources[cursors[stack[top]]] = -1
                broken += 1
            else:
                top += 1
                stack[top], is_open[sources[edge]] = sources[edge], True
    return broken


@compiled(_ROWS, _INTS, _ROWS)
def find_least(firsts: Rows, values: Ints, least: Rows) -> None:
    """Each node's first edge with the least value, or -1."""
    for node in range(len(least)):
        least[node] = -1
        for edge in range(firsts[node], firsts[node + 1]):
            if least[node] < 0 or values[edge] < values[least[node]]:
                least[node] = edge


@compiled(_ROWS, _ROWS, _ROWS, _INTS, _INTS, _REALS, _REALS, _INTS)
def replay(
    order: Rows, firsts: Rows, sources: Rows, lags: Ints, slacks: Ints, factors: Reals, wholes: Reals, moves: Ints
) -> None:
    """Fills `moves` with how much later than recorded each node happens. Clocks of different ranks never meet.

    `factors` scales the positive lags into a node. `wholes` scales its whole distance from its first edge's source.
    """
    for node in order:
        first, move = firsts[node], 0
        for edge in range(first, firsts[node + 1]):
            arrival = moves[sources[edge]] - slacks[edge]
            if lags[edge] > 0:
                arrival += round(min(lags[edge] * factors[node], _LATEST)) - lags[edge]
            move = arrival if edge == first else max(move, arrival)
        if wholes[node] != 1 and first < firsts[node + 1]:
            length = lags[first] + slacks[first] + move - moves[sources[first]]
            move += round(min(length * wholes[node], _LATEST)) - length
        moves[node] = min(move, int(_LATEST))


@compiled(_ROWS, _INTS, _INTS, _INTS, _INTS, np.empty((0, 4), np.int64))
def walk_back(previous: Rows, spans: Ints, nodes: Ints, ends: Ints, starts: Ints, pieces: Ints) -> int:
    """Covers each window from its end, where its node is, back to its start. Returns the number of pieces.

    While there is room, it writes each piece's node, start and end, and the time at which the walk reached that node.
    The node of a piece that nothing explains is -1.
    """
    count = 0
    for walk in range(len(nodes)):
        node, time, uncovered, detour = nodes[walk], ends[walk], ends[walk], 0
        while uncovered > starts[walk]:
            is_lost = previous[node] < 0 or detour > _LONGEST_SEARCH
            reached = starts[walk] if is_lost else max(time - spans[node], starts[walk])
            detour = detour + 1 if reached > uncovered else 0
            if reached < uncovered:
                if count < len(pieces):
                    pieces[count, 0], pieces[count, 1] = -1 if is_lost else node, reached
                    pieces[count, 2], pieces[count, 3] = uncovered, time
                count, uncovered = count + 1, reached
            node, time = previous[node], reached
    return count
