"""Finds copies of a run that were cut short, by their bytes. `copies.py` finds whole ones, by their kernels."""

import posixpath
import re
from bisect import bisect_left
from itertools import islice, takewhile

from npuscope.decoders.file_names import named_rank
from npuscope.decoders.msprof.identify import is_raw
from npuscope.limits import MIB
from npuscope.schema.report import Report
from npuscope.schema.upload import Source, UploadedFile

_KEY_BYTES, _TELLING_BYTES = 1024, 64 * 1024
_TIME = re.compile(rb"\d{9}")


def without_cut_copies(runs: list[Source], report: Report) -> list[Source]:
    if len(runs) < 2:
        return runs
    largest = [max(run.files, key=lambda file: file.size) for run in runs]
    kinds, sizes = {file.kind for file in largest}, [sum(file.size for file in run.files) for run in runs]
    ranks = [set(map(named_rank, run.files)) - {None} for run in runs]
    # In this order, the files that go on from a file come straight after it.
    starts = sorted(
        (_read(file, 0, _KEY_BYTES), number, place)
        for number, run in enumerate(runs)
        for place, file in enumerate(run.files)
        if file.kind in kinds
    )

    def original_of(copy: int) -> Source | None:
        file = largest[copy]
        if file.size < _TELLING_BYTES and not _TIME.search(file.head()):  # a bare header is the start of any file
            return None
        start = _read(file, 0, _KEY_BYTES)
        following = islice(starts, bisect_left(starts, (start,)), None)
        for _, other, place in takewhile(lambda entry: entry[0].startswith(start), following):
            may_be = sizes[other] > sizes[copy] and not (ranks[copy] and ranks[other] and ranks[copy] != ranks[other])
            may_be = may_be and (is_raw(file) or _is_cut(runs[copy], runs[other]))  # a capture can lose whole slices
            if may_be and _begins(file, runs[other].files[place]) and _is_within(runs[copy], runs[other]):
                return runs[other]
        return None

    originals = list(map(original_of, range(len(runs))))
    for run, original in zip(runs, originals, strict=True):
        if original:
            _report(run, original, report)
    return [run for run, original in zip(runs, originals, strict=True) if not original]


def _is_cut(copy: Source, original: Source) -> bool:
    whole = {(file.kind, file.size) for file in original.files}
    return any((file.kind, file.size) not in whole for file in copy.files)


def _is_within(copy: Source, original: Source) -> bool:
    by_name = {file.name: file for file in original.files}
    return all(
        (file.name in by_name and _begins(file, by_name[file.name]))
        or any(_begins(file, other) for other in original.files)
        for file in copy.files
    )


def _begins(short: UploadedFile, long: UploadedFile) -> bool:
    """Compares from the end, where different runs differ soonest."""
    if short.kind != long.kind or short.size > long.size:
        return False
    blocks = ((offset, min(MIB, short.size - offset)) for offset in reversed(range(0, short.size, MIB)))
    return all(_read(short, *block) == _read(long, *block) for block in blocks)


def _read(file: UploadedFile, offset: int, length: int) -> bytes:
    with file.location.open("rb") as stream:
        stream.seek(offset)
        return stream.read(length)


def _report(copy: Source, original: Source, report: Report) -> None:
    titles = {
        role: posixpath.commonpath([file.path for file in run.files]) or run.name
        for role, run in (("copy", copy), ("original", original))
    }
    for file in copy.files:
        report.skip(file.path, file.kind, f"It is a copy: {titles['original']} holds the same run.")
    report.note("cut-copy", copy=titles["copy"], original=titles["original"])
