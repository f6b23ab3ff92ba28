"""Iterations, from a device's step trace."""

import numpy as np

from npuscope.columns.arrays import Ints
from npuscope.columns.joins import adjacent_pairs, innermost, lookup
from npuscope.decoders.msprof import enums, layouts
from npuscope.decoders.msprof.layouts import Records
from npuscope.decoders.msprof.records import select


def iterations_of(scheduler: Records, ticks: Ints) -> Ints:
    """The marked step, or else the model's iteration, that holds each tick. Several models give no one numbering."""
    for opening, closing in ((enums.STEP_START, enums.STEP_END), (enums.MODEL_START, enums.MODEL_END)):
        is_mark = (scheduler["tag"] == layouts.STEP_TRACE) & np.isin(scheduler["point"], (opening, closing))
        marks = select(scheduler, is_mark)
        starts, ends = adjacent_pairs(marks["model"], marks["tick"], marks["point"] == closing)
        if len(np.unique(marks["model"][starts])) == 1:
            numbers = marks["iteration"][starts]
            if (np.diff(numbers) <= 0).any() or numbers[-1] >> 32:
                numbers = np.arange(1, len(starts) + 1)
            windows = (np.zeros_like(starts), marks["tick"][starts] - 1, marks["tick"][ends])
            return lookup(numbers, innermost(*windows, np.zeros_like(ticks), ticks))
    return np.full(len(ticks), -1)
