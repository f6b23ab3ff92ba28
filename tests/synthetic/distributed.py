"""A synthetic distributed job, simulated signal by signal. It knows nothing of how a straggler is found."""

import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

US, MS = 1000, 10**6
SIGNAL_NS, LATENCY_NS = 700, 3 * US
BYTES_A_NS = 20
HOST_RANKS = 8
ACTIVATION_BYTES = 1_000_000


class Group(NamedTuple):
    name: str
    role: str
    ranks: tuple[int, ...]
    algorithm: str = "mesh"


class Request(NamedTuple):
    group: Group
    operation: str
    bytes: int
    peer: int | None = None
    receives: bool = True


class Piece(NamedTuple):
    name: str
    plane: int
    peer: int
    """A position in the group."""
    start: int
    end: int
    bytes: int = 0


class Call(NamedTuple):
    request: Request
    step: int
    start: int
    end: int
    pieces: list[Piece]


@dataclass
class Rank:
    now: int = 0
    step: int = 1
    kernels: list[tuple[int, int]] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    step_ends: list[int] = field(default_factory=list)


@dataclass
class Job:
    """Ranks are in Megatron's order: `width` of them share a layer, then come the replicas, then the stages."""

    width: int = 8
    replicas: int = 1
    stages: int = 1
    algorithm: str = "mesh"
    seed: int = 0
    steps: int = 2
    layers: int = 3
    batches: int = 1
    layer_ns: int = 4 * MS
    layer_bytes: int = 32_000_000
    jitter: float = 0.02
    batched_sends: bool = True
    slow_ranks: dict[int, float] = field(default_factory=dict)
    slow_links: dict[tuple[int, int], float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.size = self.width * self.replicas * self.stages
        stage_size, world = self.width * self.replicas, range(self.size)
        layouts = {
            "tp": ([world[first : first + self.width] for first in world[:: self.width]], self.algorithm),
            "dp": (
                [
                    world[stage + first : stage + stage_size : self.width]
                    for stage in world[::stage_size]
                    for first in range(self.width)
                ],
                "ring",
            ),
            "pp": ([world[first::stage_size] for first in range(stage_size)], "mesh"),
            "default_group": ([world] if self.stages > 1 else [], "doubling"),
        }
        self.groups: list[dict[str, Group]] = [{} for _ in world]
        sets = [(role, ranks, kind) for role, (some, kind) in layouts.items() for ranks in some if len(ranks) > 1]
        for number, (role, ranks, kind) in enumerate(sets):
            group = Group(f"group_name_{number}", role, tuple(ranks), kind)
            for rank in ranks:
                self.groups[rank][role] = group
        self.ranks = [Rank() for _ in world]
        self._simulate()

    def _program(self, rank: int) -> Iterator[Request]:
        groups, state, noise = self.groups[rank], self.ranks[rank], random.Random(f"{self.seed} {rank}")
        stride = self.size // self.stages
        for state.step in range(1, self.steps + 1):
            for direction in (1, -1)[: 1 + (self.stages > 1)]:
                source, target = rank - direction * stride, rank + direction * stride
                for _ in range(self.batches):
                    if self.stages > 1 and 0 <= source < self.size:
                        yield Request(
                            groups["pp"], "batchSendRecv" if self.batched_sends else "receive", ACTIVATION_BYTES, source
                        )
                    for _ in range(self.layers):
                        length = round(self.layer_ns * self.slow_ranks.get(rank, 1) * noise.gauss(1, self.jitter))
                        state.kernels.append((state.now + US, length))
                        state.now += length + 2 * US
                        if "tp" in groups:
                            yield Request(groups["tp"], "allReduce", self.layer_bytes)
                    if self.stages > 1 and 0 <= target < self.size:
                        operation = "batchSendRecv" if self.batched_sends else "send"
                        yield Request(groups["pp"], operation, ACTIVATION_BYTES, target, receives=False)
            if "dp" in groups:
                yield Request(groups["dp"], "reduceScatter", 2_000_000 * self.replicas)
            if "default_group" in groups:
                yield Request(groups["default_group"], "allReduce", 8)
            state.now += 20 * US
            state.step_ends.append(state.now)

    def _simulate(self) -> None:
        programs = [self._program(rank) for rank in range(self.size)]
        waiting: dict[object, dict[int, Request]] = defaultdict(dict)
        running = list(range(self.size))
        while running:
            rank = running.pop()
            if (request := next(programs[rank], None)) is None:
                continue
            members = request.group.ranks if request.peer is None else tuple(sorted((rank, request.peer)))
            place = request.group.name, request.peer is None or members
            waiting[place][rank] = request
            if len(waiting[place]) == len(members):
                _Meeting(self, waiting.pop(place)).run()
                running += members
        assert not waiting


class _Meeting:
    """One collective. Each plane of each rank has its own clock."""

    def __init__(self, job: Job, requests: dict[int, Request]) -> None:
        self.job, self.requests, self.ranks = job, requests, sorted(requests)
        self.request = requests[self.ranks[0]]
        self.positions = {rank: position for position, rank in enumerate(self.request.group.ranks)}
        self.clocks = {(rank, plane): job.ranks[rank].now + US for rank in requests for plane in range(HOST_RANKS)}
        self.pieces: dict[int, list[Piece]] = {rank: [] for rank in requests}

    def run(self) -> None:
        ranks, count, share = self.ranks, len(self.ranks), max(self.request.bytes // len(self.ranks), 4)

        def towards(distance: int, plane: int = 1) -> list[tuple[int, int, int]]:
            return [(rank, ranks[(place + distance) % count], plane) for place, rank in enumerate(ranks)]

        if self.request.peer is not None:
            self.handshake(towards(1))
            self.move([link for link in towards(1) if self.requests[link[0]].receives], self.request.bytes)
            self.handshake(towards(1))
        elif self.request.group.algorithm == "mesh":
            links = [link for distance in range(1, count) for link in towards(distance, distance)]
            self.handshake(links)
            self.join()
            self.move(links, 2 * share)
            self.handshake(links)
        elif self.request.group.algorithm == "ring":
            self.handshake(towards(1) + towards(-1) * (count > 2))
            for _ in range((count - 1) * (2 if self.request.operation == "allReduce" else 1)):
                self.move(towards(-1), share)
                self.handshake(towards(1) + towards(-1) * (count > 2))
        else:
            for bit in range((count - 1).bit_length()):
                links = [(rank, ranks[place ^ 1 << bit], 1) for place, rank in enumerate(ranks)]
                self.handshake(links)
                self.move(links, share)
        self.join()
        for rank, request in self.requests.items():
            state, end = self.job.ranks[rank], self.clocks[rank, 0] + US
            state.calls.append(Call(request, state.step, state.now, end, self.pieces[rank]))
            state.now = end

    def add(self, name: str, rank: int, peer: int, plane: int, end: int, size: int = 0) -> None:
        self.pieces[rank].append(Piece(name, plane, self.positions[peer], self.clocks[rank, plane], end, size))
        self.clocks[rank, plane] = end + 100

    def handshake(self, links: list[tuple[int, int, int]]) -> None:
        """Each rank signals its peers, and then waits for their signals."""
        signals = {}
        for rank, peer, plane in links:
            signals[rank, peer] = self.clocks[rank, plane] + SIGNAL_NS
            self.add("Notify_Record", rank, peer, plane, signals[rank, peer])
        for rank, peer, plane in links:
            self.add("Notify_Wait", rank, peer, plane, max(self.clocks[rank, plane], signals[peer, rank]) + 20)

    def move(self, links: list[tuple[int, int, int]], size: int) -> None:
        for rank, peer, plane in links:
            taken = LATENCY_NS + round(size / BYTES_A_NS * self.job.slow_links.get((rank, peer), 1))
            self.add("Reduce_Inline", rank, peer, plane, self.clocks[rank, plane] + taken, size)

    def join(self) -> None:
        for rank in self.ranks:
            latest = max(self.clocks[rank, plane] for plane in range(HOST_RANKS))
            self.clocks.update({(rank, plane): latest for plane in range(HOST_RANKS)})
