"""Keeps users' names and hosts' addresses out of what profilers record."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_HOME = r"(^|[^\w./~-]|\\[nrt])/(?:home|Users)/[^/\s\"\\]+/"
_GROUP_ADDRESS = r'("[Gg]roup[ _][Nn]ame"\s*:\s*")[0-9A-Fa-f:.]+%[^_"\\]*_?'
"""HCCL begins the name of a group with a host's address and interface."""


def without_homes(texts: pa.Array) -> pa.Array:
    """/home/NAME/train.py becomes ~/train.py, in plain text and in JSON alike."""
    return pc.replace_substring_regex(texts, _HOME, r"\1~/")


def servable_args(objects: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(without_homes(objects), _GROUP_ADDRESS, r"\1")


_ADDRESS = re.compile(r"[0-9A-Fa-f:.]{2,45}%[^_\s]*_?|\d{1,3}(?:\.\d{1,3}){3}")


def without_addresses(name: str) -> str:
    """HCCL names a group `<IP address>%<interface>_<port>_<rank>_<time>`. The rest still tells groups apart."""
    return _ADDRESS.sub("", name)
