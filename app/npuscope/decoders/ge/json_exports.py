"""The two JSON spellings of a ModelDef: atc's export, and the visual JSON inside an .om2 package."""

from typing import Any

import orjson

from npuscope.decoders.ge.wire import encode
from npuscope.errors import BadInput

_BARE = {str: "s", bool: "b", int: "i", float: "f"}
_WRAPPED = {"bytes": "bt", "expression": "expression", "func": "func", "tensor_desc": "td", "tensor": "t", "graph": "g"}
_LISTS = {
    "list_string": "s", "list_int": "i", "list_float": "f", "list_bool": "b", "list_bytes": "bt",
    "list_tensor_desc": "td", "list_tensor": "t", "list_graph": "g", "list_named_attrs": "na", "list_data_type": "dt",
}  # fmt: skip


def encode_atc_json(text: str) -> bytes:
    """atc writes the schema's own field names, and a map as a list of keys and values."""
    return encode("ModelDef", _load(text))


def encode_visual_json(text: str) -> bytes:
    model = _load(text).get("model")
    if not isinstance(model, dict):
        raise BadInput("The visual JSON has no 'model' object. Build the package again.")
    return encode("ModelDef", _as_atc_json(model))


def _load(text: str) -> dict[str, Any]:
    try:
        document = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise BadInput(f"The graph is not valid JSON: {error}. Export it again.") from None
    if not isinstance(document, dict):
        raise BadInput("The graph's JSON is not an object. Export it again.")
    return document


def _as_atc_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_as_atc_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: [{"key": key, "value": _attr_def(item)} for key, item in member.items()]
        if name == "attr" and isinstance(member, dict)
        else _as_atc_json(member)
        for name, member in value.items()
    }


def _attr_def(value: Any) -> dict[str, Any] | None:
    if type(value) in _BARE:
        return {_BARE[type(value)]: value}
    if isinstance(value, list):
        if any(isinstance(item, float) for row in value if isinstance(row, list) for item in row):
            return {"list_list_float": {"list_list_f": [{"list_f": row} for row in value]}}
        return {"list_list_int": {"list_list_i": [{"list_i": row} for row in value]}}
    if not isinstance(value, dict):
        return None
    kind, content = str(value.get("type")), _as_atc_json(value.get("value"))
    if kind in _WRAPPED:
        return {_WRAPPED[kind]: content}
    if kind in _LISTS:
        return {"list": {_LISTS[kind]: content}}
    return None if value else {"list": {}}
