"""Values as JSON carries them."""

from dataclasses import is_dataclass
from typing import Any

Row = dict[str, Any]
LARGEST_JSON_INTEGER = 1 << 53


def exact(value: Any) -> Any:
    """The value with null for each integer that JSON would round. No real size or offset is that large."""
    if isinstance(value, int):
        return value if abs(value) <= LARGEST_JSON_INTEGER else None
    if isinstance(value, list | tuple):
        return [exact(item) for item in value]
    if is_dataclass(type(value)):
        return type(value)(**exact(vars(value)))
    return {key: exact(item) for key, item in value.items()} if isinstance(value, dict) else value
