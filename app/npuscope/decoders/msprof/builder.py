"""Collects a part's tracks, slices and details."""

from typing import Any

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, json_objects, shifted, stacked
from npuscope.columns.joins import Column
from npuscope.schema import tables
from npuscope.schema.args import Args, pack_args
from npuscope.schema.part import Part
from npuscope.schema.rows import Track, track_with_role
from npuscope.schema.vocabulary import Role


class PartBuilder:
    def __init__(self, part: Part) -> None:
        self.part = part
        self._tracks: dict[Track, int] = {}

    def track(self, track: Track) -> int:
        if track not in self._tracks:
            self._tracks[track] = len(self.part.tracks)
            self.part.tracks.append(track)
        return self._tracks[track]

    def add(self, table: str, schema: pa.Schema, columns: dict[str, Any]) -> Ints:
        """Appends rows to one of the part's tables, and returns their numbers."""
        before, added = getattr(self.part, table), tables.build(schema, columns)
        setattr(self.part, table, stacked([before, added]))
        return np.arange(len(before), len(before) + len(added))

    def slices(self, role: Role, threads: Column, starts: Ints, ends: Ints, **columns: Any) -> Ints:
        different, places = np.unique(threads, return_inverse=True)
        tracks = np.array(
            [self.track(track_with_role(role, f"Thread {thread}")) for thread in different.tolist()], np.int32
        )
        times = {"start_ns": starts, "duration_ns": np.maximum(ends - starts, 0)}
        return self.add("slices", tables.SLICES, {"track": tracks[places], **times, **columns})

    def add_counters(self, counters: Part) -> None:
        first = len(self.part.tracks)
        self.part.tracks += counters.tracks
        self.part.counters = stacked([self.part.counters, shifted(counters.counters, {"track": first})])

    def args(self, columns: dict[str, pa.Array]) -> Ints:
        first = len(Args(self.part.args))
        self.part.args = stacked([self.part.args, pack_args(json_objects(columns))])
        return np.arange(first, len(Args(self.part.args)))
