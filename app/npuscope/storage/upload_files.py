"""Lists the files at a path, and makes their names safe to use as relative paths."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from npuscope.errors import BadInput
from npuscope.schema.upload import BROKEN_LINK, UploadedFile


def list_files(root: Path, prefix: str = "") -> list[UploadedFile]:
    """A lone file under its name, or a folder's files under `prefix` and their relative paths."""
    if root.is_file():
        return [UploadedFile(prefix + root.name, root, root.stat().st_size)]
    found = (
        (path, path if path.exists() else BROKEN_LINK) for path in sorted(walk_files(root)) if os.path.lexists(path)
    )
    return [
        UploadedFile(prefix + path.relative_to(root).as_posix(), location, location.stat().st_size)
        for path, location in found
        if location.is_file()
    ]


def list_paths(paths: Sequence[Path]) -> list[UploadedFile]:
    """The files that a user names, each under its path from their common parent folder."""
    roots = list(dict.fromkeys(Path(os.path.abspath(path)) for path in paths))  # noqa: PTH100  (links keep their names)
    base = os.path.commonpath([root.parent for root in roots])
    files: dict[str, UploadedFile] = {}
    for root in roots:
        folder = (root if root.is_dir() else root.parent).relative_to(base)
        files |= {file.path: file for file in list_files(root, "".join(f"{piece}/" for piece in folder.parts))}
    return list(files.values())


def walk_files(root: Path) -> list[Path]:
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


LONGEST_NAME_BYTES, LONGEST_PATH_BYTES, DEEPEST = 255, 2048, 64


def relative_path(name: str) -> str:
    """The name with forward slashes and no root or drive. One that climbs out of its folder is refused."""
    printable = re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", "\N{REPLACEMENT CHARACTER}", name)
    pieces = [piece for piece in re.split(r"[/\\]", re.sub(r"^[A-Za-z]:\\", "", printable)) if piece not in ("", ".")]
    path = "/".join(pieces)
    if ".." in pieces:
        raise BadInput(f"The path {path[:200]!r} points outside the upload. Remove its '..'.")
    if not pieces:
        raise BadInput("A file has no name. Give each file one.")
    sizes = [len(piece.encode()) for piece in pieces]
    if max(sizes) > LONGEST_NAME_BYTES or sum(sizes) > LONGEST_PATH_BYTES or len(pieces) > DEEPEST:
        raise BadInput(f"The path that starts {path[:80]!r} is too long. Shorten it.")
    return path


def numbered_copy(path: str, number: int) -> str:
    """Where the nth file of one name goes. The name stays, because it can identify the file's role."""
    return path if number == 1 else f"copy {number}/{path}"
