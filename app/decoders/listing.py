"""Lists the files at a path."""

import os
from collections.abc import Sequence
from pathlib import Path

from app.model.errors import BadInput
from app.model.upload import UploadedFile


def list_files(root: Path, prefix: str = "") -> list[UploadedFile]:
    """A lone file under its name, or a folder's files under `prefix` and their relative paths."""
    if root.is_file():
        return [UploadedFile(prefix + root.name, root, root.stat().st_size)]
    locations = sorted(location for location in _walk(root) if location.is_file())
    return [
        UploadedFile(prefix + location.relative_to(root).as_posix(), location, location.stat().st_size)
        for location in locations
    ]


def list_paths(paths: Sequence[Path]) -> list[UploadedFile]:
    """The files that a user names, each under as much of its path as tells them apart."""
    roots = list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths))  # noqa: PTH100  (links keep their names)
    base = os.path.commonpath([root.parent for root in roots])
    files: dict[str, UploadedFile] = {}
    for root in roots:
        folder = (root if root.is_dir() else root.parent).relative_to(base)
        files |= {file.path: file for file in list_files(root, "".join(f"{piece}/" for piece in folder.parts))}
    return list(files.values())


def _walk(root: Path) -> list[Path]:
    """Follows links to folders, as ranks are often gathered that way, but visits each folder once."""

    def refuse(error: OSError) -> None:
        if isinstance(error, PermissionError):
            raise BadInput(f"Cannot read the folder {Path(error.filename).name}: {error.strerror}.")

    found: list[Path] = []
    visited = {root.resolve(), *root.resolve().parents}
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        targets = {Path(folder, name).resolve(): name for name in sorted(subfolders)}
        subfolders[:] = [name for target, name in targets.items() if target not in visited]
        visited.update(targets)
        found += (Path(folder, name) for name in names)
    return found
