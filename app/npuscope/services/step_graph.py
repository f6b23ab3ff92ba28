"""A profile's dependency graph, which is built when it is first asked for."""

import threading
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np

from npuscope.columns.arrays import equals, numbers
from npuscope.schema.report import Report
from npuscope.schema.vocabulary import COMMUNICATION
from npuscope.services.communication.analysis import PIECES, analysis_of
from npuscope.services.tasks import of_kind
from npuscope.step_time.collectives import LOGGED_WAIT, Waits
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


_BUILDING: WeakKeyDictionary[Profile, threading.Lock] = WeakKeyDictionary()
"""A page asks several questions at once. Kept among the profile's results, a lock would push out a large graph."""


def graph_of(profile: Profile) -> Graph:
    with _BUILDING.setdefault(profile, threading.Lock()):
        return profile.remember("step graph", lambda: build_graph(profile, _waits(profile)))


def note_limits_of_the_account(profile: Profile, report: Report) -> None:
    """The causes that this profile cannot tell apart. Finding them needs no graph."""
    tasks = profile.tables["tasks"]
    report.note("no-runtime-calls", tasks["launch"].null_count == len(tasks) > tasks["launch_lead_ns"].null_count)
    if (is_unknown := of_kind(profile, COMMUNICATION).copy()).any():
        known, runs = _waits(profile), numbers(tasks["run"])
        is_unknown[known.tasks[known.wait_ns >= 0]] = False
        is_logged = np.isin(runs[is_unknown], runs[equals(tasks["name"], LOGGED_WAIT)])
        report.note("unknown-waits", np.count_nonzero(~is_logged))


def _waits(profile: Profile) -> Waits:
    if not of_kind(profile, COMMUNICATION).any():
        nothing = np.empty(0, np.int64)
        return Waits(nothing, nothing, nothing > 0, nothing, nothing > 0)
    analysis = analysis_of(profile)
    calls = analysis.calls.filter(analysis.calls["task"].is_valid())
    tasks, waits, matches = (numbers(calls[name]).astype(np.int64) for name in ("task", "wait_ns", "collective"))
    last_has_task = numbers(analysis.collectives["last_task"].is_valid())[matches]
    is_measured, is_matched = equals(calls["evidence"], PIECES), analysis.matches.collectives.sizes[matches] > 1
    # A lone call's summary only bounds its wait.
    waits = np.where(is_measured | is_matched | last_has_task, waits, -1)
    return Waits(tasks, waits, is_measured, matches, last_has_task)
