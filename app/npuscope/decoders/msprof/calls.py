"""The host's slices: CANN calls, and the ranges that the program marked.

Other host records belong to the call that encloses them on their thread.
"""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints
from npuscope.columns.joins import Column, adjacent_pairs, innermost, key, lookup, ordinals, rows_of
from npuscope.columns.sorting import first_of_group, sort_order
from npuscope.decoders.msprof import enums, layouts
from npuscope.decoders.msprof.builder import PartBuilder
from npuscope.decoders.msprof.clocks import Clocks
from npuscope.decoders.msprof.folders import Folder
from npuscope.decoders.msprof.items import texts_at
from npuscope.decoders.msprof.layouts import Records
from npuscope.decoders.msprof.records import read_records, select
from npuscope.decoders.msprof.strings import Strings
from npuscope.schema.vocabulary import Role


class Calls(NamedTuple):
    level: Column
    type: Column
    thread: Column
    begin: Ints
    end: Ints
    item: Column
    request: Column

    def enclosing(self, level: int, records: Records) -> Ints:
        spans = np.flatnonzero(self.level == level)
        found = innermost(self.thread[spans], self.begin[spans], self.end[spans], records["thread"], records["tick"])
        return lookup(spans, found)


def read_calls(host: Folder) -> Calls:
    records = read_records(host, layouts.API)
    is_event = records["end"] == layouts.EVENT_END
    event_rows, events = np.flatnonzero(is_event), select(records, is_event)
    kinds = key(*(events[field] for field in ("level", "type", "thread", "request", "item")))
    turns = ordinals(kinds)
    openings, closings = adjacent_pairs(kinds, turns, turns % 2 == 1)
    ends = records["end"].copy()
    ends[event_rows[openings]] = events["tick"][closings]
    timed = (records["tick"] > 0) & (ends >= records["tick"])
    host.report.note("untimed-calls", (~timed).sum() - len(closings))
    requests = np.where(is_event, records["request"], 0)
    calls = Calls(
        records["level"], records["type"], records["thread"], records["tick"], ends, records["item"], requests
    )
    return rows_of(calls, timed)


def add_call_slices(calls: Calls, host: Folder, strings: Strings, clocks: Clocks, builder: PartBuilder) -> Ints:
    """Each call's row among the slices, or -1 if it was over before the capture began."""
    names = np.empty(len(calls.level), np.int64)
    for level in np.unique(calls.level).tolist():
        rows = calls.level == level
        names[rows] = strings.of_types(level, calls.type[rows])
    named = (calls.level == enums.COMMUNICATION_LEVEL) & (calls.item != 0)
    names[named] = strings.of_hashes(calls.item[named])

    starts, ends = clocks.host_ns(calls.begin), clocks.host_ns(calls.end)
    shown = ends >= (clocks.begin_ns or ends.min(initial=0))
    early, loads = np.flatnonzero(~shown), np.flatnonzero(strings.among(names, "ModelLoad"))
    load = innermost(np.zeros_like(loads), starts[loads] - 1, ends[loads], np.zeros_like(early), starts[early])
    shown[early] = (load >= 0) & (ends[early] <= lookup(ends[loads], load))
    host.report.note("calls-before-capture", (~shown).sum())

    # Launches of one operator share their details.
    nodes = np.flatnonzero(shown & (calls.level == enums.NODE_LEVEL) & (calls.item != 0))
    operators, places = np.unique(strings.of_hashes(calls.item[nodes]), return_inverse=True)
    args = np.full(len(names), -1)
    args[nodes] = builder.args({"item_id": strings.column(operators)})[places]
    slices = np.full(len(names), -1)
    slices[shown] = builder.slices(
        Role.CANN,
        calls.thread[shown],
        starts[shown],
        ends[shown],
        name=strings.column(names[shown]),
        category=strings.column(strings.of_enum(calls.level[shown], enums.LEVELS)),
        args=np.ma.masked_less(args[shown], 0),
    )
    return slices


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
