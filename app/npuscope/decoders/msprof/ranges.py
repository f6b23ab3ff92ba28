"""Markers and ranges that the profiled program placed with msproftx or mstx."""

import numpy as np

from npuscope.columns.joins import first_of_group, key
from npuscope.columns.sorting import sort_order
from npuscope.decoders.msprof import enums, layouts
from npuscope.decoders.msprof.builder import PartBuilder
from npuscope.decoders.msprof.clocks import Clocks
from npuscope.decoders.msprof.folders import Folder
from npuscope.decoders.msprof.items import texts_at
from npuscope.decoders.msprof.records import read_records, select
from npuscope.decoders.msprof.strings import Strings
from npuscope.schema.vocabulary import Role


def add_user_ranges(host: Folder, strings: Strings, clocks: Clocks, builder: PartBuilder) -> None:
    records = read_records(host, layouts.MSPROFTX)
    if not len(records):
        return
    # A long message is cut into extended records that share a mark id.
    extended = records["extended"] == 1
    messages = key(np.where(extended, -1, np.arange(len(records))), records["mark"])
    order = sort_order(messages, records["segment"])
    records, firsts = select(records, order), np.flatnonzero(first_of_group(messages[order]))
    written = np.logical_and.accumulate(records["text"] != 0, axis=1)
    lengths = np.add.reduceat(written.sum(axis=1), firsts)
    names = texts_at(records["text"][written], np.cumsum(lengths) - lengths, np.cumsum(lengths))
    heads = select(records, firsts)
    domains = strings.of_hashes(np.where(heads["extended"] == 1, heads["domain"], 0))
    builder.slices(
        Role.USER_RANGES,
        heads["user_thread"],
        clocks.host_ns(heads["start"]),
        clocks.host_ns(np.maximum(heads["start"], heads["end"])),
        name=names,
        category=strings.column(strings.of_enum(heads["event"], enums.USER_EVENTS)),
        args=builder.args({"domain": strings.column(domains)}),
    )
