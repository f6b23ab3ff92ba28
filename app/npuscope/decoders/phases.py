"""Infers from call stacks which phase of a training step allocated each block, and what the block holds."""

from enum import IntEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, Mask, numbers, text
from npuscope.columns.intervals import FOREVER
from npuscope.schema.vocabulary import MEMORY_KINDS

PYTHON = r"^(<.*|.*\.py)\(-?\d+\): "
"""The start of a Python frame."""
_LIBRARY = r"(site|dist)-packages|/lib/python\d|^<frozen "


class Phase(IntEnum):
    """Where a stack shows several, the first counts."""

    OPTIMIZER = 0
    BACKWARD = 1
    FORWARD = 2
    MODEL = 3
    OTHER = 4
    UNKNOWN = 5


PHASE_NAMES = ("optimizer", "backward", "forward", "model", None, None)
_SIGNS = {
    Phase.OPTIMIZER: r"[/\\]optim[/\\].*\.py\(-?\d+\): |^Optimizer\.step#",
    Phase.BACKWARD: rf"autograd::[Ee]ngine::|{PYTHON}(backward|_engine_run_backward)$",
    Phase.FORWARD: rf"{PYTHON}(forward|_call_impl)$|^nn\.Module: ",
    Phase.MODEL: r"[/\\]nn[/\\]modules[/\\].*\.py\(-?\d+\): (_apply|__init__)$",
}
"""Frames, and the ranges that PyTorch's profiler puts around a phase."""
CLOSURE = rf"{_SIGNS[Phase.BACKWARD]}|{PYTHON}(\w*closure|_call_impl)$|^nn\.Module: "
"""Under `optimizer.step(closure)`, which Lightning always uses, these show work that is not the optimizer's own."""


def fitting(frames: pa.Array, pattern: str) -> Mask:
    return numbers(pc.match_substring_regex(frames, pattern), False)


def frame_phases(frames: pa.Array) -> Ints:
    return np.select([fitting(frames, sign) for sign in _SIGNS.values()], list(_SIGNS), Phase.OTHER)


def stack_phases(frames: pa.Array, stacks: pa.Array) -> Ints:
    """`stacks` are lists of places in `frames`, innermost first."""
    owners, places = numbers(pc.list_parent_indices(stacks)), numbers(stacks.flatten())
    own_phases, first_closures = frame_phases(frames)[places], np.full(len(stacks), FOREVER)
    closures, steps = np.flatnonzero(fitting(frames, CLOSURE)[places]), np.flatnonzero(own_phases == Phase.OPTIMIZER)
    np.minimum.at(first_closures, owners[closures], closures)
    own_phases[steps[steps > first_closures[owners[steps]]]] = Phase.OTHER
    phases = np.full(len(stacks), Phase.UNKNOWN)
    np.minimum.at(phases, owners, own_phases)
    return phases


def is_users(frames: pa.Array) -> Mask:
    """Which are Python frames outside the installed packages and the standard library."""
    return fitting(frames, PYTHON) & ~fitting(frames, _LIBRARY)


def kinds_of(phases: Ints, starts: Ints, ends: Ints) -> pa.Array:
    """An optimizer's block is state if it lasts into the next forward pass. Backward's must last to the optimizer."""

    def lasts_into(phase: Phase) -> Mask:
        later = np.append(np.sort(starts[phases == phase]), FOREVER - 1)
        result: Mask = ends > later[later.searchsorted(starts, "right")]
        return result

    is_temporary = (phases == Phase.OPTIMIZER) & ~lasts_into(Phase.FORWARD)
    is_temporary |= (phases == Phase.BACKWARD) & ~lasts_into(Phase.OPTIMIZER)
    return text(np.where(is_temporary, len(Phase), phases), MEMORY_KINDS)
