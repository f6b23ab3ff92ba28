"""Decides which run each summary is of. A rank that has nothing else becomes a run without tasks."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from npuscope.columns.arrays import Ints, equals, numbers, repeated_text, shifted, stacked, with_columns, within
from npuscope.columns.joins import distinct, lookup
from npuscope.columns.sorting import rows_by_key
from npuscope.decoders.csv.header import STEP_TIMES
from npuscope.schema import tables
from npuscope.schema.collectives import Job, SummarisedRank
from npuscope.schema.part import Part
from npuscope.schema.report import Report
from npuscope.schema.rows import Run, Track
from npuscope.schema.vocabulary import COMMUNICATION, COMPUTE, Role

SAME_START_NS = 100_000
"""A summary and a database of one run have been seen to differ by 13 µs."""
_SCHEMAS = {"calls": tables.SUMMARY_CALLS, "links": tables.SUMMARY_LINKS, "steps": tables.SUMMARY_STEPS}


class Summarised(NamedTuple):
    runs: list[Run]
    """Those of the processes, then those that have only summaries."""
    jobs: list[Job | None]
    calls: pa.Table
    links: pa.Table
    steps: pa.Table
    """In these three, `owner` is the run."""
    lanes: Part
    """The collectives of the runs without tasks, as slices."""


def place_summaries(processes: Sequence[Part], others: Sequence[Part], report: Report) -> Summarised:
    runs = [Run(number, part.name, part.rank, part.level) for number, part in enumerate(processes)]
    jobs = [part.job for part in processes]
    ranks: list[SummarisedRank] = []
    run_of: list[int] = []
    pieces = {name: [schema.empty_table()] for name, schema in _SCHEMAS.items()}
    for number, part in enumerate((*processes, *others)):
        for summaries in part.summaries:
            for name, own in pieces.items():
                own.append(shifted(getattr(summaries, name), {"owner": len(ranks)}))
            # A run whose events could not be read is left with its summaries.
            facts = {"name": part.name, "rank": part.rank, "level": part.level, "job": part.job} if part.files else {}
            ranks += [replace(rank, **facts) for rank in summaries.ranks]
            run_of += [number if number < len(processes) else -1] * len(summaries.ranks)
    found = {name: stacked(own) for name, own in pieces.items()}
    if not ranks:
        return Summarised(runs, jobs, lanes=Part(""), **found)

    order = sorted(range(len(ranks)), key=lambda one: (ranks[one].is_from_cluster, run_of[one] < 0, _place(ranks[one])))
    starts, rows_of = numbers(found["calls"]["start_ns"]), rows_by_key(numbers(found["calls"]["owner"]))
    known: dict[int | None, dict[int, Ints]] = defaultdict(dict)
    for number, part in enumerate(processes):
        known[part.rank][number] = numbers(part.tasks["start_ns"])[equals(part.tasks["kind"], COMMUNICATION)]
    for one in order:
        rank, own_starts = ranks[one], starts[rows_of.get(one, [])]
        if run_of[one] < 0:
            run_of[one] = _same_run(own_starts, {} if rank.rank is None else known[rank.rank], len(runs))
        if (run := run_of[one]) == len(runs):
            runs.append(Run(run, rank.name, rank.rank, rank.level))
            jobs.append(None)
        if not len(known[rank.rank].get(run, ())):
            known[rank.rank][run] = own_starts
        jobs[run] = jobs[run] or rank.job

    has_work = np.zeros(len(runs), np.bool_)
    has_work[: len(processes)] = [equals(part.tasks["kind"], COMPUTE, COMMUNICATION).any() for part in processes]
    owners = np.array(run_of)
    has_pieces = np.isin(owners, [number for number, part in enumerate(processes) if part.has_pieces])
    is_used = np.zeros(len(ranks), np.bool_)
    for name, table in found.items():
        of_row = numbers(table["owner"])
        is_wanted = (np.bincount(of_row, minlength=len(ranks)) > 0) & ~(
            has_work[owners] if name == "steps" else has_pieces
        )
        wanted = np.array(order)[is_wanted[order]]
        chosen = wanted[np.unique(owners[wanted], return_index=True)[1]]
        is_used[chosen] = True
        found[name] = with_columns(table, owner=owners[of_row]).filter(np.isin(of_row, chosen))
    _report_unused(ranks, is_used.tolist(), has_work[owners].tolist(), report)
    for run in set(run_of):
        runs[run] = replace(runs[run], summary_only=not has_work[run])
    drawn = found["calls"].filter(~has_work[numbers(found["calls"]["owner"])])
    return Summarised(runs, jobs, lanes=_lanes(drawn, runs, found["steps"]), **found)


def devices_of(steps: pa.Table, run_count: int) -> Ints:
    """Each run's device as its step times state it, or -1."""
    devices = np.full(run_count, -1)
    devices[numbers(steps["owner"])] = numbers(steps["device_id"])
    return devices


def _place(rank: SummarisedRank) -> tuple[bool, int]:
    return rank.rank is None, rank.rank or 0


def _same_run(starts: Ints, candidates: dict[int, Ints], otherwise: int) -> int:
    """The run of the same rank that had a collective at the same time."""
    for run, its_starts in candidates.items():
        if not len(starts) or not len(its_starts) or np.abs(its_starts - starts.min()).min() <= SAME_START_NS:
            return run
    return otherwise


def _report_unused(ranks: list[SummarisedRank], is_used: list[bool], has_work: list[bool], report: Report) -> None:
    needed, with_steps = set[str](), set[str]()
    for rank, used, works in zip(ranks, is_used, has_work, strict=True):
        needed.update(rank.files if used else ())
        with_steps.update(() if works else rank.files)
    for path in {path for rank in ranks for path in rank.files}:
        file = report.files.get(path)
        if file and file.used and not (path in needed and (path in with_steps or not file.kind.endswith(STEP_TIMES))):
            report.skip(path, file.kind, "It is a summary of what the rank's other files hold.")


def _lanes(calls: pa.Table, runs: list[Run], steps: pa.Table) -> Part:
    owners, track_of_call = distinct(numbers(calls["owner"]))
    devices = within(lookup(devices_of(steps, len(runs)), owners)).to_pylist()
    tracks = [
        Track(
            "Device" if device is None else f"Device {device}",
            "Collectives",
            device_id=device,
            role=Role.COLLECTIVES,
            run=run,
            rank=runs[run].rank,
        )
        for run, device in zip(owners.tolist(), devices, strict=True)
    ]
    columns = {name: calls[name] for name in ("name", "start_ns", "duration_ns")}
    columns |= {"track": track_of_call, "category": repeated_text(COMMUNICATION, len(calls))}
    return Part("", tracks=tracks, slices=tables.build(tables.SLICES, columns))
