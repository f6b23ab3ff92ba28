"""Reads the summary files of one rank or of a cluster. The JSON and CSV files say the same as the database."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from npuscope.decoders.csv.header import STEP_TIMES
from npuscope.decoders.summaries import text
from npuscope.decoders.summaries.database import read_database
from npuscope.decoders.summaries.identify import CLUSTER, DATABASE, GROUPS, MATRIX, OF_A_RANK, TIMES
from npuscope.decoders.summaries.rows import FileRows, summaries_of
from npuscope.errors import BadInput
from npuscope.schema.collectives import Job, StatedGroup, SummarisedRank
from npuscope.schema.part import Part
from npuscope.schema.upload import DecodeContext, Files, UploadedFile

Ranks = list[tuple[SummarisedRank, FileRows]]

_READERS: dict[str, Callable[[UploadedFile], FileRows]] = {
    TIMES: text.read_times,
    MATRIX: text.read_matrix,
    STEP_TIMES: text.read_step_times,
}
"""In the order of `FileRows`."""


def of_a_run(files: Files) -> list[Files]:
    return [own] if (own := [file for file in files if file.kind in OF_A_RANK]) else []


def decode(files: Files, context: DecodeContext) -> Part:
    """The summaries beside a run's events. Those hold the same collectives, so damage here loses none."""
    rank = SummarisedRank(files[0].name, [file.path for file in files])
    return part_of(files[0].name, [(rank, read_rows(files, context, is_loss=False)[0])], context)


def part_of(name: str, ranks: Ranks, context: DecodeContext) -> Part:
    if not (ranks := [(rank, rows) for rank, rows in ranks if any(rows)]):
        return Part(name)
    summaries, untimed = summaries_of(ranks)
    context.report.note("untimed-summary", untimed)
    return Part(name, summaries=[summaries])


def cluster_ranks(files: Files, context: DecodeContext) -> Ranks:
    rows, groups = read_rows(files, context, is_loss=True)
    by_rank: dict[int, tuple[list[Any], ...]] = defaultdict(lambda: ([], [], []))
    for place, table in enumerate(rows):
        for row in table:
            if row[0] is not None:
                by_rank[row[0]][place].append(row)
    groups_of: dict[int, list[StatedGroup]] = defaultdict(list)
    for group in dict.fromkeys(groups):
        for rank in group.ranks:
            groups_of[rank].append(group)
    paths = [file.path for file in files]
    return [
        (SummarisedRank(f"Rank {rank}", paths, rank, None, Job(groups=tuple(groups_of[rank])), True), FileRows(*own))
        for rank, own in sorted(by_rank.items())
    ]


def read_rows(files: Files, context: DecodeContext, is_loss: bool) -> tuple[FileRows, list[StatedGroup]]:
    """Takes each table from the first file that has it, and reports on every file."""
    report, found, groups = context.report, list(FileRows()), list[StatedGroup]()
    refused = []
    for file in sorted(files, key=lambda file: file.kind.endswith(DATABASE)):
        kind = file.kind.removeprefix(CLUSTER)
        if not file.size:
            refused.append(report.refuse([file], BadInput("The file is empty. Copy or export it again.")))
            continue
        if all(found) if kind == DATABASE else kind in _READERS and found[list(_READERS).index(kind)]:
            report.skip(file.path, file.kind, "It repeats the summaries beside it.")
            continue
        try:
            if file.kind == GROUPS:
                rows, stated = FileRows(), text.read_groups(file)
            else:
                rows, stated = read_database(file, context) if kind == DATABASE else (_READERS[kind](file), [])
        except BadInput as error:
            refused.append(report.refuse([file], error))
            continue
        if any(new and not old for old, new in zip((*found, groups), (*rows, stated), strict=True)):
            report.use(file.path, file.kind)
        else:
            report.skip(file.path, file.kind, "It is a summary that adds nothing to the files beside it.")
        found, groups = [old or new for old, new in zip(found, rows, strict=True)], groups or stated
    for cause in refused:
        report.note("unreadable-file", incomplete=is_loss and not all(found), cause=cause)
    return FileRows(*found), groups
