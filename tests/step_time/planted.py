"""Faults to plant in a simulated job: where each delays the step, where it is hidden, and what undoes it."""

import functools
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.step_time.real import decoded
from tests.synthetic.training_exports import write_exports
from tests.synthetic.training_job import MS, US, Fault, Job, simulate, true_period

DEVICE_BOUND = Job()
"""The host runs ahead of the device, from step to step."""
IN_LOCKSTEP = Job(reads_loss=True)
"""The device is the limit, but the host waits for it at the end of each step."""
HOST_BOUND = Job(kernel_ns=50 * US, operator_ns=600 * US, transfer_ns=20 * US)
WAITING = Job(last_rank_delay_ns=50 * MS)
"""The last rank is late in every step."""


class Planted(NamedTuple):
    fault: Fault
    cause: str
    undo: dict
    """The what-if that takes the fault away."""
    rule: str
    delays: Job
    hides: Job
    needs_runtime_calls: bool = False
    changes_sides: bool = False
    """The fault moves the bottleneck from the device to the host, or back."""


def by_cause(cause, factor=0):
    return cause, {"cause": cause, "factor": factor}


FAULTS = {
    "loader stall": Planted(
        Fault(loader=30), *by_cause("data-loading", 1 / 30), "data-loader", IN_LOCKSTEP, DEVICE_BOUND
    ),
    "collection": Planted(
        Fault(collection_ns=8 * MS), *by_cause("garbage-collection"), "python-gc", IN_LOCKSTEP, DEVICE_BOUND
    ),
    "compile": Planted(Fault(compile_ns=8 * MS), *by_cause("compile"), "op-compile", IN_LOCKSTEP, DEVICE_BOUND, True),
    "slow allocation": Planted(
        Fault(allocation_ns=8 * MS), *by_cause("allocation"), "allocator-calls", IN_LOCKSTEP, DEVICE_BOUND, True
    ),
    "item per layer": Planted(
        Fault(reads_each_layer=True),
        "host-dispatch",
        {"name": "aten::item", "factor": 0},
        "sync-stall",
        replace(DEVICE_BOUND, operator_ns=480 * US),
        WAITING,
        changes_sides=True,
    ),
    "slow kernels": Planted(
        Fault(conversion=25),
        "compute",
        {"name": "TransData", "factor": 1 / 25},
        "layout-conversion",
        IN_LOCKSTEP,
        HOST_BOUND,
    ),
    "slow dispatch": Planted(
        Fault(dispatch=3),
        *by_cause("host-dispatch", 1 / 3),
        "host-bound",
        replace(DEVICE_BOUND, operator_ns=480 * US),
        DEVICE_BOUND,
        changes_sides=True,
    ),
    "late rank": Planted(
        Fault(everything=1.5, ranks=(1,)),
        "peer-wait",
        {"rank": 1, "factor": 1 / 1.5},
        "straggler",
        IN_LOCKSTEP,
        WAITING,
    ),
    "slow link": Planted(Fault(link=10), *by_cause("transfer", 1 / 10), "slow-link", IN_LOCKSTEP, HOST_BOUND),
}


class Capture(NamedTuple):
    level: int
    ranks: tuple[int, ...]
    seed: int


CAPTURES = {
    "all ranks": Capture(1, (0, 1, 2, 3), 1),
    "level 0": Capture(0, (0, 1, 2, 3), 2),
    "half the ranks": Capture(1, (0, 1), 3),
}
in_each_capture = pytest.mark.parametrize(
    ("planted", "capture"),
    [
        pytest.param(planted, capture, id=f"{fault}, {kind}")
        for fault, planted in FAULTS.items()
        for kind, capture in CAPTURES.items()
        if capture.level or not planted.needs_runtime_calls
    ],
)


@functools.cache
def recorded(job, capture, fault=None):
    """The profile of a run, and its true mean step time. Only ranks that are captured have the fault."""
    if fault is not None:
        is_everywhere = len(capture.ranks) == job.ranks and not job.last_rank_delay_ns
        job = replace(job, fault=replace(fault, ranks=fault.ranks or (None if is_everywhere else (0, 1))))
    ranks = [rank for rank in simulate(replace(job, seed=capture.seed)) if rank.number in capture.ranks]
    with tempfile.TemporaryDirectory() as folder:
        return decoded(write_exports(Path(folder), ranks, capture.level)), true_period(ranks)
