"""Collectives: node calls whose tasks, their pieces, lie inside communication calls."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, repeated_text, take, within
from npuscope.columns.joins import Column, distinct, find, key, lookup, ordinals
from npuscope.columns.sorting import first_of_group, sort_order
from npuscope.decoders.fields import TRANSFER_ARGS
from npuscope.decoders.msprof import enums
from npuscope.decoders.msprof.builder import PartBuilder
from npuscope.decoders.msprof.launches import Host, Launches
from npuscope.decoders.msprof.layouts import NONE32, Records
from npuscope.decoders.msprof.records import select
from npuscope.decoders.msprof.runs import NO_CONTEXT
from npuscope.decoders.msprof.strings import NO_TEXT
from npuscope.schema import tables
from npuscope.schema.vocabulary import Listing

_PAYLOAD = 1


class Collectives:
    """Every argument has one row per piece, in time order."""

    def __init__(self, host: Host, launch: Launches, launch_rows: Ints, contexts: Ints, builder: PartBuilder) -> None:
        self._host, self._strings, self._launch, self._builder = host, host.strings, launch, builder
        self._launch_rows, self._contexts = launch_rows, contexts
        # A piece's record names its context. Pieces without one follow their call's records in order.
        records = host.transfers
        calls = host.calls.enclosing(enums.COMMUNICATION_LEVEL, records)
        turns = ordinals(host.launches.communication_call)[launch_rows] if len(contexts) else contexts
        by_context = find((calls, records["context"]), (launch.communication_call, contexts))
        in_order = find((calls, ordinals(calls)), (launch.communication_call, turns))
        self._transfer = np.where(contexts == NO_CONTEXT, in_order, by_context)

    def piece_names(self) -> Ints:
        return self._strings.of_hashes(lookup(self._host.transfers["name"], self._transfer, 0))

    def piece_details(self) -> tuple[Ints, dict[str, pa.Array]]:
        """Each piece's row in `args`, and its columns of `TRANSFERS`."""
        used, places = distinct(self._transfer[self._transfer >= 0])
        records = select(self._host.transfers, used)
        details = {
            "src rank": within(records["local_rank"], stop=NONE32),
            "dst rank": within(records["remote_rank"], stop=NONE32),
            "plane id": within(records["plane"], stop=NONE32),
            "notify_id": within(records["notify"], stop=2**64 - 1).cast(pa.string()),
            "size(Byte)": within(records["size"]),
            "transport type": self._name(records["transport"], enums.HCCL_TRANSPORTS),
            "link type": self._name(records["link"], enums.HCCL_LINKS),
            "data type": self._name(records["data_type"], enums.HCCL_DATA_TYPES),
            "reduce op": self._name(records["reduce_op"], enums.HCCL_REDUCTIONS),
        }
        rows = np.full(len(self._transfer), -1)
        rows[self._transfer >= 0] = places
        named = details | {TRANSFER_ARGS["operation"]: self._strings.column(self._strings.of_hashes(records["name"]))}
        columns = {name: named[key] for name, key in TRANSFER_ARGS.items()}
        columns |= {
            "is_payload": pa.array(records["rdma_type"] == _PAYLOAD),
            "lane": pa.array(_lanes(records["group"])),
        }
        transfers = {tables.TRANSFER_PREFIX + name: take(column, rows) for name, column in columns.items()}
        return lookup(self._builder.args(details), rows), transfers

    def columns(self, starts: Ints, ends: Ints, wrappers: Ints) -> tuple[dict[str, Any], Ints]:
        """One task per run of a collective, spanning its pieces on the main stream, and the first piece of each.

        `wrappers` numbers the run of the FFTS+ task that each piece is a context of, with -1 for none.
        """
        host, strings, launch = self._host, self._strings, self._launch
        call_types = strings.of_types(enums.COMMUNICATION_LEVEL, host.calls.type[launch.communication_call])
        main = np.flatnonzero(~strings.among(call_types, "slave") & (launch.node_call >= 0))
        repetitions = self._repetitions(starts, wrappers)
        _, groups = distinct(key(launch.node_call[main], repetitions[main]))
        firsts = main[np.unique(groups, return_index=True)[1]]
        last_ends = ends[firsts]
        np.maximum.at(last_ends, groups, ends[main])

        nodes = launch.node_call[firsts]
        rows = find((host.calls.enclosing(enums.NODE_LEVEL, host.collectives),), (nodes,))
        own_groups = lookup(host.transfers["group"], self._transfer[firsts], 0)
        group_hashes = np.where(rows < 0, own_groups, lookup(host.collectives["group"], rows, 0))
        base_names = strings.of_hashes(host.calls.item[nodes])
        base_names[base_names == NO_TEXT] = strings.code("collective")
        op_types = lookup(host.operators.descriptions.op_type, host.operators.of_call(nodes))
        call_names = strings.of_hashes(host.calls.item[launch.communication_call[firsts]])
        name_parts = (
            strings.column(base_names),
            strings.column(strings.convert(group_hashes, lambda value: str(value)[-3:])),
            pa.array(_places_in_group(nodes, group_hashes)),
            pa.array(repetitions[firsts] + 1),
        )
        return {
            "listed_as": repeated_text(Listing.COLLECTIVE, len(firsts)),
            "name": pc.binary_join_element_wise(*(part.cast(pa.string()) for part in name_parts), "_"),
            "start_ns": starts[firsts],
            "duration_ns": last_ends - starts[firsts],
            "op_type": strings.column(np.where(op_types == NO_TEXT, call_names, op_types)),
            "group": strings.column(strings.of_groups(group_hashes)),
            tables.TRANSFER_PREFIX + "lane": _lanes(own_groups),
            tables.TRANSFER_PREFIX + "group_hash": strings.column(strings.convert(group_hashes, str)),
            "args": within(
                self._args(host.collectives, rows, lookup(host.transfers["rank_count"], self._transfer[firsts]))
            ),
        }, firsts

    def _repetitions(self, starts: Ints, wrappers: Ints) -> Ints:
        """Which replay of its node call each piece is in. Counting a piece's runs would go wrong once one is lost.

        A stream runs its tasks in the order of their launches, so a replay begins wherever that order starts over. The
        contexts of one task run in any order, and their wrapper holds them together.
        """
        series = key(self._launch.node_call, self._launch.stream)
        task_runs = np.where(wrappers >= 0, wrappers, -1 - ordinals(key(self._launch_rows, self._contexts, wrappers)))
        order = sort_order(series, starts, self._launch_rows)
        launched, task_runs = self._launch_rows[order], task_runs[order]
        steps = np.diff(launched, prepend=-1)
        restarts = np.cumsum((steps < 0) | ((steps == 0) & (np.diff(task_runs, prepend=0) != 0)))
        repetitions = np.empty_like(order)
        repetitions[order] = restarts - np.maximum.accumulate(restarts * first_of_group(series[order]))
        return repetitions

    def _args(self, records: Records, rows: Ints, rank_counts: Column) -> Ints:
        stated = select(records, rows[rows >= 0])
        details = {
            "count": within(stated["count"]),
            "data_type": self._name(stated["data_type"], enums.HCCL_DATA_TYPES),
            "alg_type": self._strings.column(self._strings.of_hashes(stated["algorithm"])),
            "rank_size": within(rank_counts[rows >= 0]),
            "relay": self._name(stated["flags"] & 1, {0: "no", 1: "yes"}),
            "retry": self._name(stated["flags"] & 2, {0: "no", 2: "yes"}),
        }
        args = np.full(len(rows), -1)
        args[rows >= 0] = self._builder.args(details)
        return args

    def _name(self, values: Column, names: dict[int, str]) -> pa.Array:
        return self._strings.column(self._strings.convert(values, names.get))


def _lanes(hashes: Column) -> Ints:
    return (hashes % (1 << 62)).astype(np.int64)


def _places_in_group(calls: Ints, groups: Column) -> Ints:
    """Counts each group's calls in the order of their first runs."""
    _, places = distinct(calls)
    return ordinals(groups[np.unique(places, return_index=True)[1]])[places]
