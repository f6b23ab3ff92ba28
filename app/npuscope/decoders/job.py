"""The size, stages and groups of a job, from torch_npu's metadata and from Kineto's `distributedInfo`."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import msgspec
import orjson

from npuscope.schema.collectives import MOST_RANKS, Job, StatedGroup, group_hash
from npuscope.schema.privacy import without_addresses

_LONGEST_NAME = 200
_Ranks = tuple[Annotated[int, msgspec.Meta(ge=0, lt=MOST_RANKS)], ...]


def ascend_job(metadata: Mapping[Any, object]) -> Job | None:
    sizes = as_object(metadata.get("distributed_args"))
    groups = [
        stated_group(group_hash(name), name, facts.get("group_name"), facts.get("global_ranks"))
        for name, value in as_object(metadata.get("parallel_group_info")).items()
        if (facts := as_object(value))
    ]
    return _job(sizes.get("world_size"), sizes.get("pipeline_model_parallel_size"), groups)


def kineto_job(info: Mapping[str, object]) -> Job | None:
    listed = info.get("pg_config")
    groups = [
        stated_group(str(facts.get("pg_name")), None, facts.get("pg_desc"), facts.get("ranks"))
        for facts in map(as_object, listed if isinstance(listed, list) else ())
    ]
    return _job(info.get("world_size"), None, groups)


def stated_group(key: str, name: object, role: object, ranks: object) -> StatedGroup | None:
    try:
        members = msgspec.convert(ranks, _Ranks, strict=False)
    except msgspec.ValidationError:
        return None
    role = None if role == "undefined" else role
    return StatedGroup(key[:_LONGEST_NAME], _public(name), _public(role), members) if members else None


def as_object(value: object) -> dict[str, object]:
    """An object, or its JSON. Anything else is an empty one."""
    with suppress(orjson.JSONDecodeError):
        value = orjson.loads(value) if isinstance(value, str) else value
    return value if isinstance(value, dict) else {}


def _public(name: object) -> str | None:
    return without_addresses(name)[:_LONGEST_NAME] or None if isinstance(name, str) else None


def _job(world_size: object, stages: object, groups: list[StatedGroup | None]) -> Job | None:
    job = Job(_count(world_size), _count(stages), tuple(filter(None, groups)))
    return None if job == Job() else job


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 < value <= MOST_RANKS else None
