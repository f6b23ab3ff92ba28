"""Each device's waits, caused waits and pipeline bubble in each step, and their part in `/steps`."""

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, Mask, equals, null_where, numbers, with_columns, within
from npuscope.columns.groups import group_by
from npuscope.columns.joins import find, lookup, shared_keys
from npuscope.columns.sorting import sort_order
from npuscope.schema.collectives import SEND_OR_RECEIVE
from npuscope.services.communication.analysis import Analysis, analysis_of
from npuscope.services.communication.blame import blame_of
from npuscope.services.communication.pieces import Spans, by_row, covered
from npuscope.services.communication.windows import SUMMARY_PARTS, party_of
from npuscope.storage.profile import Profile


def waits_by_step(profile: Profile) -> pa.Table:
    """A row for each party and step with a call or a charge, by step and rank. `party` is its place in the layout."""
    return profile.remember("waits by step", lambda: _waits_by_step(profile, analysis_of(profile)))


def _waits_by_step(profile: Profile, analysis: Analysis) -> pa.Table:
    layout, calls, blame = analysis.layout, analysis.calls, blame_of(profile)
    charging, steps = np.flatnonzero(blame.charged >= 0), numbers(calls["step"])
    parties, steps = np.append(layout.party_of_call, blame.charged[charging]), np.append(steps, steps[charging])
    cells = group_by(parties, steps)
    own, charges = (by_row(rows, len(cells.sizes)) for rows in np.split(cells.of_row, [len(calls)]))
    parties, steps = parties[cells.first_rows()], steps[cells.first_rows()]

    def total(values: Ints, wanted: Mask | bool = True) -> pa.Array:
        return null_where(own.sums(np.maximum(values, 0) * wanted), own.maxima(values) < 0)

    waits, runs = numbers(calls["wait_ns"]), layout.of_parties("run")[parties]
    is_judged = (charges.sizes > 0) | (own.maxima(blame.charged) >= 0) | (own.maxima(waits) >= 0)
    table = pa.table(
        {
            "party": parties,
            **{name: within(layout.of_parties(name)[parties]) for name in ("capture", "run", "rank", "device_id")},
            "step": within(steps),
            "captured": runs >= 0,
            "straggler": np.isin(parties, [one.party for one in blame.stragglers]),
            "collective_count": own.sizes,
            "communication_ns": total(numbers(calls["duration_ns"])),
            "transfer_ns": total(numbers(calls["transfer_ns"])),
            "wait_ns": total(waits),
            "caused_wait_ns": null_where(charges.sums(analysis.lost[charging]), ~is_judged),
            "send_receive_wait_ns": total(waits, analysis.is_pair),
            "bubble_ns": null_where(_bubbles(profile, analysis, own.of_row, parties, steps), own.sizes == 0),
        }
    )
    return table.take(sort_order(numbers(table["capture"]), steps, numbers(table["rank"]), parties))


def in_pipeline(analysis: Analysis) -> Mask:
    """The calls whose group spans stages. Where that is unknown, the sends and receives."""
    layout = analysis.layout
    spans = np.array([-1 if one.spans_stages is None else one.spans_stages for one in layout.groups], int)
    spans = spans[layout.group_of_call]
    return np.where(spans < 0, analysis.is_pair & ~equals(analysis.calls["operation"], SEND_OR_RECEIVE), spans > 0)


def _bubbles(profile: Profile, analysis: Analysis, cell_of_call: Ints, parties: Ints, steps: Ints) -> Ints:
    """The pipeline's waits outside kernels. A call waits first, and a lone send or receive counts whole."""
    calls, rows = analysis.calls, np.flatnonzero(in_pipeline(analysis))
    if not len(rows):
        return np.zeros(len(parties), np.int64)
    waits = numbers(calls["wait_ns"])
    waits = np.where(waits >= 0, waits, numbers(calls["duration_ns"]) * analysis.is_pair)[rows]
    kernels = np.flatnonzero(profile.numbers("tasks", "is_computing"))
    runs, devices, its_steps, starts, durations = (
        profile.numbers("tasks", name)[kernels] for name in ("run", "device_id", "step", "start_ns", "duration_ns")
    )
    cells = find((parties, steps), (party_of(analysis, runs, devices), its_steps))
    busy = Spans(*(column[cells >= 0] for column in (cells, cells, starts, starts + durations)))
    starts, since = numbers(calls["start_ns"])[rows], np.zeros(len(parties), np.int64)
    both = Spans(*map(np.append, busy, (cell_of_call[rows], rows, starts, starts + waits)))
    return covered(both, since) - covered(busy, since)


def with_communication(profile: Profile, steps: pa.Table) -> pa.Table:
    """Adds `wait_ns`, `caused_wait_ns`, `bubble_ns` and `slowest` to the rows of `/steps`."""
    own = {name: pa.nulls(len(steps), pa.int64()) for name in ("wait_ns", "caused_wait_ns", "bubble_ns", "straggler")}
    if len(profile.tables["communication_calls"]):
        waits, place = waits_by_step(profile), ("run", "device_id", "step")
        rows = find([numbers(waits[name]) for name in place], [numbers(steps[name]) for name in place])
        own = {name: waits[name].take(within(rows)) for name in own}
    peers = group_by(numbers(profile.tables["runs"]["capture"])[numbers(steps["run"])], numbers(steps["step"]))
    scores = numbers(own["caused_wait_ns"], 0) * numbers(own["straggler"].cast(pa.int64()), 0)
    slowest = np.zeros(len(steps), np.bool_)
    slowest[peers.rows_holding(scores, peers.maxima(scores))] = True
    return with_columns(
        steps,
        wait_ns=own["wait_ns"],
        caused_wait_ns=own["caused_wait_ns"],
        bubble_ns=own["bubble_ns"].fill_null(0),
        slowest=null_where(slowest & (scores > 0), peers.sizes[peers.of_row] == 1),
    )


def with_summarised_steps(profile: Profile, steps: pa.Table) -> pa.Table:
    """Adds the steps of the ranks that have only summaries. Those give no start, end or period."""
    stated, calls = profile.tables["summary_steps"], profile.tables["communication_calls"]
    if not len(stated):
        return steps
    ours, theirs = shared_keys(*([numbers(one[name]) for name in ("run", "step")] for one in (stated, calls)))
    keys, counts = np.unique(theirs, return_counts=True)
    columns = {
        **{name: stated[name] for name in stated.column_names},
        "rank": profile.tables["runs"]["rank"].take(stated["run"]),
        "duration_ns": sum(sign * numbers(stated[name], 0) for name, sign in SUMMARY_PARTS.items()),
        "exposed_communication_ns": numbers(stated["communication_ns"], 0) - numbers(stated["overlap_ns"], 0),
        "collective_count": within(lookup(counts, find((keys,), (ours,)))),
        "window": ["kernels"] * len(stated),
        **{name: stated[name].fill_null(0) for name in SUMMARY_PARTS},
    }
    added = pa.table(columns)
    added = added.cast(pa.schema((name, steps.field(name).type) for name in added.column_names))
    steps = pa.concat_tables([steps, added], promote_options="default").unify_dictionaries()
    return steps.take(sort_order(numbers(steps["step"]), numbers(steps["rank"])))
