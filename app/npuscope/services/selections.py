"""The stored tables as they are downloaded, with their lists' filters."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import orjson
import pyarrow as pa
from pydantic import Field

from npuscope.columns.arrays import numbers, text, with_columns
from npuscope.schema.json_values import Row
from npuscope.schema.tables import PMU_PREFIX
from npuscope.services import graphs, memory, slices, tasks
from npuscope.services.paging import PageQuery, Selection, Text, containing
from npuscope.services.slices import WindowFilter
from npuscope.storage.profile import Profile

Listing = TypeVar("Listing", bound=PageQuery)


class SliceFilter(WindowFilter):
    q: Text | None = Field(None, description="Part of the name, in any letter case.")


def select_tasks(profile: Profile, wanted: tasks.TaskFilter) -> Selection:
    table = profile.tables["tasks"]
    metrics = [name for name in table.column_names if name.startswith(PMU_PREFIX)]
    columns = [*tasks.COLUMNS, "group", "limiting_pipe", "pipe_ratio", *metrics]
    return Selection(table.select(columns), tasks.task_conditions(profile, wanted))


def select_slices(profile: Profile, wanted: SliceFilter) -> Selection:
    table = profile.tables["slices"].select(slices.COLUMNS)
    inside = np.zeros(len(table), np.bool_)
    for layer in slices.layers(profile, wanted):
        inside[layer.rows] = True
    return Selection(_with_track_names(profile, table), [inside, *containing(table["name"], wanted.q)])


def select_counters(profile: Profile, wanted: WindowFilter) -> Selection:
    table = profile.tables["counters"]
    inside = np.zeros(len(table), np.bool_)
    for _, rows in slices.samples(profile, wanted):
        inside[rows] = True
    units = text(numbers(table["track"]), [track.info.unit for track in profile.manifest.tracks])
    return Selection(with_columns(_with_track_names(profile, table), unit=units), [inside])


def select_lifetimes(profile: Profile, pool_id: int, wanted: memory.LifetimeFilter) -> Selection:
    pool = memory.find_pool(profile, pool_id)
    return Selection(memory.lifetimes_of(profile, pool), memory.lifetime_conditions(profile, pool, wanted))


def select_totals(profile: Profile, pool_id: int) -> Selection:
    return Selection(profile.tables["totals"].slice(*memory.find_pool(profile, pool_id).totals))


def select_nodes(profile: Profile, graph: int) -> Selection:
    graphs.graph_record(profile, graph)
    nodes = profile.tables["nodes"]
    columns = [field.name for field in nodes.schema if field.type not in (pa.binary(), pa.large_binary())]
    return Selection(nodes.select(columns).filter(numbers(nodes["graph"]) == graph))


def select_list(list_page: Callable[[Listing], Row], query: Listing) -> Selection:
    """The whole of a list that is short by nature, with what is nested as JSON text."""
    items = list_page(query.model_copy(update={"limit": 1 << 31, "cursor": None}))["items"]
    flat = [
        {key: orjson.dumps(value).decode() if isinstance(value, list | dict) else value for key, value in item.items()}
        for item in items
    ]
    return Selection(pa.Table.from_pylist(flat))


def _with_track_names(profile: Profile, table: pa.Table) -> pa.Table:
    tracks, ids = profile.manifest.tracks, numbers(table["track"])
    return with_columns(
        table,
        rank=pa.array([profile.rank_of(track.run) for track in tracks], pa.int32()).take(ids),
        process=text(ids, [track.info.process for track in tracks]),
        track_name=text(ids, [track.info.name for track in tracks]),
    )
