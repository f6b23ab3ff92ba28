"""Keeps the names of users out of the source paths that profilers record."""

import pyarrow as pa
import pyarrow.compute as pc

_HOME = r"(^|[^\w./~-]|\\[nrt])/(?:home|Users)/[^/\s\"\\]+/"


def without_homes(texts: pa.Array) -> pa.Array:
    """/home/NAME/train.py becomes ~/train.py, in plain text and in JSON alike."""
    return pc.replace_substring_regex(texts, _HOME, r"\1~/")
