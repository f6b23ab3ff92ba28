"""Lists the files at a path."""

from pathlib import Path

from app.model.upload import UploadedFile


def list_files(root: Path, prefix: str = "") -> list[UploadedFile]:
    """A lone file under its name, or a folder's files under `prefix` and their relative paths."""
    if root.is_file():
        return [UploadedFile(prefix + root.name, root, root.stat().st_size)]
    locations = sorted(location for location in root.rglob("*") if location.is_file())
    return [
        UploadedFile(prefix + location.relative_to(root).as_posix(), location, location.stat().st_size)
        for location in locations
    ]
