"""Attempts to read the files of one run. A failed attempt costs its own files and nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

import pyarrow as pa

from npuscope.columns.arrays import stacked
from npuscope.decoders import kinds
from npuscope.decoders.csv.table import CsvTable
from npuscope.decoders.file_names import editions
from npuscope.errors import BadInput, LimitExceeded
from npuscope.importer.grouping import is_raw
from npuscope.schema.report import Report
from npuscope.schema.upload import DecodeContext, UploadedFile

T = TypeVar("T")
Files = Sequence[UploadedFile]

_MEMORY_KINDS = (
    kinds.OPERATOR_MEMORY,
    kinds.MEMORY_RECORD,
    kinds.MODULE_MEMORY,
    kinds.DEVICE_MEMORY,
    kinds.STATIC_PLAN,
)


@dataclass
class Reading(Generic[T]):
    """A result with a report of its own, which counts only if the result is used."""

    value: T
    files: Files = ()
    report: Report = field(default_factory=Report)

    def noted(self, code: str) -> bool:
        return any(note.code == code for note in self.report.notes.values())


class Reader:
    def __init__(self, context: DecodeContext) -> None:
        self._context = context
        self._attempts: dict[tuple[str, ...], Reading[Any] | None] = {}
        self._used: list[UploadedFile] = []
        self._settled: set[str] = set()
        self.causes: list[str] = []

    def attempt(self, files: Files, read: Callable[[Files, DecodeContext], T]) -> Reading[T] | None:
        """None if there are no files or they cannot be read. No files are read twice."""
        paths = tuple(file.path for file in files)
        if files and paths not in self._attempts:
            report = Report()
            try:
                self._attempts[paths] = Reading(read(files, replace(self._context, report=report)), files, report)
            except LimitExceeded:
                raise
            except BadInput as error:
                self._attempts[paths] = None
                self._skip(files, str(error))
                is_named = len(files) > 1 or files[0].name in str(error)
                self.causes.append(str(error) if is_named else f"{files[0].name}: {error}")
        return self._attempts.get(paths)

    def newest(self, files: Files, read: Callable[[Files, DecodeContext], T]) -> Reading[T] | None:
        """The newest copy that can be read."""
        return next(filter(None, (self.attempt(copy, read) for copy in editions(files))), None)

    def csv(self, files: Files, read: Callable[[CsvTable], pa.Table]) -> pa.Table | None:
        """The readable slices of the newest copy that has any. They count as used."""
        for copy in editions(files):
            attempts = [self.attempt([file], lambda one, context: read(CsvTable(one[0], context))) for file in copy]
            if any(attempts):
                return stacked([self.use(reading) for reading in attempts if reading])
        return None

    def use(self, reading: Reading[T]) -> T:
        if not all(file.path in self._settled for file in reading.files):
            for file in reading.files:
                self._context.report.use(file.path, file.kind)
            self._context.report.absorb(reading.report)
            self._settled.update(file.path for file in reading.files)
            self._used += reading.files
        return reading.value

    def explain_unused(self, files: Files) -> None:
        """Gives a reason to each file that has no verdict yet."""
        with_events = [file for file in self._used if file.kind != kinds.PROFILER_INFO]
        titles = {file.kind: "the raw capture" if is_raw(file) else file.name for file in reversed(with_events)}
        for file in files:
            if file.path in self._settled:
                continue
            related = [
                title for kind, title in titles.items() if kind not in _MEMORY_KINDS or file.kind in _MEMORY_KINDS
            ]
            givers = [titles[file.kind]] if file.kind in titles and not is_raw(file) else sorted(set(related))
            if givers:
                self._skip([file], f"It repeats data that was read from {' and '.join(givers)}.")
            else:
                self._skip([file], "It holds no events that could be read.")

    def _skip(self, files: Files, reason: str) -> None:
        for file in files:
            self._context.report.skip(file.path, file.kind, reason)
            self._settled.add(file.path)
