"""Makes values from a graph file fit to serve: exact in JSON, and free of what identifies the machine that built it."""

import math
import re
from typing import Any

from npuscope.schema.graph import Attrs
from npuscope.schema.json_values import LARGEST_JSON_INTEGER

HIDDEN = "<hidden>"

_PRIVATE_KEY = re.compile(
    r"cmd|command|options$|path|file$|location|traceback|stack_?trace|call_?stack|rank_?table|host_?name|user_?name"
    r"|(?:^|[_.])(?:dir|ip|mac|env)$",
    re.IGNORECASE,
)
_PRIVATE_TEXT = re.compile(
    r"(?<!\w)/(?:home|root|Users|usr|opt|mnt|tmp|var|data\d*|workspace)/|~/|(?<!\w)[A-Za-z]:[\\/]"
    r"|(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?![\w.])|(?<![\w:])(?:[0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}(?![\w:])"
)
_ABSOLUTE_PATH = re.compile(r"(?<![\w/])/[\w.@+-]++/")
_OPERATOR_NAMES = re.compile(r"names?$", re.IGNORECASE)
"""ONNX names its operators like absolute paths: /backbone/conv1/Conv."""


def public_attributes(attrs: Attrs) -> dict[str, Any]:
    """Build commands, options, paths and addresses are hidden. A number that JSON cannot carry becomes text."""
    return {key: _public(key, value) for key, value in sorted(attrs.items())}


def _public(key: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_public(key, item) for item in value]
    if isinstance(value, dict):
        return HIDDEN if _PRIVATE_KEY.search(key) else public_attributes(value)
    if isinstance(value, str):
        return HIDDEN if value and _is_private(key, value) else value
    return value if math.isfinite(value) and abs(value) <= LARGEST_JSON_INTEGER else str(value)


def _is_private(key: str, text: str) -> bool:
    if key.endswith("_version"):  # 1.82.22.2 is no address
        return "/" in text
    if _PRIVATE_KEY.search(key) or _PRIVATE_TEXT.search(text):
        return True
    return bool(_ABSOLUTE_PATH.search(text)) and not _OPERATOR_NAMES.search(key)
