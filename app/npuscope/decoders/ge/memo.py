"""Graphs repeat themselves, so most of decoding is looking up what was converted before."""

from collections.abc import Callable
from typing import TypeVar

Value = TypeVar("Value")

_LONGEST_KEY = 2048
_MOST_KEYS = 1 << 16


class Memo(dict[bytes, Value]):
    """`memo[key]` is `convert(key)`. What it remembers is bounded, as weights and unique names pass through too."""

    def __init__(self, convert: Callable[[bytes], Value], expanded: Callable[[], int] = lambda: 0) -> None:
        """`expanded` counts what conversions have added. One that adds much is done, and counted, every time."""
        self._convert, self._expanded = convert, expanded

    def __missing__(self, key: bytes) -> Value:
        before = self._expanded()
        value = self._convert(key)
        if len(key) + self._expanded() - before <= _LONGEST_KEY:
            if len(self) >= _MOST_KEYS:
                self.clear()
            self[key] = value
        return value
