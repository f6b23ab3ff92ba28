"""The few facts of `profiler_info.json` that are served or steer decoding. It also holds paths and host names."""

import re
from typing import Any, NamedTuple

import orjson

from npuscope.errors import BadInput
from npuscope.limits import MIB
from npuscope.schema.upload import UploadedFile


class ProfilerInfo(NamedTuple):
    rank: int | None = None
    level: int | None = None
    records_framework: bool = True
    """False where only the device was profiled."""


def read_profiler_info(file: UploadedFile) -> ProfilerInfo:
    with file.location.open("rb") as stream:
        content = stream.read(16 * MIB)
    try:
        info = orjson.loads(content.decode("utf-8-sig", "replace"))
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
    return ProfilerInfo(
        int(rank[0]) if rank else None, int(number[1]) if number else None, not activities or "CPU" in activities
    )


def _text(value: Any, *path: str) -> str:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    items = value if isinstance(value, list) else [value]
    return " ".join(str(item) for item in items if isinstance(item, str | int))
