"""Small random plans, executed byte by byte in every order that their streams allow. It shares no code with the checks.

Each write stamps its bytes with the name of its tensor. A plan is corrupt if some read meets another stamp.
"""

import random
from typing import NamedTuple

from tests.checks.simulation import ancestors
from tests.synthetic.plan_builder import PlanBuilder, at

NO_TASK = {"_output_reuse_input": True, "_no_task": True}


class Held(NamedTuple):
    port: object
    start: int
    size: int
    stamps: frozenset
    """The address and stamp of each byte, as a reader should find them."""


class Program:
    def __init__(self, seed, moves, reuse=0.0):
        self.choices, self.plan, self.reuse = random.Random(seed), PlanBuilder(), reuse
        self.streams = self.choices.choice([[0], [0], [0, 1], [0, 0, -1]])
        self.top, self.held, self.unread, self.actions = 0, [], [], []
        self.kernel()
        for _ in range(self.choices.randrange(1, 5)):
            getattr(self, self.choices.choice(moves))()
        while self.unread:
            self._add([], [self.choices.choice(self.unread)])

    def kernel(self, start=None, size=8, attrs=None):
        return self._write(self._allocate(size) if start is None else start, size, self._some(), attrs=attrs)

    def read(self):
        self._add([], [self._pick()])

    def in_place(self):
        source = self._pick()
        self._write(source.start, source.size, [source, *self._some()], count=1 + (self.choices.random() < 0.1), slot=0)

    def view(self):
        source = self._pick()
        output = self._tensor(source.start, source.size, reuse_input_index=0)
        self._hold(source._replace(port=self._add([output], [source], runs=False, type="Squeeze")))

    def concat(self):
        start, second = self._allocate(16), self.choices.choice([8, 8, 8, 8, 7, 4])
        parts = [self.kernel(start + at, 8, {"_output_offset_list_for_continuous": [at]}) for at in (0, second)]
        attrs = NO_TASK | {"_no_padding_continuous_input": True}
        port = self._add([self._tensor(start, second + 8)], parts, runs=False, attrs=attrs)
        self._hold(Held(port, start, second + 8, parts[0].stamps | parts[1].stamps))

    def split(self):
        source = self._pick()
        if source.size > 1:
            cut = self.choices.randrange(1, source.size)
            ranges = [(source.start, cut), (source.start + cut, source.size - cut)]
            attrs = NO_TASK | {"_no_padding_continuous_output": True}
            port = self._add([self._tensor(*found) for found in ranges], [source], runs=False, attrs=attrs)
            for index, (start, size) in enumerate(ranges):
                stamps = frozenset(stamp for stamp in source.stamps if start <= stamp[0] < start + size)
                self._hold(Held(port._replace(port=index), start, size, stamps))

    def atomic(self):
        start = self._allocate(8)
        ranges = [(start, 8), (self.choices.randrange(self.top), self.choices.randrange(8))]
        cleaner = self._add([], [], type="MemSet", workspaces=ranges)
        zeros = {(address, "zero") for low, size in ranges for address in range(low, low + size)}
        self.actions[-1] = ([], [zeros], [])
        if self.choices.random() < 0.5:
            self.read()
        self._write(start, 8, [], after=[cleaner], attrs={"atomic_output_index": [0]})
        self.actions[-1] = ({(address, "zero") for address in range(start, start + 8)}, [], self.actions[-1][1])

    def is_corrupt(self):
        before = ancestors(self.plan.graph.nodes)
        pending, seen = [(frozenset(), frozenset())], set()
        while pending:
            done, stamps = pending.pop()
            for index, (reads, writes, overwrites) in enumerate(self.actions):
                if index not in done and before[index] <= done:
                    memory = dict(stamps)
                    # A kernel may write an ordinary output before it reads, but reads a byte before overwriting it.
                    memory.update(stamp for written in writes for stamp in written)
                    if any(memory.get(address) != stamp for address, stamp in reads):
                        return True
                    memory.update(stamp for written in overwrites for stamp in written)
                    if (state := (done | {index}, frozenset(memory.items()))) not in seen:
                        seen.add(state)
                        pending.append(state)
        return False

    def _write(self, start, size, reads, count=1, slot=None, **fields):
        port = self._add([self._tensor(start, size, reuse_input_index=slot)] * count, reads, **fields)
        for index in range(count):
            stamps = frozenset((address, (port.node, index)) for address in range(start, start + size))
            self.actions[-1][1 if slot is None else 2].append(stamps)
            self._hold(Held(port._replace(port=index), start, size, stamps))
        return self.held[-1]

    def _add(self, outputs, reads, runs=True, **fields):
        self.unread = [held for held in self.unread if held not in reads]
        self.actions.append(([stamp for held in reads for stamp in held.stamps if runs], [], []))
        stream = self.choices.choice(self.streams)
        ports = [held.port for held in reads]
        return self.plan.add(f"n{len(self.actions)}", *outputs, reads=ports, stream=stream, **fields)

    def _hold(self, held):
        self.held.append(held)
        self.unread.append(held)

    def _pick(self):
        return self.choices.choice(self.held[-3:])

    def _some(self):
        return [self._pick()] if self.held and self.choices.random() < 0.4 else []

    def _allocate(self, size):
        if self.top and self.choices.random() < self.reuse:
            return self.choices.randrange(self.top)
        self.top += 2 * size
        return self.top - 2 * size

    @staticmethod
    def _tensor(start, size, **fields):
        return at(start, size, data_type="DT_UINT8", stored_size=size, **fields)
