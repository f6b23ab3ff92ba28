"""Who is in each group, which of them were captured, and each rank's pipeline stage."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, numbers
from npuscope.columns.groups import group_by
from npuscope.columns.joins import distinct_rows, find, lookup
from npuscope.schema.collectives import MOST_RANKS
from npuscope.schema.rows import Parallelism, ProcessGroup, from_table
from npuscope.services.communication.arguments import Stated
from npuscope.services.communication.pieces import Pieces, by_row
from npuscope.storage.profile import Profile

_RING_AND_MESH_LOOK_ALIKE = 3
"""Rank 1 of any ring waits for positions 0 and 2, as it would in a mesh of three."""


class Party(NamedTuple):
    """A captured device, or a rank that is absent from the upload and so has no run."""

    capture: int
    rank: int | None
    run: int | None = None
    device_id: int | None = None


@dataclass
class Group:
    capture: int
    stated: ProcessGroup
    label: str | None = None
    members: dict[int, int] = field(default_factory=dict)
    """Each captured party's position, or -1."""
    size: int | None = None
    least_size: int = 1
    ranks: dict[int, int] = field(default_factory=dict)
    """By position, where they are known."""
    parties: dict[int, int] = field(default_factory=dict)
    spans_stages: bool | None = None


@dataclass
class Capture:
    ranks: set[int] = field(default_factory=set)
    groups: list[Group] = field(default_factory=list)
    world_size: int | None = None
    stage_count: int | None = None
    stages: dict[int, int] = field(default_factory=dict)

    @property
    def least_world_size(self) -> int:
        named = (max(group.least_size, max(group.ranks.values(), default=0) + 1) for group in self.groups)
        return max(self.world_size or 0, max(self.ranks, default=-1) + 1, *named)

    def stage_of(self, rank: int | None) -> int | None:
        """A rank whose `pp` group is not known is taken to be in Megatron's order."""
        if rank is None or rank in self.stages or not (self.world_size and self.stage_count):
            return None if rank is None else self.stages.get(rank)
        return rank * self.stage_count // self.world_size


class Layout:
    def __init__(self, profile: Profile, stated: Stated, pieces: Pieces) -> None:
        calls, links = profile.tables["communication_calls"], profile.tables["summary_links"]
        runs, named = (np.append(numbers(calls[key]), numbers(links[key])) for key in ("run", "process_group"))
        devices = np.full(len(profile.runs), -1)
        devices[numbers(calls["run"])] = numbers(calls["device_id"])
        devices = np.append(numbers(calls["device_id"]), devices[numbers(links["run"])])
        parties, examples = distinct_rows(runs, devices)
        self.parties = [
            Party(profile.runs[run].capture, profile.runs[run].rank, run, None if device < 0 else device)
            for run, device in zip(runs[examples].tolist(), devices[examples].tolist(), strict=True)
        ]
        self.captured_count = len(self.parties)
        captures = numbers(profile.tables["runs"]["capture"])[runs]
        groups, examples = distinct_rows(captures, named)
        rows = from_table(profile.tables["process_groups"], ProcessGroup)
        self.groups = [Group(int(captures[one]), rows[named[one]]) for one in examples.tolist()]
        self.party_of_call, self.party_of_link = np.split(parties, [len(calls)])
        self.group_of_call, self.group_of_link = np.split(groups, [len(calls)])
        self.captures = _captures(profile, rows, self.groups)

        is_local = ~numbers(links["is_global"])
        positions = np.append(pieces.position, np.where(is_local, numbers(links["source"]), -1))
        members = group_by(groups, parties)
        for row, position in zip(members.first_rows().tolist(), members.maxima(positions).tolist(), strict=True):
            self.groups[groups[row]].members[int(parties[row])] = position
        named_groups = np.concatenate([groups, self.group_of_call[pieces.named.call], self.group_of_link])
        named_positions = np.concatenate(
            [positions, pieces.named.peer, np.where(is_local, numbers(links["target"]), -1)]
        )
        self._find_sizes(by_row(named_groups, len(self.groups)).maxima(named_positions), stated, pieces)
        self._find_ranks(stated)
        self._find_parties()

    def party_at(self, groups: Ints, positions: Ints) -> Ints:
        """The party at each position of a group, or -1 if it is absent and its rank is unknown."""
        return lookup(self._places[:, 2], find(list(self._places.T[:2]), (groups, positions)))

    def of_parties(self, name: str) -> Ints:
        """A field of every party, with -1 for None, and one more -1 for no party."""
        return np.array([*(-1 if (value := getattr(one, name)) is None else value for one in self.parties), -1])

    def sizes(self) -> Ints:
        return np.array([group.size or -1 for group in self.groups], np.int64)

    def _find_sizes(self, highest_positions: Ints, stated: Stated, pieces: Pieces) -> None:
        calls = by_row(self.group_of_call, len(self.groups))
        opened = calls.maxima(np.bincount(pieces.openings.call, minlength=len(self.group_of_call)))
        with_pieces = set(
            zip(*(one[pieces.position >= 0].tolist() for one in (calls.of_row, self.party_of_call)), strict=True)
        )
        communicating = Counter(party.capture for party in self.parties)
        facts = zip(
            self.groups, highest_positions.tolist(), calls.maxima(stated.size).tolist(), opened.tolist(), strict=True
        )
        for number, (group, highest, stated_size, most_opened) in enumerate(facts):
            least, world = (
                max(min(highest + 1, MOST_RANKS), len(group.members)),
                self.captures[group.capture].world_size,
            )
            is_mesh = most_opened == least - 1 > 0 and least != _RING_AND_MESH_LOOK_ALIKE
            # Pieces name every neighbour, so if all those are captured, nobody else is in the group.
            is_closed = least == len(group.members) and all((number, party) in with_pieces for party in group.members)
            is_whole_job = world == communicating[group.capture] and least == len(group.members)
            sizes = len(group.stated.ranks), stated_size, least * (is_mesh or is_closed or is_whole_job)
            group.size = next((size for size in sizes if len(group.members) <= size <= MOST_RANKS), None)
            group.least_size = group.size or least

    def _find_ranks(self, stated: Stated) -> None:
        first_calls = by_row(self.group_of_call, len(self.groups)).first_rows().tolist()
        largest = {number: one.least_world_size for number, one in self.captures.items()}
        for group, call in zip(self.groups, first_calls, strict=True):
            written = stated.ranks[call].as_py() if call < len(stated.ranks) else None
            listed = group.stated.ranks or list(map(int, re.findall("[0-9]{1,7}", written or "")))
            own = {at: rank for party, at in group.members.items() if (rank := self.parties[party].rank) is not None}
            own.pop(-1, None)
            capture = self.captures[group.capture]
            # Rank 0 is at position 0 of all its groups, so alone it does not show which of them is the world.
            is_world = group.least_size == largest[group.capture] and bool(capture.world_size or any(own))
            if len(listed) == group.size:
                group.ranks = dict(enumerate(listed))
            elif own and all(at == rank for at, rank in own.items()) and (is_world or len(capture.groups) == 1):
                group.ranks = {rank: rank for rank in range(group.least_size)}
            else:
                group.ranks = own
            stages = set(map(capture.stage_of, group.ranks.values()))
            is_known = None not in stages and len(group.ranks) == group.size
            group.spans_stages = len(stages - {None}) > 1 or (False if is_known or capture.stage_count == 1 else None)

    def _find_parties(self) -> None:
        by_rank: dict[tuple[int, int | None], int] = {}
        for number, party in enumerate(self.parties):
            by_rank.setdefault((party.capture, party.rank), number)
        labels: Counter[tuple[int, str | None]] = Counter()
        for group in self.groups:
            for position, rank in group.ranks.items():
                group.parties[position] = by_rank.setdefault((group.capture, rank), len(self.parties))
                if group.parties[position] == len(self.parties):
                    self.parties.append(Party(group.capture, rank))
            group.parties |= {position: party for party, position in group.members.items() if position >= 0}
            group.members |= {party: position for position, party in group.parties.items() if party in group.members}
            labels[place := (group.capture, label := group.stated.label)] += 1
            group.label = label if label is None or labels[place] == 1 else f"{label}-{labels[place]}"
        places = [(number, *place) for number, group in enumerate(self.groups) for place in group.parties.items()]
        self._places = np.array(places, np.int64).reshape(-1, 3)


def _captures(profile: Profile, stated: list[ProcessGroup], groups: list[Group]) -> dict[int, Capture]:
    captures: dict[int, Capture] = defaultdict(Capture)
    for run, job in zip(profile.runs, from_table(profile.tables["parallelism"], Parallelism), strict=True):
        capture = captures[run.capture]
        pipeline = () if job.pipeline_group is None else stated[job.pipeline_group].ranks
        capture.ranks |= {run.rank} if run.rank is not None else set()
        capture.world_size = capture.world_size or job.world_size
        capture.stage_count = capture.stage_count or len(pipeline) or job.stages
        capture.stages |= {rank: stage for stage, rank in enumerate(pipeline)}
    for group in groups:
        captures[group.capture].groups.append(group)
    return dict(captures)
