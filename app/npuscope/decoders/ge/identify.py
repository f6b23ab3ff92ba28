"""Identifies the container of a compiled graph by its content."""

import re
import zipfile
from collections.abc import Iterator

from npuscope.schema.text import to_text
from npuscope.schema.upload import UploadedFile

OM, OM2, AIR, OP = "graph_om", "graph_om2", "graph_air", "graph_op"
DUMP, ATC_JSON, VISUAL_JSON, JSON = "graph_dump", "graph_atc_json", "graph_visual_json", "graph_json"
ONNX_DUMP, FOREIGN_OM = "graph_onnx_dump", "graph_foreign_om"
"""Recognised only so that they can be refused by name."""

OM_MAGIC = b"IMOD"
OM2_META = re.compile(r"(?:^|/)data/model_(\d{1,9})/model_meta\.json$")

_JSON_TOKEN = re.compile(r'"((?:[^"\\]++|\\.)*+)"?\s*+(:\s*+(?=(.?)))?|([\[{])|([\]}])', re.DOTALL)
_ATC_ATTRIBUTES = re.compile(r'\{\s*"attr"\s*:\s*\[\s*\{\s*"key"')
_COMMENTS = r"(?:\s|#[^\n]*+)*+"
_HEADER_FIELD = r'(?:name|version|custom_version)\s*:\s*(?:"(?:[^"\\]|\\.)*+"|\d+)' + _COMMENTS
_DUMP = re.compile(rf"{_COMMENTS}(?:{_HEADER_FIELD}){{0,3}}graph\s*:?\s*\{{{_COMMENTS}(?:name|input|output|op)\b")
_ONNX_DUMP = re.compile(_COMMENTS + r"ir_version\s*:")
_OP_TYPE = re.compile(rb"[A-Za-z_][\w.:/-]{0,255}")

_VARINT, _BYTES = 0, 2
_MODEL_FIELDS = {(1, _BYTES), (2, _VARINT), (3, _BYTES), (7, _BYTES), (11, _BYTES), (12, _BYTES)}
_GRAPH_FIELDS = {(number, _BYTES) for number in (1, 4, 5, 6, 11, 12)}
_OP_FIELDS = {(number, _BYTES) for number in (1, 2, 5, 10, 11, *range(23, 36))} | {
    (number, _VARINT) for number in (20, 21, 22, 25, *range(27, 33))
}


def identify(file: UploadedFile, head: bytes) -> str | None:
    """The kind of graph container, or None. `head` is the file's first 64 KiB."""
    return _by_content(file, head) or (FOREIGN_OM if head and file.name.lower().endswith(".om") else None)


def _by_content(file: UploadedFile, head: bytes) -> str | None:
    if head.startswith(OM_MAGIC):
        return OM
    if head.startswith(b"PK\x03\x04"):
        return OM2 if _is_om2(file) else None
    if kind := _text_kind(to_text(head).lstrip()):
        return kind
    if _is_model_def(head):
        return AIR
    return OP if _is_op_def(head, file.size) else None


def _text_kind(text: str) -> str | None:
    if text.startswith("{"):
        return _json_kind(text)
    return DUMP if _DUMP.match(text) else ONNX_DUMP if _ONNX_DUMP.match(text) else None


def is_wide_text(head: bytes) -> bool:
    """Whether this is a graph saved as UTF-16 or UTF-32. It is not read, but the refusal can then name the cause."""
    return b"\0" in head[:8] and bool(_text_kind(to_text(head.translate(None, b"\0\xfe\xff")).lstrip()))


def _is_om2(file: UploadedFile) -> bool:
    """An archive that holds anything beside one package is an ordinary archive."""
    try:
        with zipfile.ZipFile(file.location) as package:
            names = [name for name in package.namelist() if not name.endswith("/")]
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return file.name.lower().endswith(".om2")
    tops = {name[: found.start()] for name in names if (found := OM2_META.search(name))}
    if len(tops) != 1:
        return False
    top = tops.pop()
    return all(name.startswith((top, "__MACOSX/")) for name in names)


def _json_kind(text: str) -> str | None:
    if _ATC_ATTRIBUTES.match(text):
        return ATC_JSON
    if not any(word in text for word in ('"graph"', '"nodes"', '"ge_visual_json"')):
        return None
    members = dict(_top_level_members(text))
    if "model" in members and '"ge_visual_json"' in text:
        return VISUAL_JSON
    if members.get("graph") == "[":
        return ATC_JSON
    return JSON if "nodes" in members and "traceEvents" not in members else None


def _top_level_members(text: str) -> Iterator[tuple[str, str]]:
    """Each key of the outermost object, with the first character of its value. The text may stop anywhere."""
    depth = 0
    for token in _JSON_TOKEN.finditer(text):
        key, colon, first, opening, closing = token.groups()
        depth += bool(opening) - bool(closing)
        if colon and depth == 1:
            yield key, first


def _is_model_def(head: bytes) -> bool:
    """Whether a graph comes first, and its first node has a type."""
    message: bytes | None = head
    for allowed, wanted in ((_MODEL_FIELDS, 7), (_GRAPH_FIELDS, 6), (_OP_FIELDS, 2)):
        message = _first_field(message or b"", allowed, wanted)
    return bool(message and _OP_TYPE.fullmatch(message))


def _is_op_def(head: bytes, size: int) -> bool:
    """There is no magic number, so every field must be an operator's, and they must end with the file."""
    if not _OP_TYPE.fullmatch(_first_field(head, _OP_FIELDS, 2) or b""):
        return False
    fields = list(_fields(head, _OP_FIELDS))
    end = fields[-1][2]
    # Many other messages begin with two strings, so something particular to an operator must follow.
    return any(number >= 20 for number, _, _ in fields) if end == size else len(head) < end < size


def _first_field(data: bytes, allowed: set[tuple[int, int]], wanted: int) -> bytes | None:
    return next((data[start:end] for number, start, end in _fields(data, allowed) if number == wanted), None)


def _fields(data: bytes, allowed: set[tuple[int, int]]) -> Iterator[tuple[int, int, int]]:
    """The number, start and end of each protobuf field, up to the first that is not allowed."""
    position = 0
    while position < len(data):
        tag, position = _varint(data, position)
        if (tag >> 3, tag & 7) not in allowed:
            return
        value, start = _varint(data, position)
        if value < 0:
            return
        position = start + value if tag & 7 == _BYTES else start
        yield tag >> 3, start, position


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """The value, or -1 if it does not end, and the position after it."""
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, position + index + 1
    return -1, position
