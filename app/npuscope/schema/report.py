"""The import report: what became of each file, and what was lost, unknown or missing."""

import posixpath
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, SupportsInt

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from npuscope.schema import notes

if TYPE_CHECKING:
    from npuscope.schema.upload import UploadedFile

Severity = Literal["info", "warning", "error"]
_GROUPS: list[tuple[dict[str, str], Severity, bool]] = [
    (notes.ERRORS, "error", True),
    (notes.LOSSES, "warning", True),
    (notes.WARNINGS, "warning", False),
    (notes.INFORMATION, "info", False),
]
_LOST_FILES_NAMED = 100
_KEPT_OF_A_FAILURE = 100


class FileEntry(Struct):
    path: str
    kind: str
    used: bool
    reason: str | None = None
    is_loss: bool = False
    """It could have held events, and no note names it yet."""


class Note(Struct):
    code: str
    severity: Severity
    message: str
    incomplete: bool
    count: int = 0


NOTES = {
    code: Note(code, severity, text, is_loss) for group, severity, is_loss in _GROUPS for code, text in group.items()
}


class Report(Struct):
    """Keyed by path and by message, so a later verdict on a file replaces an earlier one and equal notes add up."""

    files: dict[str, FileEntry] = {}
    notes: dict[str, Note] = {}

    def use(self, path: str, kind: str) -> None:
        self.files[path] = FileEntry(path, kind, used=True)

    @property
    def is_complete(self) -> bool:
        return not any(note.incomplete for note in self.notes.values())

    def skip(self, path: str, kind: str, reason: str, is_loss: bool = False) -> None:
        self.files[path] = FileEntry(path, kind, used=False, reason=reason, is_loss=is_loss)

    def name_lost_files(self) -> None:
        lost = [file for file in self.files.values() if file.is_loss]
        for file in lost[:_LOST_FILES_NAMED]:
            self.note("unread-file", file=file.path, reason=file.reason)
        self.note("more-unread-files", len(lost[_LOST_FILES_NAMED:]))

    def refuse(self, files: Sequence["UploadedFile"], error: Exception) -> str:
        """Marks files as unreadable, and gives the cause in a sentence that names them."""
        for file in files:
            self.skip(file.path, file.kind, str(error))
        return located(str(error), files)

    def note(
        self,
        code: str,
        count: SupportsInt = 1,
        severity: Severity | None = None,
        incomplete: bool | None = None,
        **words: object,
    ) -> None:
        """Records `count` occurrences of a note from `notes.py`. A count of 0 records nothing."""
        usual = NOTES[code]
        incomplete = usual.incomplete if incomplete is None else incomplete
        self._add(Note(code, severity or usual.severity, usual.message.format(**words), incomplete, int(count)))

    def locate_losses(self, files: Sequence["UploadedFile"]) -> None:
        """Says in each note of a loss that it is about these files."""
        notes, self.notes = self.notes.values(), {}
        for note in notes:
            self._add(replace(note, message=located(note.message, files)) if note.incomplete else note)

    def beginning(self) -> dict[str, list[dict[str, object]]]:
        """The first files and notes, losses first. This is small enough to keep in a failed profile's entry."""
        files = sorted(self.files.values(), key=lambda file: (not file.is_loss, file.path))
        notes = sorted(self.notes.values(), key=lambda note: not note.incomplete)
        return {"files": to_builtins(files[:_KEPT_OF_A_FAILURE]), "notes": to_builtins(notes[:_KEPT_OF_A_FAILURE])}

    def absorb(self, other: "Report") -> None:
        self.files.update(other.files)
        for note in other.notes.values():
            self._add(note)

    def _add(self, note: Note) -> None:
        if note.count:
            self.notes.setdefault(note.message, replace(note, count=0)).count += note.count


def located(cause: str, files: Sequence["UploadedFile"]) -> str:
    """The cause with the path of its file or folder. A name is not enough: every rank's files have the same."""
    path = posixpath.commonpath([file.path for file in files])
    if len(files) == 1 and cause.startswith(files[0].name):
        return path + cause.removeprefix(files[0].name)
    return cause if path in cause else f"{path}: {cause}"
