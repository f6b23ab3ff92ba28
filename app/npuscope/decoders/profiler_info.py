"""The few facts of `profiler_info.json` that are served or steer decoding. It also holds paths and host names."""

import re
from typing import Any

import orjson

from npuscope.errors import BadInput
from npuscope.limits import MIB
from npuscope.schema.part import Part
from npuscope.schema.text import to_text
from npuscope.schema.upload import DecodeContext, Files, UploadedFile

KIND = "profiler_info"
_NAME = re.compile(r"profiler_info(_\d+)?\.json", re.IGNORECASE)


def identify(file: UploadedFile, head: bytes) -> str | None:
    has_its_keys = b'"common_config"' in head[:1024] and b'"experimental_config"' in head
    return KIND if has_its_keys or _NAME.fullmatch(file.name) else None


def decode(files: Files, context: DecodeContext) -> Part:
    with files[0].location.open("rb") as stream:
        content = stream.read(min(files[0].size, 16 * MIB))
    try:
        info = orjson.loads(to_text(content))
    except orjson.JSONDecodeError as error:
        raise BadInput("It is not valid JSON, so the run's rank and level come from its other files.") from error
    rank = re.fullmatch(r"[0-9]{1,9}", _text(info, "rank_id"))
    level = _text(info, "config", "experimental_config", "_profiler_level") or _text(
        info, "profiler_parameters", "profiler_level"
    )
    number = re.search(r"level_?([0-2])$", level, re.IGNORECASE)
    activities = _text(info, "config", "common_config", "activities") or _text(
        info, "profiler_parameters", "activities"
    )
    part = Part(files[0].name, rank=int(rank[0]) if rank else None, level=int(number[1]) if number else None)
    part.records_framework = not activities or "CPU" in activities
    return part


def _text(value: Any, *path: str) -> str:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    items = value if isinstance(value, list) else [value]
    return " ".join(str(item) for item in items if isinstance(item, str | int))
