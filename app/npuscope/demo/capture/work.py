"""What a synthetic capture is to hold, and when each launch happens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints

LAUNCH_NS = 4_000
"""How long the host spends on one launch."""


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    data_type: str = "FLOAT16"
    format: str = "ND"


class Caller(NamedTuple):
    """What a launch lies in, outermost first. Neighbouring launches share the callers that they both begin with."""

    name: str
    kind: Literal["function", "module", "range"] = "function"
    instance: str = ""
    """Tells the modules of one class apart."""


@dataclass(frozen=True)
class Kernel:
    name: str
    op_type: str
    core: str = "AI_CORE"
    """AI_CORE, AI_VECTOR_CORE, AI_CPU, MIX_AIC or MIX_AIV."""
    stream: int = 2
    duration_ns: int = 10_000
    inputs: Sequence[Tensor] = ()
    outputs: Sequence[Tensor] = ()
    blocks: int = 24
    gap_ns: int = 1_000
    """From the end of the work before it. A negative gap overlaps that work."""
    operator: str | None = None
    """The framework operator that launches it, such as `aten::mm`."""
    call_stack: str = ""
    callers: tuple[Caller, ...] = ()


@dataclass(frozen=True)
class Collective:
    name: str = "hcom_allReduce_"
    stream: int = 8
    duration_ns: int = 100_000
    wait_ns: int = 0
    """The part of its duration in which it waits for its peers, as a piece of its own."""
    elements: int = 1 << 20
    group: str = "world"
    ranks: int = 8
    gap_ns: int = 1_000
    operator: str | None = None
    call_stack: str = ""
    callers: tuple[Caller, ...] = ()


Work = Kernel | Collective


class PlanRow(NamedTuple):
    """A buffer of a static graph's memory plan, live from node `start` to node `end`, or to the graph's end."""

    name: str
    size_bytes: int
    start: int
    end: int | None
    graph_id: int = 0
    parent_operator: str | None = None


class Allocation(NamedTuple):
    """A block that each iteration holds from the launch of work item `first` to that of `last`, or for ever."""

    size_bytes: int
    first: int
    last: int | None


class Schedule(NamedTuple):
    """One row per launch, in nanoseconds from the capture's start."""

    work: Ints
    """The launch's place in the list of work."""
    iteration: Ints
    launch: Ints
    start: Ints
    end: Ints


def schedule(work: Sequence[Work], launches: int, rng: np.random.Generator, jitter: float) -> Schedule:
    """The list of work over and over, with each item launched as late as possible without delaying the device."""
    iteration, item = np.divmod(np.arange(launches), len(work))
    durations = np.array([entry.duration_ns for entry in work])[item] * rng.uniform(1 - jitter, 1 + jitter, launches)
    lengths = np.maximum(durations.astype(np.int64) // 20, 4) * 20
    gaps = np.array([entry.gap_ns for entry in work])[item] // 20 * 20
    gaps[item == 0] += 20 * LAUNCH_NS
    ends = np.cumsum(gaps + lengths)
    starts = ends - lengths
    slots = np.arange(launches) * LAUNCH_NS
    launch = np.minimum.accumulate((starts - 2 * LAUNCH_NS - slots)[::-1])[::-1] + slots
    shift = 1_000_000 - int(launch[0])
    return Schedule(item, iteration, launch + shift, starts + shift, ends + shift)
