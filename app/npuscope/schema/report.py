"""The import report: what became of each file, and what was lost, unknown or missing."""

from typing import Literal

from msgspec import Struct

Severity = Literal["info", "warning", "error"]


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

    def note(self, code: str, severity: Severity, message: str, count: int = 1) -> None:
        """Records `count` occurrences. A count of 0 records nothing, so callers need not test for it."""
        if count:
            self.notes.setdefault(message, Note(code, severity, message, 0)).count += int(count)

    def absorb(self, other: "Report") -> None:
        self.files.update(other.files)
        for note in other.notes.values():
            self.note(note.code, note.severity, note.message, note.count)
