"""Gives summary files to the runs that they lie beside, and makes sources of those that stand alone.

A job can have thousands of ranks with nothing but summaries. Many of them share a source, and so its fixed costs.
"""

import re
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from npuscope.decoders import environment, profiler_info
from npuscope.decoders.csv.header import STEP_TIMES
from npuscope.decoders.file_names import FRAMEWORK_OUTPUT, named_rank
from npuscope.decoders.summaries.identify import OF_A_CLUSTER, OF_A_RANK
from npuscope.decoders.summaries.read import Ranks, cluster_ranks, part_of, read_rows
from npuscope.errors import BadInput
from npuscope.limits import MIB
from npuscope.runtime.garbage import collector_paused
from npuscope.schema.collectives import SummarisedRank
from npuscope.schema.part import Part
from npuscope.schema.upload import DecodeContext, Source, UploadedFile

Files = list[UploadedFile]

SOURCE_BYTES = 32 * MIB
_OUTPUT_FOLDER = re.compile(rf"(?:^|/)(?:{FRAMEWORK_OUTPUT}|analyze)$")
_DESCRIPTIONS = (profiler_info.KIND, environment.KIND)
_WITHOUT_EVENTS = {*_DESCRIPTIONS, *OF_A_RANK, *OF_A_CLUSTER}


class Sorted(NamedTuple):
    run_files: Files
    beside_runs: Files
    """Summaries in a folder that also has events."""
    sources: list[Source]


def set_summaries_apart(files: Files) -> Sorted:
    communicating = {_folder(file) for file in files if file.kind in OF_A_RANK and file.kind != STEP_TIMES}
    paths = [folder.split("/") for folder in {_folder(file) for file in files if file.kind not in _WITHOUT_EVENTS}]
    alone = communicating - {"/".join(path[:depth]) for path in paths for depth in range(len(path) + 1)}
    found = Sorted([], [], [])
    folders: dict[tuple[bool, str], Files] = defaultdict(list)
    for file in files:
        if file.kind in OF_A_CLUSTER or (file.kind in _WITHOUT_EVENTS and _folder(file) in alone):
            folders[file.kind in OF_A_CLUSTER, _folder(file)].append(file)
        else:
            (found.beside_runs if file.kind in OF_A_RANK else found.run_files).append(file)
    return found._replace(sources=_batches([folders[key] for key in sorted(folders)]))


def with_summaries(runs: list[Source], summaries: Files) -> tuple[list[Source], Files]:
    """The runs with the summaries that are theirs, then a source of those of other ranks. Also gives the rest."""
    in_folder: dict[str, set[int]] = defaultdict(set)
    below: dict[str, set[int]] = defaultdict(set)
    for number, run in enumerate(runs if summaries else ()):
        for folder in set(map(_folder, run.files)):
            in_folder[folder].add(number)
            while folder:
                below[folder := folder.rpartition("/")[0]].add(number)
    added: dict[int, Files] = defaultdict(list)
    alone: Files = []
    left: Files = []
    for (folder, rank), own in _by_rank(summaries).items():
        near = in_folder[folder] or below[folder]
        owners = [one for one in near if rank is None or set(map(named_rank, runs[one].files)) - {None} <= {rank}]
        if all(file.kind == STEP_TIMES for file in own):
            left += own
        else:
            (added[owners[0]] if len(owners) == 1 else left if owners else alone).extend(own)
    runs = [Source(run.name, (*run.files, *added[number])) for number, run in enumerate(runs)]
    return runs + _batches([alone] if alone else []), left


def has_only_summaries(source: Source) -> bool:
    kinds = {file.kind for file in source.files}
    return kinds <= _WITHOUT_EVENTS and not kinds.issubset(_DESCRIPTIONS)


@collector_paused()
def decode_summaries(source: Source, context: DecodeContext) -> Part:
    ranks: Ranks = []
    for (folder, rank), files in _by_rank(list(source.files)).items():
        if files[0].kind in OF_A_CLUSTER:
            ranks += cluster_ranks(files, context)
            continue
        own = SummarisedRank(folder.rpartition("/")[2] or files[0].name, [file.path for file in files], rank)
        for file in (file for file in files if file.kind in _DESCRIPTIONS):
            _describe(own, file, context)
        ranks.append((own, read_rows([file for file in files if file.kind in OF_A_RANK], context, is_loss=True)[0]))
    return part_of(source.name, ranks, context)


def _describe(rank: SummarisedRank, file: UploadedFile, context: DecodeContext) -> None:
    context.report.skip(file.path, file.kind, "It is not valid JSON.")
    with suppress(BadInput):
        part = (profiler_info if file.kind == profiler_info.KIND else environment).decode([file], context)
        context.report.use(file.path, file.kind)
        rank.rank = rank.rank if part.rank is None else part.rank
        rank.level = rank.level if part.level is None else part.level
        rank.job = rank.job or part.job


def _folder(file: UploadedFile) -> str:
    return _OUTPUT_FOLDER.sub("", file.path.rpartition("/")[0])


def _by_rank(files: Files) -> dict[tuple[str, int | None], Files]:
    """A folder is one rank's, unless its summaries are named for several. A cluster's files have the rank -1."""
    folders: dict[tuple[str, bool], Files] = defaultdict(list)
    for file in files:
        folders[_folder(file), file.kind in OF_A_CLUSTER].append(file)
    ranks: dict[tuple[str, int | None], Files] = defaultdict(list)
    for (folder, is_cluster), own in folders.items():
        named = {file: -1 if is_cluster else named_rank(file) for file in own}
        has_several = len({rank for file, rank in named.items() if file.kind in OF_A_RANK} - {None}) > 1
        only = next((named[file] for file in sorted(own, key=_is_summary) if named[file] is not None), None)
        for file in own:
            ranks[folder, named[file] if has_several else only].append(file)
    return ranks


def _is_summary(file: UploadedFile) -> bool:
    return file.kind != profiler_info.KIND


def _batches(folders: list[Files]) -> list[Source]:
    batches: list[Files] = []
    size = SOURCE_BYTES
    for files in folders:
        if size >= SOURCE_BYTES:
            batches.append([])
            size = 0
        batches[-1] += files
        size += sum(file.size for file in files)
    return [Source("summaries", tuple(files)) for files in batches]
