"""torch_npu's task queue: the program enqueues an operator, and another thread dequeues and launches it."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, equals, numbers
from npuscope.columns.sorting import inverse
from npuscope.schema.vocabulary import DEQUEUE, TASK_QUEUE
from npuscope.step_time.host import Host
from npuscope.step_time.segments import disjoint
from npuscope.storage.profile import Profile


class Queue(NamedTuple):
    """The dequeues of all lanes, in order."""

    slices: Ints
    starts: Ints
    ends: Ints
    enqueues: Ints
    """The slice that enqueued it, or -1."""


def queue_of(profile: Profile, host: Host) -> Queue:
    slices, flows = profile.tables["slices"], profile.tables["flows"]
    dequeues = host.on_lanes(equals(slices["category"], DEQUEUE))
    rows, starts, ends = disjoint(*host.spans(dequeues))
    arrows = equals(flows["kind"], TASK_QUEUE)
    sources, targets = numbers(flows["source"])[arrows], numbers(flows["target"])[arrows]
    places = inverse(dequeues[rows], len(slices))[targets]
    is_usable = (places >= 0) & (host.lanes(sources) >= 0) & (host.lanes(sources) != host.lanes(targets))
    enqueues = np.full(len(rows), -1)
    enqueues[places[is_usable]] = sources[is_usable]
    return Queue(dequeues[rows], starts, ends, enqueues)
