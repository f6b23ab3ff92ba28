"""Keeps users' names and hosts' addresses out of the tables. What is stored can then be served as it is."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import TEXT, contiguous, numbers, text

_HOME = r"(^|[^\w./~-]|\\[nrt])/(?:home|Users)/[^/\s\"\\]+/"
_GROUP_ADDRESS = r'("[Gg]roup[ _][Nn]ame"\s*:\s*")[0-9A-Fa-f:.]+%[^_"\\]*_?'
"""HCCL begins the name of a group with a host's address and interface."""
_RULES = (("/(?:home|Users)", _HOME, r"\1~/"), (r'%(?:[^"]|"\s*[^\s:])', _GROUP_ADDRESS, r"\1"))
"""A sign that a text must hold for the rule to apply, a pattern, and its replacement.

A sign starts with one fixed, rare character, which makes it many times quicker to search for than the pattern.
"""
_ADDRESS = re.compile(r"[0-9A-Fa-f:.]{2,45}%[^_\s]*_?|\d{1,3}(?:\.\d{1,3}){3}")


def public_texts(texts: pa.Array) -> pa.Array:
    """/home/NAME/train.py becomes ~/train.py, in plain text and in JSON alike."""
    content = texts.buffers()[2] or pa.py_buffer(b"")
    as_one = pa.Array.from_buffers(pa.large_binary(), 1, [None, pa.py_buffer(np.array([0, content.size])), content])
    for sign, pattern, replacement in _RULES:
        if pc.match_substring_regex(as_one, sign)[0].as_py():
            texts = pc.replace_substring_regex(texts, pattern, replacement)
    return texts


def without_private_text(table: pa.Table) -> pa.Table:
    for position, field in enumerate(table.schema):
        if field.type in (TEXT, pa.string()):
            column = contiguous(table.column(position))
            labels = column.dictionary if field.type == TEXT else column
            if (public := public_texts(labels)) is not labels:
                column = text(numbers(column), public) if field.type == TEXT else public
            table = table.set_column(position, field, column)
    return table


def without_addresses(name: str) -> str:
    """HCCL names a group `<IP address>%<interface>_<port>_<rank>_<time>`. The rest still tells groups apart."""
    return _ADDRESS.sub("", name)
