"""The `args` of a trace's spans: the stored objects, and the members that the scanner took from them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, json_objects, null_where, numbers, used_text
from npuscope.columns.sorting import inverse
from npuscope.decoders.trace.scan.decimals import NO_NUMBER
from npuscope.decoders.trace.scan.keys import KEYS, TEXT_KEYS
from npuscope.schema.args import Args, pack_args
from npuscope.schema.vocabulary import CALL_STACK


class Members(NamedTuple):
    args: Ints
    key: Ints
    """A place in KEYS."""
    value: Ints
    """An integer, or a place in the texts."""


@dataclass
class TraceArgs:
    objects: Args
    members: Members
    texts: pa.Array

    def merge(self, firsts: Ints, seconds: Ints) -> Ints:
        """Adds an object with the members of each pair of objects, and returns their rows."""
        moved = np.arange(len(self.objects))
        moved[firsts] = moved[seconds] = merged = self._add(self.objects.take(firsts), self.objects.take(seconds))
        self.members = self.members._replace(args=moved[self.members.args])
        return merged

    def with_call_stacks(self, rows: Ints) -> Ints:
        """Rows of the same objects with their call stacks put back, for tasks, which have no column for them."""
        stacks = MemberColumns(self, rows)[CALL_STACK]
        if len(found := np.flatnonzero(numbers(stacks) >= 0)):
            rows = rows.copy()
            rows[found] = self._add(self.objects.take(rows[found]), json_objects({CALL_STACK: stacks.take(found)}))
        return rows

    def _add(self, *objects: pa.Array) -> Ints:
        opening, comma, closing, nothing = (pa.scalar(sign, pa.large_string()) for sign in ("{", ",", "}", ""))
        insides = [pc.utf8_slice_codeunits(column, 1, -1) for column in objects]
        members = pc.ascii_trim(pc.binary_join_element_wise(*insides, comma), ", \t\r\n")
        added = pack_args(pc.binary_join_element_wise(opening, members, closing, nothing))
        first, self.objects = len(self.objects), Args(pa.concat_tables([self.objects.blocks, added]))
        return np.arange(first, len(self.objects))


class MemberColumns:
    """The members of some different objects, as a column for each key. A row of -1 gives nulls."""

    def __init__(self, args: TraceArgs, rows: Ints) -> None:
        self._args, self._length = args, len(rows)
        self._places = inverse(rows, len(args.objects) + 1)

    def __getitem__(self, key: str) -> pa.Array:
        members = self._args.members
        # The extra last item takes the members of the other objects.
        values = np.full(self._length + 1, NO_NUMBER)
        if self._length:
            found = np.flatnonzero(members.key == KEYS.index(key))
            values[self._places.take(members.args.take(found)).astype(np.intp)] = members.value.take(found)
        values = values[:-1]
        return used_text(values, self._args.texts) if key in TEXT_KEYS else null_where(values, values == NO_NUMBER)
