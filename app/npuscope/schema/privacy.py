"""Keeps users' names and hosts' addresses out of the tables. What is stored can then be served as it is."""

import re
from collections.abc import Iterable
from functools import cache
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from npuscope.columns.arrays import TEXT, contiguous, numbers, text
from npuscope.schema.report import Report

_FORWARD = r"(?:\\+u002[fF]|\\*/+|%(?:25)?2[fF])"
_SLASH = rf"(?:{_FORWARD}|\\+u005[cC]|\\+|%(?:25)?5[cC])"
"""As paths, JSON and addresses write it, however often they were escaped."""
_HOMES = r"(?:(?i:homes?)[0-9]*|Users|USERS)"
_GROUP_OR_DOMAIN = r"(?:users|staff|people|students|[A-Z][A-Z0-9.-]+)"
_LETTER = (
    r"""(?:[^/\\\s"'%:;,()<>|]|%[89a-fA-F][0-9a-fA-F]|%[24]0|\\+u(?:[1-9a-fA-F]\w|0[1-9a-fA-F]|00[89a-fA-F])\w\w?)"""
)
_HOME = rf"{_HOMES}{_SLASH}{_LETTER}+"
_PATH_START = rf"(^|[^\w./\\~%-]|\\[nrt])(?:[A-Za-z]:|file:)?(?:{_SLASH}[\w.-]+){{0,3}}?{_SLASH}"
_GROUP_ADDRESS = r'("[Gg]roup[ _][Nn]ame"\s*:\s*")[0-9A-Fa-f:.]+%[^_"\\]*_?'
"""HCCL begins the name of a group with a host's address and interface."""
_NAMES = rf"\w*(?:{_HOMES}|users)"
_HOME_SIGNS = (f"/{_NAMES}", rf"\\{_NAMES}", f"%{_NAMES}")
_RULES = (
    # The first three bring nfs_home/ann, home/staff/ann and Users/Ann Lee to the plain form.
    (_HOME_SIGNS, rf"({_FORWARD})\w+(home{_SLASH}{_LETTER})", r"\1\2"),
    (_HOME_SIGNS, rf"({_SLASH}{_HOMES}{_SLASH}){_GROUP_OR_DOMAIN}{_SLASH}({_LETTER}+{_SLASH})", r"\1\2"),
    (_HOME_SIGNS, rf"({_SLASH}Users{_SLASH}{_LETTER}+)(?: {_LETTER}+){{1,3}}({_SLASH})", r"\1\2"),
    (_HOME_SIGNS, _PATH_START + _HOME, r"\1~"),
    (_HOME_SIGNS, rf"({_SLASH}){_HOME}", r"\1~"),
    # `users` also names packages and parts of models, so it counts only with a file two levels or more below it.
    (_HOME_SIGNS, rf"({_SLASH})users{_SLASH}{_LETTER}+((?:{_SLASH}{_LETTER}+)+\.[a-z]+\b)", r"\1~\2"),
    (("home/",), rf"(^|[\s\"])home/{_LETTER}+/", r"\1~/"),
    ((r'%(?:[^"]|"\s*[^\s:])',), _GROUP_ADDRESS, r"\1"),
)
"""The signs of which a text must hold one for the rule to apply, a pattern, and its replacement.

A sign starts with one fixed, rare character, which makes it many times quicker to search for than the pattern.
"""
_ADDRESS = re.compile(r"[0-9A-Fa-f:.]{2,45}%[^_\s]*_?|\d{1,3}(?:\.\d{1,3}){3}")


def public_texts(texts: pa.Array) -> pa.Array:
    """/home/NAME/train.py becomes ~/train.py, in plain text and in JSON alike."""
    if not (content := texts.buffers()[2]):
        return texts
    as_one = pa.Array.from_buffers(pa.large_binary(), 1, [None, pa.py_buffer(np.array([0, content.size])), content])
    holds = cache(lambda sign: pc.match_substring_regex(as_one, sign)[0].as_py())
    rules = [(pattern, replacement) for signs, pattern, replacement in _RULES if any(map(holds, signs))]
    if not rules:
        return texts
    coded = texts.dictionary_encode()
    distinct = coded.dictionary
    for pattern, replacement in rules:
        distinct = pc.replace_substring_regex(distinct, pattern, replacement)
    return distinct.take(coded.indices)


def public(texts: Iterable[str]) -> list[str]:
    return cast(list[str], public_texts(pa.array(texts, pa.string())).to_pylist())


def public_report(report: Report) -> Report:
    """An archive of a home folder has the user's name in each member's path."""
    files, notes = report.files.values(), report.notes.values()
    paths, reasons = public(file.path for file in files), public(file.reason or "" for file in files)
    return Report(
        {
            str(number): replace(file, path=path, reason=reason or None)
            for number, (file, path, reason) in enumerate(zip(files, paths, reasons, strict=True))
        },
        {
            text: replace(note, message=text)
            for note, text in zip(notes, public(note.message for note in notes), strict=True)
        },
    )


def without_private_text(table: pa.Table) -> pa.Table:
    for position, field in enumerate(table.schema):
        if field.type in (TEXT, pa.string(), pa.large_string()):
            column = contiguous(table.column(position))
            labels = column.dictionary if field.type == TEXT else column
            if (hidden := public_texts(labels)) is not labels:
                column = text(numbers(column), hidden) if field.type == TEXT else hidden
            table = table.set_column(position, field, column)
    return table


def without_addresses(name: str) -> str:
    """HCCL names a group `<IP address>%<interface>_<port>_<rank>_<time>`. The rest still tells groups apart."""
    return _ADDRESS.sub("", name)
