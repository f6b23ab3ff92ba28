"""What is kept of each call stack: the frames worth showing, the user's own line and the phase."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, Mask, numbers, take, within
from npuscope.decoders.phases import PYTHON, Phase, fitting, is_users, stack_phases
from npuscope.decoders.snapshot.records import Stacks, distinct_lists
from npuscope.errors import BadInput
from npuscope.limits import MIB
from npuscope.schema.privacy import public_texts

MOST_TEXT_BYTES = 512 * MIB

_RECORDER = "unwind|CapturedTraceback|gather_with_cpp|CachingAllocator"
"""The C++ frames that record the stack, which every stack begins with."""


class Described(NamedTuple):
    """The columns have a row for each recorded stack, and one more at the end for stack -1."""

    shown: Stacks
    shown_as: Ints
    """Its place in `shown`, or -1 if no frame is kept."""
    own_frames: pa.Array
    phases: Ints
    has_python: Mask

    def unwritten(self, stacks: Ints) -> pa.Array:
        """A `call_stack` column whose texts are still empty. Written out, they can be many times the file's size."""
        codes = within(self.shown_as[stacks].astype(np.int32))
        return pa.DictionaryArray.from_arrays(codes, pa.repeat("", len(self.shown.lists)))


def describe(stacks: Stacks) -> Described:
    frames, count = stacks.frames, len(stacks.lists) + 1
    owners, places = numbers(pc.list_parent_indices(stacks.lists)), numbers(stacks.lists.flatten())
    is_python = fitting(frames, PYTHON)[places]
    has_python = np.bincount(owners[is_python], minlength=count) > 0
    is_kept = np.where(has_python[owners], is_python, ~fitting(frames, _RECORDER)[places])
    owners, places = owners[is_kept], places[is_kept]
    shown_as, kept = distinct_lists(places, np.bincount(owners, minlength=count))
    if (numbers(pc.binary_length(frames)) + 1)[numbers(kept.values)].sum(dtype=np.int64) > MOST_TEXT_BYTES:
        raise BadInput(
            f"Its distinct call stacks take over {MOST_TEXT_BYTES // MIB} MiB as text. Dump it with fewer max_entries."
        )
    own = np.flatnonzero(is_users(frames)[places])[::-1]
    own_frames = np.full(count, -1)
    own_frames[owners[own]] = places[own]
    phases = np.append(stack_phases(frames, stacks.lists), Phase.UNKNOWN)
    # Hiding home folders in each frame now is much quicker than doing so in each stack later.
    return Described(Stacks(public_texts(frames), kept), shown_as, take(frames, own_frames), phases, has_python)


def as_texts(stacks: Stacks) -> pa.Array:
    """Each stack with a frame on each line."""
    frames = pa.ListArray.from_arrays(stacks.lists.offsets.cast(pa.int32()), stacks.frames.take(stacks.lists.values))
    return pc.binary_join(frames, "\n")


def with_texts(table: pa.Table, texts: pa.Array) -> pa.Table:
    """Writes out the table's `call_stack`."""
    if not len(table):
        return table
    column = pa.DictionaryArray.from_arrays(within(table["call_stack"]), texts)
    return table.set_column(table.schema.get_field_index("call_stack"), table.field("call_stack"), column)
