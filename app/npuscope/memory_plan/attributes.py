"""Typed access to attributes, which come from a file and may hold anything."""

from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, Protocol, TypeVar

from npuscope.errors import BadInput
from npuscope.schema.graph import Attrs

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


class Malformed(BadInput):
    """Something that a rule needs is missing from the graph, or has the wrong type."""


class HasAttrs(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def attrs(self) -> Attrs: ...


def flag(owner: HasAttrs, key: str) -> bool:
    return key in owner.attrs and bool(_value(owner, key, int, "true or false"))


def integer(owner: HasAttrs, key: str) -> int | None:
    return int(_value(owner, key, int, "an integer")) if key in owner.attrs else None


def text(owner: HasAttrs, key: str) -> str:
    return str(_value(owner, key, str, "text")) if key in owner.attrs else ""


def integers(owner: HasAttrs, key: str) -> Sequence[int]:
    return _items(owner, key, int, "a list of integers") if key in owner.attrs else ()


def floats(owner: HasAttrs, key: str) -> Sequence[float]:
    return _items(owner, key, (int, float), "a list of numbers") if key in owner.attrs else ()


def entry(owner: HasAttrs, key: str, index: int) -> int | None:
    """One entry of a list of integers, or None if there is none."""
    if key not in owner.attrs:
        return None
    values = _value(owner, key, (list, tuple), "a list of integers")
    if not 0 <= index < len(values):
        return None
    if not isinstance(values[index], int):
        raise wrong_type(owner, key, "a list of integers")
    return int(values[index])


def required_entry(owner: HasAttrs, key: str, index: int) -> int:
    value = entry(owner, key, index)
    if value is None:
        raise Malformed(f"{owner.name} has no entry {index} in {key}")
    return value


def or_none(read: Callable[Arguments, Value], *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value | None:
    """For values that are only displayed: None if the graph is too malformed to give one."""
    try:
        return read(*args, **kwargs)
    except Malformed:
        return None


def wrong_type(owner: HasAttrs, key: str, wanted: str) -> Malformed:
    return Malformed(f"attribute {key} of {owner.name or 'a tensor'} must be {wanted}")


def _value(owner: HasAttrs, key: str, kind: type | tuple[type, ...], wanted: str) -> Any:
    if not isinstance(value := owner.attrs[key], kind):
        raise wrong_type(owner, key, wanted)
    return value


def _items(owner: HasAttrs, key: str, kind: type | tuple[type, ...], wanted: str) -> Sequence[Any]:
    values: Sequence[Any] = _value(owner, key, (list, tuple), wanted)
    if not all(isinstance(value, kind) for value in values):
        raise wrong_type(owner, key, wanted)
    return values
