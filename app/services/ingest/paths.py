"""File names from uploads and archives, made safe to use as relative paths."""

import re

from app.model.errors import BadInput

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
    """Where the nth file of one name goes. The name stays, as it can tell a file's role."""
    return path if number == 1 else f"copy {number}/{path}"
