"""A host loop that loads a batch, launches a step as fast as it can, and waits for the result."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints
from npuscope.columns.sorting import first_of_group
from npuscope.demo.capture import records
from npuscope.demo.capture.files import PROCESS, CaptureFiles, host_ticks
from npuscope.demo.capture.work import Schedule

_LAUNCH_PERIOD_NS, _BETWEEN_CALLS_NS, _WAKING_NS = 16_000, 5_000, 30_000


class HostCall(NamedTuple):
    """One framework operator in each iteration."""

    name: str
    call_stack: str
    starts: Ints
    ends: Ints


class Loop(NamedTuple):
    timing: Schedule
    loading: HostCall
    reading: HostCall


def loop_of(timing: Schedule, loading_ns: int) -> Loop:
    """Puts the loading before each iteration, and moves each launch as early as the host can make it."""
    delays = (timing.iteration + 1) * loading_ns
    latest, starts, ends = (times + delays for times in (timing.launch, timing.start, timing.end))
    firsts = np.flatnonzero(first_of_group(timing.iteration))
    launch = np.minimum(latest, latest[firsts][timing.iteration] + timing.work * _LAUNCH_PERIOD_NS)
    loaded = launch[firsts] - _BETWEEN_CALLS_NS
    asked, done = np.maximum.reduceat(launch, firsts) + _LAUNCH_PERIOD_NS, np.maximum.reduceat(ends, firsts)
    return Loop(
        timing._replace(launch=launch, start=starts, end=ends),
        HostCall(
            "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__",
            "serve.py(109): main",
            loaded - loading_ns,
            loaded,
        ),
        HostCall("aten::_local_scalar_dense", "serve.py(114): main", asked, done + _WAKING_NS),
    )


def write_synchronising(files: CaptureFiles, reading: HostCall) -> None:
    """The runtime call in which reading the result waits for the device."""
    times = {"tick": host_ticks(reading.starts + 1_000), "end": host_ticks(reading.ends - 1_000)}
    kind = files.type(records.ACL_LEVEL, "aclrtSynchronizeStream")
    files.host(records.API, len(reading.starts), thread=PROCESS, level=records.ACL_LEVEL, type=kind, **times)
