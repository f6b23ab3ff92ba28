"""A discrete-event simulator. An actor is a generator that yields nanoseconds to sleep, or a signal to wait for."""

import heapq
import itertools
from collections import deque


class Loop:
    def __init__(self):
        self.now = 0
        self._heap, self._tickets = [], itertools.count()

    def start(self, actor, delay=0):
        heapq.heappush(self._heap, (self.now + delay, next(self._tickets), actor))

    def run(self):
        while self._heap:
            self.now, _, actor = heapq.heappop(self._heap)
            wanted = next(actor, None)
            if isinstance(wanted, int):
                self.start(actor, wanted)
            elif wanted is not None and wanted.is_set:
                self.start(actor)
            elif wanted is not None:
                wanted.waiting.append(actor)


class Signal:
    def __init__(self, loop):
        self.is_set, self.waiting, self._loop = False, [], loop

    def set(self):
        self.is_set = True
        while self.waiting:
            self._loop.start(self.waiting.pop(0))


class Fifo:
    """An item keeps its place until its consumer is done with it. Each wait returns whether it had to wait."""

    def __init__(self, loop, places):
        self.items, self.most_items = deque(), 0
        self._loop, self._places, self._changed = loop, places, Signal(loop)

    def room(self):
        return self._until(lambda: len(self.items) < self._places)

    def filled(self):
        return self._until(lambda: self.items)

    def emptied(self):
        return self._until(lambda: not self.items)

    def put(self, item):
        self.items.append(item)
        self.most_items = max(self.most_items, len(self.items))
        self._announce()

    def finish(self):
        self.items.popleft()
        self._announce()

    def _until(self, holds):
        waited = False
        while not holds():
            waited = True
            yield self._changed
        return waited

    def _announce(self):
        changed, self._changed = self._changed, Signal(self._loop)
        changed.set()
