"""Everything that the host recorded about its devices' tasks."""

import numpy as np

from npuscope.columns.arrays import Ints
from npuscope.columns.joins import Column, find, lookup
from npuscope.decoders.msprof import layouts
from npuscope.decoders.msprof.builder import PartBuilder
from npuscope.decoders.msprof.calls import add_call_slices, read_calls
from npuscope.decoders.msprof.clocks import Clocks
from npuscope.decoders.msprof.folders import Folder
from npuscope.decoders.msprof.launches import read_launches
from npuscope.decoders.msprof.operators import Operators
from npuscope.decoders.msprof.records import read_records
from npuscope.decoders.msprof.strings import Strings


class Host:
    def __init__(self, folder: Folder, strings: Strings, clocks: Clocks, builder: PartBuilder) -> None:
        self.strings = strings
        self.calls = read_calls(folder)
        self.call_slices = add_call_slices(self.calls, folder, strings, clocks, builder)
        self.call_starts = clocks.host_ns(self.calls.begin)
        self.call_operators = np.full(len(self.call_slices), -1)
        """The slice of the framework operator behind each call."""
        self.operators = Operators(folder, self.calls, strings)
        self.launches = read_launches(folder, self.calls, self.operators, strings, clocks)
        self.collectives = read_records(folder, layouts.HCCL_OP_INFO)
        self.transfers = read_records(folder, layouts.HCCL_INFO)
        self._fused_streams = read_records(folder, layouts.MC2_COMM_INFO)
        level = builder.part.level
        self.is_level_0 = not len(self.operators.descriptions.name) if level is None else level == 0
        encodings = read_records(folder, layouts.EXPAND_STREAM_SPEC)
        is_stated = len(encodings) or len(self.launches.task)
        self.expanded_ids = bool((encodings["expanded"] == 1).any()) if is_stated else None

    def group_served_by(self, streams: Column) -> Ints:
        """The group for which each stream does the communication of fused (MC2) operators, if there is one."""
        records = self._fused_streams
        groups = self.strings.of_groups(records["group"])
        return lookup(groups, find((records["stream"],), (streams,)))
