"""A profile's dependency graph, which is built when it is first asked for."""

from typing import Literal

import numpy as np

from npuscope.columns.arrays import numbers
from npuscope.services.collectives import _matched
from npuscope.step_time.collectives import Waits
from npuscope.step_time.graph import Graph, build_graph
from npuscope.storage.profile import Profile

CauseName = Literal[
    "compute",
    "transfer",
    "copy",
    "peer-wait",
    "garbage-collection",
    "data-loading",
    "synchronisation",
    "compile",
    "allocation",
    "host-dispatch",
    "device-latency",
    "unknown",
]


def graph_of(profile: Profile) -> Graph:
    return profile.remember("step graph", lambda: build_graph(profile, _waits(profile)))


def _waits(profile: Profile) -> Waits:
    rows, matches = _matched(profile)
    durations = numbers(profile.tables["tasks"]["duration_ns"])[rows]
    waits = durations - matches.minima(durations)[matches.of_row]
    return Waits(rows, waits, np.zeros(len(rows), np.bool_), matches.of_row, np.zeros(len(rows), np.bool_))
