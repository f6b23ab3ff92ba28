"""Attributes as plain values, with compressed names and strings expanded."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from npuscope.decoders.ge.bounds import Memo, NodeBudget
from npuscope.decoders.ge.wire import parse
from npuscope.errors import BadInput
from npuscope.schema.data_types import BY_WIRE_NUMBER
from npuscope.schema.graph import Attrs
from npuscope.schema.text import to_text

UNKNOWN_TYPE = "DT_UNKNOWN"
DICTIONARY = ("attr_name_enum", "attr_value_enum", "attrs_use_string_value")
"""The model attributes that hold the names, the strings, and whether each name's value is one of those strings."""

_LONGEST_INDEX = 10


class AttributeReader:
    """Reads the attributes of one model. Equal attributes share one value, so values must not be changed."""

    def __init__(self, model_attrs: Attrs | None, budget: NodeBudget) -> None:
        """Without a model, attributes with compressed names are dropped and `met_compressed_names` is set."""
        self._has_model = model_attrs is not None
        lists = [(model_attrs or {}).get(name) for name in DICTIONARY]
        self._names, self._strings, self._is_string = (found if isinstance(found, list) else [] for found in lists)
        self.budget = budget
        self._entries = Memo(self._entry, lambda: budget.repeated_text)
        self.met_compressed_names = False

    def read(self, entries: Iterable[bytes]) -> dict[str, Any]:
        return dict(filter(None, map(self._entries.__getitem__, entries)))

    def _entry(self, data: bytes) -> tuple[str, Any] | None:
        entry = parse("Attr", data)
        key, value = entry.key, _value(entry.value)
        if value is None:
            return None
        if not key.startswith(b"\0"):
            return to_text(key), value
        self.met_compressed_names = True
        if not self._has_model:
            return None
        index = sum((digit - 1) * 127**place for place, digit in enumerate(key[1:_LONGEST_INDEX]))
        name = self._expand(self._names, index)
        if _look_up(self._is_string, index):
            expand = partial(self._expand, self._strings)
            value = [expand(item) for item in value] if isinstance(value, list) else expand(value)
        return name, value

    def _expand(self, table: list[Any], index: Any) -> str:
        text = str(_look_up(table, index))
        self.budget.repeat_text(len(text))
        return text


def _look_up(table: list[Any], index: Any) -> Any:
    if not (isinstance(index, int) and 0 <= index < len(table)):
        raise BadInput(
            "The graph is damaged: a compressed attribute is not in the model's dictionary. Build the model again."
        )
    return table[index]


def _value(message: Any) -> Any:
    """An AttrDef's value, or None if it has none."""
    choice = message.WhichOneof("choice")
    if choice is None:
        return None
    convert = _CONVERTERS.get(choice)
    return convert(getattr(message, choice)) if convert else getattr(message, choice)


def _list(message: Any) -> list[Any]:
    """Bookkeeping lists carry no element type, so whichever member is filled decides."""
    for field, items in message.ListFields():
        convert = _CONVERTERS.get(field.name)
        return [convert(item) for item in items] if convert else items[:]
    return []


def _named_attrs(message: Any) -> dict[str, Any]:
    pairs = ((to_text(entry.key), _value(entry.value)) for entry in message.attr)
    return {name: value for name, value in pairs if value is not None}


def _tensor_summary(descriptor: Any) -> dict[str, Any]:
    return {
        "data_type": BY_WIRE_NUMBER.get(descriptor.dtype, UNKNOWN_TYPE),
        "format": to_text(descriptor.layout),
        "shape": descriptor.shape.dim[:],
    }


# Numbers and booleans need no conversion. Weights, binaries and embedded graphs are summarised, never kept.
_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "s": to_text,
    "expression": to_text,
    "bt": lambda data: f"<{len(data)} bytes>",
    "list": _list,
    "func": _named_attrs,
    "na": _named_attrs,
    "td": _tensor_summary,
    "t": lambda tensor: _tensor_summary(tensor.desc),
    "g": lambda graph: {"graph": to_text(graph.name)},
    "list_list_int": lambda rows: [row.list_i[:] for row in rows.list_list_i],
    "list_list_float": lambda rows: [row.list_f[:] for row in rows.list_list_f],
}
