"""Which nodes are sure to run before which, across streams.

Every node carries a vector clock: for each stream, the latest of its nodes that is known to have run. A node that
waits for no other stream shares the clock of the node before it, so the cost follows the synchronisations.
"""

import heapq
from collections.abc import Iterator, Sequence

from npuscope.errors import LimitExceeded
from npuscope.memory_plan.attributes import Malformed, integer
from npuscope.memory_plan.kinds import is_kernel_without_stream
from npuscope.memory_plan.sites import Body, Site, walk

Clock = dict[int, int]

NO_CHAIN = -1
CLOCK_ENTRIES, CLOCK_ENTRIES_PER_NODE = 4_000_000, 64

_SENDS = {"Send": "event_id", "SendNotify": "notify_id"}
_RECEIVES = {"Recv": "event_id", "RecvNotify": "notify_id"}


class Order:
    """A *moment* is a node's execution, or the end of a parent's subgraphs. Moments are numbered in topological order.

    A *chain* is a stream, or several that run one after another. A node with no stream and no kernel is on none.
    """

    def __init__(self, top: Body, sites: Sequence[Site]) -> None:
        visits = list(walk(top, by_id=True))
        starts, ends = [0] * len(sites), [0] * len(sites)
        for visit, (site, leaving) in enumerate(visits):
            ends[site.node_step] = visit
            if not leaving:
                starts[site.node_step] = visit
        streams = [_stream(site, leaving) for site, leaving in visits]
        earlier = _direct_predecessors(visits, streams, starts, ends)
        sequence = _topological_order(earlier, visits)
        moments = [0] * len(visits)
        for moment, visit in enumerate(sequence):
            moments[visit] = moment
        self._starts = [moments[visit] for visit in starts]
        self._ends = [moments[visit] for visit in ends]
        self.sites = [visits[visit][0] for visit in sequence]
        self.chains: list[int] = []
        self.clocks: list[Clock] = []
        self._compute_clocks([streams[v] for v in sequence], ([moments[e] for e in earlier[v]] for v in sequence))

    def start(self, site: Site) -> int:
        return self._starts[site.node_step]

    def end(self, site: Site) -> int:
        return self._ends[site.node_step]

    def before(self, first: int, second: int) -> bool:
        """Whether moment `first`, which must be on a chain, is strictly before `second` in every execution."""
        chain = self.chains[first]
        return first < second if chain == self.chains[second] else first <= self.clocks[second].get(chain, -1)

    def _compute_clocks(self, streams: list[int | None], predecessors: Iterator[list[int]]) -> None:
        chains, clocks = self.chains, self.clocks
        stream_chains: dict[int, int] = {}
        stream_ends = {stream: moment for moment, stream in enumerate(streams) if stream is not None}
        open_ends = set(stream_ends.values())
        budget = CLOCK_ENTRIES + CLOCK_ENTRIES_PER_NODE * len(streams)
        empty: Clock = {}
        for moment, (stream, earlier) in enumerate(zip(streams, predecessors, strict=True)):
            earlier.sort(reverse=True)
            if stream is not None and stream not in stream_chains:
                finished = next((other for other in earlier if other in open_ends), None)
                stream_chains[stream] = moment if finished is None else chains[finished]
                open_ends.discard(finished)
            chain = NO_CHAIN if stream is None else stream_chains[stream]
            inherited = clock = next((clocks[other] for other in earlier if chains[other] == chain), empty)
            for other in earlier:
                theirs = chains[other]
                if theirs == NO_CHAIN:
                    if clocks[other] is clock or not clocks[other]:
                        continue
                elif theirs == chain or clock.get(theirs, -1) >= other:
                    continue
                if clock is inherited:
                    clock = dict(inherited)
                    budget -= len(clock)
                budget -= len(clocks[other])
                clock.update([(key, at) for key, at in clocks[other].items() if at > clock.get(key, -1)])
                if theirs != NO_CHAIN:
                    clock[theirs] = other
                if budget < 0:
                    raise LimitExceeded(f"its {len(stream_ends):,} streams wait for one another too often to follow")
            chains.append(chain)
            clocks.append(clock)


def _stream(site: Site, leaving: bool) -> int | None:
    if site.node.stream_id >= 0:
        return site.node.stream_id
    # Every moment that uses memory needs a chain: the end of a loop, and a kernel that has no stream.
    return -1 - site.node_step if leaving or is_kernel_without_stream(site.node) else None


def _direct_predecessors(
    visits: list[tuple[Site, bool]], streams: list[int | None], starts: list[int], ends: list[int]
) -> list[list[int]]:
    earlier: list[list[int]] = []
    latest: dict[int, int] = {}
    for visit, ((site, leaving), stream) in enumerate(zip(visits, streams, strict=True)):
        if leaving:
            found = [starts[site.node_step], *(ends[inner.node_step] for body in site.bodies for inner in body.sites)]
        else:
            found = [ends[source.site.node_step] for source in site.sources if source]
            found += [ends[control.node_step] for control in site.controls]
            if site.body.parent:
                found.append(starts[site.body.parent.node_step])
        if stream is not None:
            if stream in latest:
                found.append(latest[stream])
            latest[stream] = visit
        earlier.append(found)
    for send, receive in _events(visits):
        earlier[receive].append(send)
    return earlier


def _events(visits: list[tuple[Site, bool]]) -> Iterator[tuple[int, int]]:
    """No edge joins a Send to its Recv. A Recv takes the nearest earlier Send of its id, or else the first one."""
    sent: dict[tuple[str, int | None], int] = {}
    waiting: dict[tuple[str, int | None], list[int]] = {}
    for visit, (site, _) in enumerate(visits):
        node = site.node
        attribute = _SENDS.get(node.type) or _RECEIVES.get(node.type)
        if attribute is None or attribute not in node.attrs:
            continue
        event = (attribute, integer(node, attribute))
        if node.type in _SENDS:
            sent[event] = visit
            yield from ((visit, receive) for receive in waiting.pop(event, ()))
        elif event in sent:
            yield sent[event], visit
        else:
            waiting.setdefault(event, []).append(visit)


def _topological_order(earlier: list[list[int]], visits: list[tuple[Site, bool]]) -> list[int]:
    """Sorts the visits as close to id order as the edges allow."""
    later: list[list[int]] = [[] for _ in earlier]
    for visit, found in enumerate(earlier):
        for other in found:
            later[other].append(visit)
    unmet = [len(found) for found in earlier]
    ready = [visit for visit, count in enumerate(unmet) if not count]
    sequence = []
    while ready:
        sequence.append(visit := heapq.heappop(ready))
        for other in later[visit]:
            unmet[other] -= 1
            if not unmet[other]:
                heapq.heappush(ready, other)
    if len(sequence) < len(earlier):
        seen: set[int] = set()
        visit = next(visit for visit, count in enumerate(unmet) if count)
        while visit not in seen:
            seen.add(visit)
            visit = next(other for other in earlier[visit] if unmet[other])
        raise Malformed(f"{visits[visit][0].node.name} waits for itself, through a cycle of edges, events and streams")
    return sequence
