"""What is kept of each call stack: the frames worth showing, the user's own line and the phase."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import TEXT, Ints, Mask, numbers, take, within
from npuscope.decoders.phases import PYTHON, Phase, fitting, is_users, stack_phases
from npuscope.decoders.snapshot.records import Stacks, distinct_lists

_RECORDER = "unwind|CapturedTraceback|gather_with_cpp|CachingAllocator"
"""The C++ frames that record the stack, which every stack begins with."""


class Described(NamedTuple):
    texts: pa.Array
    """A frame on each line. Null if none is kept."""
    own_frames: pa.Array
    phases: Ints
    has_python: Mask

    def texts_of(self, stacks: Ints) -> pa.Array:
        return self.texts.take(stacks % len(self.texts)) if len(stacks) else pa.array([], TEXT)


def describe(stacks: Stacks) -> Described:
    """Each column has one more row at its end, for stack -1."""
    frames, count = stacks.frames, len(stacks.lists) + 1
    owners, places = numbers(pc.list_parent_indices(stacks.lists)), numbers(stacks.lists.flatten())
    is_python = fitting(frames, PYTHON)[places]
    has_python = np.bincount(owners[is_python], minlength=count) > 0
    is_kept = np.where(has_python[owners], is_python, ~fitting(frames, _RECORDER)[places])
    owners, places = owners[is_kept], places[is_kept]
    codes, kept = distinct_lists(places, np.bincount(owners, minlength=count))
    lines = pc.binary_join(pa.ListArray.from_arrays(kept.offsets.cast(pa.int32()), frames.take(kept.values)), "\n")
    texts = pa.DictionaryArray.from_arrays(within(codes.astype(np.int32)), lines)
    own = np.flatnonzero(is_users(frames)[places])[::-1]
    own_frames = np.full(count, -1)
    own_frames[owners[own]] = places[own]
    phases = np.append(stack_phases(frames, stacks.lists), Phase.UNKNOWN)
    return Described(texts, take(frames, own_frames), phases, has_python)
