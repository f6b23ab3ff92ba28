"""Writes a synthetic model in the text and JSON containers."""

import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson

from npuscope.schema.graph import Model, Tensor
from tests.synthetic.graph_messages import Members, Messages

_LEFT_OUT_BY_ATC = frozenset({"size", "workspace", "workspace_bytes", "data_offset"})
_LIST_TYPES = {"s": "list_string", "i": "list_int", "f": "list_float", "b": "list_bool"}


def text_dump(model: Model) -> bytes:
    return "".join(_lines(Messages().model(model), "")).encode()


def _lines(members: Members, indent: str) -> Iterator[str]:
    for name, member in members.items():
        for value in member if isinstance(member, list) else [member]:
            if isinstance(value, dict):
                yield f"{indent}{name} {{\n"
                yield from _lines(value, indent + "  ")
                yield f"{indent}}}\n"
            elif isinstance(value, str) and name != "dtype":
                escaped = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03o}" for b in value.encode())
                yield f'{indent}{name}: "{"".join(escaped)}"\n'
            elif value is not None:
                yield f"{indent}{name}: {str(value).lower() if isinstance(value, bool) else value}\n"


def atc_json(model: Model) -> bytes:
    return orjson.dumps(_as_atc_writes(Messages().model(model)), option=orjson.OPT_SORT_KEYS | orjson.OPT_INDENT_2)


def _as_atc_writes(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _as_atc_writes(member) for name, member in value.items() if name not in _LEFT_OUT_BY_ATC}
    if isinstance(value, list):
        return [_as_atc_writes(item) for item in value]
    return str(value) if isinstance(value, float) else value


def visual_json(model: Model) -> bytes:
    return orjson.dumps({"format": "ge_visual_json", "format_version": 1, "model": _visual(Messages().model(model))})


def _visual(value: Any) -> Any:
    if isinstance(value, list):
        return [_visual(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: {entry["key"]: _visual_attr(entry["value"]) for entry in member} if name == "attr" else _visual(member)
        for name, member in value.items()
        if member is not None
    }


def _visual_attr(attr_def: Members) -> Any:
    ((field, value),) = attr_def.items()
    if field == "list":
        return next(({"type": _LIST_TYPES[kind], "value": items} for kind, items in value.items()), {})
    if field == "list_list_int":
        return [row["list_i"] for row in value["list_list_i"]]
    return {"type": "func", "value": _visual(value)} if field == "func" else value


def write_om2(path: Path, model: Model) -> None:
    """A package with the model's declared inputs and outputs, and with its graph if it `has_graph`."""
    meta = {
        "name": model.name,
        "root_graph_name": model.root.name,
        "work_size": model.memory_size or 0,
        "inputs": [_port(index, tensor) for index, tensor in enumerate(model.declared_inputs or ())],
        "outputs": [_port(index, tensor) for index, tensor in enumerate(model.declared_outputs or ())],
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as package:
        package.writestr(f"{path.stem}/manifest.json", orjson.dumps({"om2_version": "0", "model_num": "1"}))
        package.writestr(f"{path.stem}/data/model_0/model_meta.json", orjson.dumps(meta))
        if model.has_graph:
            package.writestr(f"{path.stem}/data/model_0/debug/ge_visual_00000000_graph_0.json", visual_json(model))


def _port(index: int, tensor: Tensor) -> Members:
    return {
        "index": index,
        "name": tensor.name,
        "data_type": tensor.data_type,
        "format": tensor.format,
        "shape": tensor.shape,
        "shape_range": tensor.shape_range or (),
        "size": tensor.stored_size,
    }
