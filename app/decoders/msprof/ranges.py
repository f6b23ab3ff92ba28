"""Markers and ranges that the profiled program placed with msproftx or mstx."""

import numpy as np

from app.decoders.joins import first_of_group, key
from app.decoders.msprof import enums, layouts
from app.decoders.msprof.builder import PartBuilder
from app.decoders.msprof.clocks import Clocks
from app.decoders.msprof.folders import Folder
from app.decoders.msprof.items import texts_at
from app.decoders.msprof.records import read_records, select
from app.decoders.msprof.strings import Strings
from app.model.sorting import sort_order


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
        "User ranges",
        heads["user_thread"],
        clocks.host_ns(heads["start"]),
        clocks.host_ns(np.maximum(heads["start"], heads["end"])),
        name=names,
        category=strings.column(strings.of_enum(heads["event"], enums.USER_EVENTS)),
        args=builder.args({"domain": strings.column(domains)}),
    )
