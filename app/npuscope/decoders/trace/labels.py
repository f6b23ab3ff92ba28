"""Turns the raw JSON values that the scanner found into text, and mends what JSON forbids."""

import json
import re

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.schema.text import to_text

_STRING_OR_CONSTANT = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?(?:NaN|Infinity|nan|inf)', re.DOTALL)
_VALID_ESCAPES = re.compile(r'(?:[^\\]++|\\["\\/bfnrt]|\\u[0-9A-Fa-f]{4})*+')
_BARE_PATH = re.compile(
    r'(?:^"|;)(?:[A-Z]:\\[bfnrt]\w|(?:\\\\)?(?:[\w.-]++(?<!\.py)\\(?!r\\n)(?=[bfnrt]))++[\w-]++\.py\(\d)'
)
r"""A Windows path whose backslashes all start valid escapes: C:\temp, or the frame torch\nn\functional.py(9)."""
_ESCAPE = re.compile(r'\\([^"])|(\\")', re.DOTALL)
_CONTROL = re.compile(r"[\0-\x1f]")
_PLAIN_STRING = r'^"[ -\[\]-~]*"$'


def mended(raw: bytes) -> str:
    """The value as valid JSON."""
    return _STRING_OR_CONSTANT.sub(_mended_token, to_text(raw))


def _mended_token(match: re.Match[str]) -> str:
    token = match[0]
    if not token.startswith('"'):
        return "null"
    if "\\" in token and (not _VALID_ESCAPES.fullmatch(token) or _BARE_PATH.search(token)):
        # Older Kineto does not escape paths. One bare backslash shows that the string's others are bare too.
        token = _ESCAPE.sub(lambda escape: escape[2] or escape[0].replace("\\", "/"), token)
    return _CONTROL.sub(lambda control: f"\\u{ord(control[0]):04x}", token)


def label(raw: bytes) -> str | None:
    """The content of a string, None for null or an absent value, and any other value as it is written."""
    value = mended(raw)
    return json.loads(value) if value.startswith('"') else None if value in ("", "null") else value


def labels(values: pa.Array) -> pa.Array:
    """`label` for a column of distinct values, of which only the unusual ones take a Python step."""
    is_unusual = pc.invert(pc.match_substring_regex(values, _PLAIN_STRING))
    unusual = pa.array(map(label, values.filter(is_unusual).to_pylist()), pa.string())
    return pc.replace_with_mask(pc.ascii_trim(values.view(pa.string()), '"'), is_unusual, unusual)


def split_labels(joined: bytes, fields: int) -> list[str]:
    """The label of each field. Before each raw value, four bytes hold its length times eight plus its field."""
    found, at = [""] * fields, 0
    while at < len(joined):
        length, field = divmod(int.from_bytes(joined[at : at + 4], "little"), 8)
        at += 4 + length
        found[field] = label(joined[at - length : at]) or ""
    return found
