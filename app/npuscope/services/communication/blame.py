"""Decides which ranks delay the job. Coming last is not enough: somebody always does."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, Mask, numbers
from npuscope.columns.groups import group_by
from npuscope.services.communication.analysis import Analysis, analysis_of
from npuscope.services.communication.pieces import by_row
from npuscope.services.communication.windows import Windows, step_windows
from npuscope.storage.profile import Profile

ABOVE_THE_MEDIAN = 1.5


class Straggler(NamedTuple):
    party: int
    caused_ns: int
    victim: int
    """The party that lost most to it."""
    victim_lost_ns: int
    last_count: int
    seen_count: int
    unseen: int | None
    """How many members were not seen where the victim lost most. None if the group's size is unknown."""


class Blame(NamedTuple):
    stragglers: list[Straggler]
    charged: Ints
    """For each call, the party that its loss is charged to, or -1."""
    windows: Windows
    most_unexplained: int | None
    """The party with most waiting of unknown cause, if that is past its bar."""


def blame_of(profile: Profile) -> Blame:
    return profile.remember("blame", lambda: _blame(profile, analysis_of(profile)))


def _blame(profile: Profile, analysis: Analysis) -> Blame:
    layout, arrivals, own = analysis.layout, analysis.arrivals, analysis.matches.collectives.of_row
    count, captured, windows = len(layout.parties), layout.captured_count, step_windows(profile, analysis)
    charged, waiting, bars = arrivals.last[own], by_row(layout.party_of_call, captured), windows.bars
    caused = by_row(charged[charged >= 0], count).sums(analysis.lost[charged >= 0])
    # Even in a balanced pipeline the stages wait for each other. Only a stage's own waits show that it is slow.
    spans_stages = np.array([bool(group.spans_stages) for group in layout.groups], bool)[layout.group_of_call]
    is_telling = (charged >= 0) & ~((charged >= captured) & spans_stages)
    rows = np.flatnonzero(is_telling & (analysis.lost > 0))
    pairs = group_by(charged[rows], layout.party_of_call[rows])
    losses, examples = pairs.sums(analysis.lost[rows]), rows[pairs.first_rows()]
    of_party = by_row(charged[examples], count)
    worst = of_party.rows_holding(losses, of_party.maxima(losses))[of_party.sizes > 0]
    worst = worst[losses[worst] >= bars[layout.party_of_call[examples[worst]]]]

    seen = np.bincount(np.append(layout.party_of_call, arrivals.absent.party) + 1, minlength=count + 1)[1:]
    came_last = np.bincount(arrivals.last[arrivals.size != 1] + 1, minlength=count + 1)[1:]
    alone = waiting.sums(arrivals.size[own] == 1)
    idle, captures, stragglers = (
        waiting.sums(analysis.idle + _slowed(analysis)[own]),
        layout.of_parties("capture")[:count],
        [],
    )
    longest = rows[pairs.rows_holding(analysis.lost[rows], pairs.maxima(analysis.lost[rows]))]
    for pair in worst.tolist():
        call = longest[pair]
        party, victim, collective = int(charged[call]), int(layout.party_of_call[call]), own[call]
        if party < captured:
            # This drops a rank that passes on a delay from another group, and ranks that take turns.
            stands_out = idle[party] <= idle[victim] - bars[victim]
        else:
            stands_out = _is_above_the_others(party, caused, (seen > 0) & (captures == captures[party]))
        if stands_out:
            size, is_whole = int(arrivals.size[collective]), arrivals.is_whole[collective]
            unseen = 0 if is_whole else None if size < 0 else size - int(arrivals.seen[collective])
            counts = int(came_last[party]), int(seen[party] - (alone[party] if party < captured else 0))
            stragglers.append(Straggler(party, int(caused[party]), victim, int(losses[pair]), *counts, unseen))
    unexplained = waiting.sums(np.where(is_telling, analysis.idle - analysis.lost, analysis.idle))
    most = int(np.argmax(unexplained * (unexplained >= bars))) if (unexplained >= bars).any() else None
    return Blame(sorted(stragglers, key=lambda one: -one.caused_ns), charged, windows, most)


def _slowed(analysis: Analysis) -> Ints:
    """How much longer each collective took than is usual for its like. A slow link makes its whole group late."""
    members, remaining = analysis.matches.collectives, analysis.arrivals.remaining
    moved = members.maxima(numbers(analysis.calls["bytes"]))
    alike = group_by(numbers(analysis.collectives["operation"]), analysis.arrivals.size, moved)
    usual = alike.ascending(remaining)[np.cumsum(alike.sizes) - alike.sizes + (alike.sizes - 1) // 2]
    slowed: Ints = (remaining - usual[alike.of_row]).clip(0) * ((moved > 0) & analysis.arrivals.is_whole)
    return slowed


def _is_above_the_others(party: int, caused: Ints, is_seen: Mask) -> bool:
    others = caused[is_seen & (np.arange(len(caused)) != party)]
    return bool(caused[party] >= ABOVE_THE_MEDIAN * np.median(others))
