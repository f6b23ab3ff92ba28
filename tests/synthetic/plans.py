"""Large synthetic memory plans that are sound."""

import random
from collections import defaultdict
from typing import Any, NamedTuple

from npuscope.memory_plan.kinds import NO_PADDING_INPUT, NO_PADDING_OUTPUT, OUTPUT_REUSES_INPUT, round_up
from npuscope.schema.graph import Model, Port
from npuscope.schema.tensor_sizes import usual_stored_size
from tests.synthetic.plan_builder import Placed, PlanBuilder, at


def sound_plan(node_count: int, streams: int = 8, seed: int = 0) -> Model:
    """About `node_count` nodes whose memory is reused within streams and, after events, across them.

    It has residual edges, weights, workspaces, in-place kernels, concats, collectives and atomic outputs.
    """
    planner = _Planner(streams, random.Random(seed))
    moves = [planner.kernel, planner.hand_over, planner.in_place, planner.concat, planner.collective, planner.atomic]
    while len(planner.plan.graph.nodes) < node_count - streams - 1:
        (move,) = planner.choices.choices(moves, (70, 12, 6, 4, 4, 4))
        move(planner.choices.randrange(streams))
    return planner.finish()


def plan_with_namesakes() -> Model:
    """A node `b` in a subgraph, and another after it."""
    inner, plan = PlanBuilder("inner"), PlanBuilder()
    data = inner.add("in", at(0, 100), type="Data", attrs={"_parent_node_index": 0})
    inner.results(inner.add("b", at(512, 100), reads=[data], workspaces=[(1024, 256)]))
    call = plan.add("call", at(512, 100), type="PartitionedCall", reads=[plan.add("a", at(0, 100))], subgraphs=[inner])
    plan.add("b", at(0, 100), reads=[call])
    return plan.model(1536)


class _Held(NamedTuple):
    port: Port
    rows: int
    offset: int
    length: int
    """0 for memory that is never given back."""


class _Planner:
    """Each stream owns its live tensors and its free memory. Only an event moves a tensor, with its memory."""

    WIDTH, ROWS, LIVE = 256, (8, 16, 24, 64, 96, 128, 512), 4
    TYPES = ("MatMulV2", "Add", "LayerNorm", "Gelu", "Transpose", "SoftmaxV2", "Cast", "Mul")

    def __init__(self, streams: int, choices: random.Random) -> None:
        self.plan, self.choices, self.top = PlanBuilder(), choices, 0
        self.free: list[defaultdict[int, list[int]]] = [defaultdict(list) for _ in range(streams)]
        self.live: list[list[_Held]] = []
        for stream in range(streams):
            offset = self._grow(self._length(64))
            self.live.append([_Held(self._add("Data", stream, at(offset, 64, self.WIDTH)), 64, offset, 0)])

    def kernel(self, stream: int) -> None:
        kind, rows = self.choices.choice(self.TYPES), self.choices.choice(self.ROWS)
        reads = self._reads(stream)
        if kind == "MatMulV2":
            reads.append(self._add("Const", -1, at(0, self.WIDTH, self.WIDTH)))
        offset = self._take(stream, self._length(rows))
        scratch = [(self._take(stream, 4096), 4096)] if kind in ("LayerNorm", "SoftmaxV2") else []
        port = self._add(kind, stream, at(offset, rows, self.WIDTH), reads=reads, workspaces=scratch)
        self.free[stream][4096] += [offset for offset, _ in scratch]
        self._hold(stream, _Held(port, rows, offset, self._length(rows)))

    def hand_over(self, stream: int) -> None:
        sender = self.choices.randrange(len(self.live))
        if sender != stream and len(self.live[sender]) > 1:
            self.plan.event(len(self.plan.graph.nodes), sender, stream)
            self._hold(stream, self.live[sender].pop(0))
            self.kernel(stream)

    def in_place(self, stream: int) -> None:
        held = self.live[stream].pop()
        output = at(held.offset, held.rows, self.WIDTH, reuse_input_index=0)
        self._hold(stream, held._replace(port=self._add("Relu", stream, output, reads=[held.port])))

    def concat(self, stream: int) -> None:
        rows, half, length = 128, 64, self._length(128)
        offset = self._take(stream, length)
        pieces = self._pair(stream, half, offset, half * self.WIDTH * 4)
        port = self._add("ConcatD", stream, at(offset, rows, self.WIDTH), reads=pieces, attrs=CONCAT)
        self._hold(stream, _Held(port, rows, offset, length))

    def collective(self, stream: int) -> None:
        rows, length = 16, self._length(16)
        inputs, offset = self._take(stream, 2 * length), self._take(stream, length)
        pieces, output = self._pair(stream, rows, inputs, length), at(offset, rows, self.WIDTH)
        port = self._add("HcomAllReduce", stream, output, reads=pieces, attrs={"continuous_input": True})
        self.free[stream][2 * length].append(inputs)
        self._hold(stream, _Held(port, rows, offset, length))

    def atomic(self, stream: int) -> None:
        rows, length = 8, self._length(8)
        offset = self._take(stream, length)
        cleaner = self._add("MemSet", stream, workspaces=[(offset, length)])
        output, attrs = at(offset, rows, self.WIDTH), {"atomic_output_index": [0]}
        port = self._add("ReduceSum", stream, output, reads=self._reads(stream), after=[cleaner], attrs=attrs)
        self._hold(stream, _Held(port, rows, offset, length))

    def finish(self) -> Model:
        results = [
            self._add("Cast", stream, at(self._grow(self._length(8)), 8, self.WIDTH), reads=self._reads(stream))
            for stream in range(len(self.live))
        ]
        self._add("NetOutput", 0, reads=results)
        return self.plan.model(self.top)

    def _add(self, kind: str, stream: int, *outputs: Placed, **fields: Any) -> Port:
        position = len(self.plan.graph.nodes)
        return self.plan.add(f"layer_{position // 50}/{kind}_{position}", *outputs, type=kind, stream=stream, **fields)

    def _pair(self, stream: int, rows: int, offset: int, stride: int) -> list[Port]:
        outputs = (at(start, rows, self.WIDTH) for start in (offset, offset + stride))
        return [self._add("Mul", stream, output, reads=self._reads(stream)) for output in outputs]

    def _reads(self, stream: int) -> list[Port]:
        live = self.live[stream]
        return list(dict.fromkeys([live[-1].port, self.choices.choice(live).port]))

    def _length(self, rows: int) -> int:
        return round_up(usual_stored_size(rows * self.WIDTH * 4))

    def _grow(self, length: int) -> int:
        self.top += length
        return self.top - length

    def _take(self, stream: int, length: int) -> int:
        free = self.free[stream][length]
        return free.pop() if free else self._grow(length)

    def _hold(self, stream: int, held: _Held) -> None:
        self.live[stream].append(held)
        if len(self.live[stream]) > self.LIVE:
            oldest = self.live[stream].pop(0)
            self.free[stream][oldest.length].append(oldest.offset)


CONCAT = {NO_PADDING_INPUT: True, OUTPUT_REUSES_INPUT: True, "_no_task": True}
SPLIT = {NO_PADDING_OUTPUT: True, OUTPUT_REUSES_INPUT: True, "_no_task": True}
