"""The import report: what became of each file, and what was lost, unknown or missing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, SupportsInt

from msgspec import Struct

from npuscope.schema import notes

if TYPE_CHECKING:
    from npuscope.schema.upload import UploadedFile

Severity = Literal["info", "warning", "error"]
_BY_SEVERITY: dict[Severity, dict[str, str]] = {
    "error": notes.ERRORS,
    "warning": notes.WARNINGS,
    "info": notes.INFORMATION,
}
NOTES = {code: (severity, message) for severity, group in _BY_SEVERITY.items() for code, message in group.items()}


class FileEntry(Struct):
    path: str
    kind: str
    used: bool
    reason: str | None = None


class Note(Struct):
    code: str
    severity: Severity
    message: str
    count: int = 1


class Report(Struct):
    """Keyed by path and by message, so a later verdict on a file replaces an earlier one and equal notes add up."""

    files: dict[str, FileEntry] = {}
    notes: dict[str, Note] = {}

    def use(self, path: str, kind: str) -> None:
        self.files[path] = FileEntry(path, kind, used=True)

    def skip(self, path: str, kind: str, reason: str) -> None:
        self.files[path] = FileEntry(path, kind, used=False, reason=reason)

    def refuse(self, files: Sequence["UploadedFile"], error: Exception) -> str:
        """Marks files as unreadable, and gives the cause in a sentence that names them."""
        for file in files:
            self.skip(file.path, file.kind, str(error))
        return str(error) if len(files) > 1 or files[0].name in str(error) else f"{files[0].name}: {error}"

    def note(self, code: str, count: SupportsInt = 1, severity: Severity | None = None, **words: object) -> None:
        """Records `count` occurrences of a note from `notes.py`. A count of 0 records nothing."""
        usual, template = NOTES[code]
        self._add(Note(code, severity or usual, template.format(**words), int(count)))

    def absorb(self, other: "Report") -> None:
        self.files.update(other.files)
        for note in other.notes.values():
            self._add(note)

    def _add(self, note: Note) -> None:
        if note.count:
            self.notes.setdefault(note.message, Note(note.code, note.severity, note.message, 0)).count += note.count
