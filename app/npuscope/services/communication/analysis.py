"""One profile's communication: each call's transfer time and true wait, and each collective's last rank."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, Mask, equals, first_known, null_where, numbers, text, with_columns, within
from npuscope.columns.joins import lookup
from npuscope.schema.collectives import ALL_GATHER, ALL_REDUCE, ALL_TO_ALL, POINT_TO_POINT, REDUCE_SCATTER, operations
from npuscope.services.communication.arguments import Stated, stated_facts
from npuscope.services.communication.arrivals import Arrivals, find_arrivals
from npuscope.services.communication.layout import Layout
from npuscope.services.communication.matching import Matches, match_calls
from npuscope.services.communication.pieces import Pieces, by_row, covered, read_pieces
from npuscope.storage.profile import Profile

PIECES, SUMMARY, TIMES = EVIDENCE = ("pieces", "summary", "times")


@dataclass
class Analysis:
    layout: Layout
    pieces: Pieces
    matches: Matches
    arrivals: Arrivals
    calls: pa.Table
    """In the order of `communication_calls`."""
    collectives: pa.Table
    is_pair: Mask
    lost: Ints
    """For each call, its duration beyond the collective's `remaining`."""
    idle: Ints
    """The most that each call can have waited, for whatever cause."""


def analysis_of(profile: Profile) -> Analysis:
    return profile.remember("communication", lambda: _analyse(profile))


def calls_of(profile: Profile) -> pa.Table:
    return analysis_of(profile).calls


def collectives_of(profile: Profile) -> pa.Table:
    return analysis_of(profile).collectives


def _analyse(profile: Profile) -> Analysis:
    stored, stated = profile.tables["communication_calls"], stated_facts(profile)
    stored = with_columns(stored, operation=first_known(operations(stated.name), stored["operation"]))
    starts, durations = numbers(stored["start_ns"]), numbers(stored["duration_ns"])
    is_pair = equals(stored["operation"], *POINT_TO_POINT)
    pieces = read_pieces(profile, is_pair)
    layout = Layout(profile, stated, pieces)
    matches = match_calls(stored, layout, pieces, stated.peer)
    arrivals = find_arrivals(starts, durations, is_pair, layout, pieces, matches)

    own, groups = matches.collectives.of_row, layout.group_of_call
    has_pieces, has_summary = pieces.position >= 0, numbers(stored["summary_bytes"].is_valid())
    # A summary adds up the time of all planes, and a rank works with each of the others at once.
    planes = np.where(is_pair, 1, np.array([max(group.least_size - 1, 1) for group in layout.groups], int)[groups])
    estimates = np.maximum(numbers(stored["summary_link_ns"], 0) // planes, numbers(stored["summary_transit_ns"], 0))
    transfers = np.select(
        [has_pieces, has_summary], [covered(pieces.transfers, starts), np.minimum(estimates, durations)], -1
    )
    moved = by_row(pieces.transfers.call, len(stored)).sums(pieces.transfer_bytes)
    lost, outside_transfers = durations - arrivals.remaining[own], durations - np.maximum(transfers, 0)
    is_matched = ((matches.collectives.sizes > 1) | arrivals.is_whole)[own]
    waits = np.select(
        [has_pieces, is_matched, is_pair & has_summary], [pieces.waited(starts), lost, outside_transfers], -1
    )
    calls = with_columns(
        stored.select(["run", "device_id", "step", "name", "operation", "start_ns", "duration_ns", "task", "slice"]),
        rank=within(layout.of_parties("rank")[layout.party_of_call]),
        step=within(_steps(profile, stored)),
        collective=own,
        group=text(groups, [group.label for group in layout.groups]),
        evidence=text(np.select([has_pieces, has_summary], [0, 1], 2), EVIDENCE),
        bytes=within(np.where(has_pieces, moved, numbers(stored["summary_bytes"]))),
        transfer_ns=within(transfers),
        wait_ns=within(waits),
        retry=stated.retry,
        relay=stated.relay,
    )
    idle = np.where(arrivals.is_whole[own], lost, np.maximum(lost, np.where(has_pieces, waits, outside_transfers)))
    collectives = _collectives(calls, stated, layout, matches, arrivals)
    return Analysis(layout, pieces, matches, arrivals, calls, collectives, is_pair, lost, idle)


def _steps(profile: Profile, calls: pa.Table) -> Ints:
    """Calls are matched by the steps that the files state, and served with those of their tasks."""
    tasks, steps = numbers(calls["task"]), numbers(calls["step"]).copy()
    steps[tasks >= 0] = profile.numbers("tasks", "step")[tasks[tasks >= 0]]
    return steps


def _collectives(calls: pa.Table, stated: Stated, layout: Layout, matches: Matches, arrivals: Arrivals) -> pa.Table:
    members, durations = matches.collectives, numbers(calls["duration_ns"])
    shortest, longest = members.minima(durations), members.maxima(durations)
    latest = calls.take(latest_calls := members.rows_holding(durations, shortest))
    waiting = calls.select(["task", "slice"]).take(members.rows_holding(durations, longest))

    def total(name: str) -> pa.Array:
        return null_where(members.sums(numbers(calls[name], 0)), members.maxima(numbers(calls[name])) < 0)

    def any_has(flags: pa.Array) -> pa.Array:
        return within(members.maxima(numbers(flags.cast(pa.int8())))).cast(pa.bool_())

    sizes, kinds, waits = arrivals.size, latest["operation"], total("wait_ns")
    is_shared = equals(kinds, ALL_GATHER, REDUCE_SCATTER)
    shares = members.maxima(stated.share_bytes).astype(np.float64) * np.where(is_shared, np.maximum(sizes, 0), 1)
    payloads = np.maximum(shares, members.maxima(stated.message_bytes))
    is_timed = (payloads > 0) & (arrivals.remaining > 0) & numbers(waits.is_valid())
    rates = payloads / np.maximum(arrivals.remaining, 1)
    passes = np.select([equals(kinds, ALL_REDUCE), is_shared | equals(kinds, ALL_TO_ALL)], [2, 1], 0)
    last_runs = layout.of_parties("run")[arrivals.last]
    with_algorithm = members.maxima(np.where(numbers(stated.algorithm.is_valid()), np.arange(len(calls)), -1))
    return pa.table(
        {
            **{name: latest[name] for name in ("name", "step", "group", "operation")},
            "role": text(layout.group_of_call[latest_calls], [group.stated.role for group in layout.groups]),
            "algorithm": stated.algorithm.take(within(with_algorithm)),
            "size": within(sizes),
            "device_count": members.sizes,
            "seen_count": arrivals.seen,
            "shortest_ns": shortest,
            "longest_ns": longest,
            "remaining_ns": arrivals.remaining,
            "wait_ns": waits,
            "transfer_ns": total("transfer_ns"),
            "bytes": total("bytes"),
            "payload_bytes": within(np.minimum(payloads, 2.0**53).astype(np.int64), 1),
            "algorithm_bandwidth": null_where(rates, ~is_timed),
            "bus_bandwidth": null_where(
                rates * np.where(passes, passes * (sizes - 1) / sizes, 1), ~is_timed | ((passes > 0) & (sizes < 0))
            ),
            "retry": any_has(stated.retry),
            "relay": any_has(stated.relay),
            "last_run": within(last_runs),
            **{f"last_{name}": within(layout.of_parties(name)[arrivals.last]) for name in ("rank", "device_id")},
            "last_captured": pc.if_else(pa.array(arrivals.last >= 0), pa.array(last_runs >= 0), None),
            "last_task": within(lookup(numbers(calls["task"]), arrivals.last_call)),
            "longest_task": waiting["task"],
            "longest_slice": waiting["slice"],
        }
    )
