"""Decides which group each collective is of. Formats name a group by its hash, its name or only three digits."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, numbers
from npuscope.columns.joins import distinct_rows
from npuscope.schema.collectives import PIPELINE_ROLE, Job, StatedGroup
from npuscope.schema.rows import Parallelism, ProcessGroup, Run

_Mention = tuple[int, str | None, str | None, str | None]
"""A run, and a group's digits, hash and name as that run's files give them."""


class ProcessGroups:
    def __init__(self, runs: Sequence[Run], jobs: Sequence[Job | None]) -> None:
        self._runs, self._jobs = runs, [job or Job() for job in jobs]
        self._ids: dict[tuple[str | None, tuple[int, ...]], int] = {}
        self.rows: list[ProcessGroup] = []
        self._stated: dict[str, dict[StatedGroup, None]] = defaultdict(dict)
        for job in self._jobs:
            for group in job.groups:
                self._stated[group.key][group] = None

    def of(self, mentions: pa.Table) -> Ints:
        """The group of each row of a table with the columns `run`, `digits`, `group_hash` and `group`."""
        places, examples = distinct_rows(*map(numbers, mentions.columns))
        found: list[_Mention] = [
            (run, digits, key if key and digits and len(key) > 3 and key.endswith(digits) else None, name)
            for run, digits, key, name in zip(*mentions.take(examples).to_pydict().values(), strict=True)
        ]
        hashes: dict[tuple[int | None, str | None], set[str]] = defaultdict(set)
        names: dict[tuple[int, str | None], set[str | None]] = defaultdict(set)
        for run, digits, key, name in found:
            names[run, digits].add(name)
            for place in (run, None) if key else ():
                hashes[place, digits].add(key or "")
        for run, job in enumerate(self._jobs):
            for group in job.groups:
                hashes[run, group.key[-3:]].add(group.key)

        def identity(run: int, digits: str | None, key: str | None, name: str | None) -> int:
            if digits is None:
                return self._id(run, name, name, None, None)
            candidates = {key} if key else hashes[run, digits] or hashes[None, digits]
            has_namesake = len(names[run, digits] - {None}) > 1
            if key or (len(candidates) == 1 and not has_namesake):
                return self._id(run, min(candidates), digits, min(candidates), name)
            return self._id(run, f"{digits} {name}" if has_namesake else digits, digits, None, name)

        return np.array([identity(*mention) for mention in found], np.int64)[places]

    def parallelism(self) -> list[Parallelism]:
        rows = []
        for run, job in enumerate(self._jobs):
            key = next((group.key for group in job.groups if group.role == PIPELINE_ROLE), None)
            pipeline = None if key is None else self._id(run, key, key[-3:], key, None)
            rows.append(Parallelism(run, job.world_size, job.stages, pipeline))
        return rows

    def _id(self, run: int, key: str | None, label: str | None, hash: str | None, name: str | None) -> int:
        """A rank lists only its own groups, so one without such a list takes that of another member."""
        rank = self._runs[run].rank
        stated = next((group for group in self._jobs[run].groups if group.key == key), None)
        stated = stated or next((group for group in self._stated.get(key or "", ()) if rank in group.ranks), None)
        ranks = stated.ranks if stated else ()
        number = self._ids.setdefault((key, ranks), len(self.rows))
        if number == len(self.rows):
            name = stated.name if stated else None if name is None or name.isdigit() else name
            self.rows.append(ProcessGroup(number, label, hash, name, stated.role if stated else None, ranks))
        return number
