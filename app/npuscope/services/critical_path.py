"""The chain of work that each step's end waited for, as a list and as a line for the timeline."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import contiguous, numbers, take, text, within
from npuscope.columns.joins import lookup
from npuscope.schema.json_values import Row
from npuscope.services.account import places_of_periods
from npuscope.services.declarations import listing, question
from npuscope.services.paging import Filter, Integer, NameFragment, Page, Query, Selection, condition, rows_where
from npuscope.services.step_graph import CauseName, graph_of
from npuscope.services.timeline import Width, pixel_edges
from npuscope.step_time.causes import CAUSES
from npuscope.step_time.path import critical_path
from npuscope.storage.profile import Profile

_WHOSE = ("run", "rank", "device_id", "step")


class PathFilter(Filter):
    step: Integer | None = None
    rank: Integer | None = Field(None, description="The rank whose path it is. Its rows can lie on other ranks.")
    run: Integer | None = Field(None, description="The run whose path it is.")
    device_id: Integer | None = Field(None, description="The device whose path it is.")
    cause: CauseName | None = None
    name: NameFragment = None
    min_duration_ns: Integer | None = None


class PathRow(BaseModel):
    """A stretch of a critical path. The rows of one step and device tile its period."""

    id: int
    step: int | None
    start_ns: int = Field(description="On the clock of `path_run`, also where the row lies on another rank.")
    own_start_ns: int = Field(description="Its start on the clock of `run`, where the timeline has it.")
    duration_ns: int
    cause: CauseName
    name: str | None = Field(description="The name of its slice.")
    rank: int | None = Field(description="The rank that it ran on. The path follows a rank that came late.")
    run: int
    slice: int | None = Field(description="The task's slice, or the innermost host slice. Null between host slices.")
    task: int | None = Field(description="The task that ran, or that was about to start.")
    track: int | None = Field(description="The track of its slice.")
    path_run: int = Field(description="The run whose path it is.")
    path_rank: int | None
    path_device_id: int | None


class LineQuery(Query):
    run: Integer = 0
    device_id: Integer | None = Field(None, description="The default is the run's first device.")
    start_ns: Integer = 0
    end_ns: Integer | None = Field(None, description="The default is the profile's end.")
    width: Width = 1000


class PathLine(BaseModel):
    """An entry for each row of `/critical-path` that lies on the edge of a pixel."""

    start_ns: list[int]
    own_start_ns: list[int]
    duration_ns: list[int]
    until_ns: list[int] = Field(description="Its end, or that of the shorter rows after it that were left out.")
    cause: list[CauseName]
    name: list[str | None]
    run: list[int]
    slice: list[int | None]
    track: list[int | None]
    depth: list[int | None]


@listing("/critical-path", Page[PathRow], tag="analysis")
def list_critical_path(profile: Profile, query: PathFilter) -> Selection:
    """The host work, tasks and waits that the end of a step depended on, in time order, for each device."""
    rows = path_table(profile, **{name: getattr(query, name) for name in _WHOSE})
    return Selection(rows, query.conditions(rows, skip=_WHOSE))


@question("/critical-path/line", PathLine, tag="timeline")
def get_critical_path_line(profile: Profile, query: LineQuery) -> Row:
    """One device's critical path in a window, as columns whose length depends on `width` and not on the path's."""
    devices = numbers(profile.tables["periods"]["device_id"])[numbers(profile.tables["periods"]["run"]) == query.run]
    first_device = int(devices.min()) if len(devices) and devices.min() >= 0 else None
    path = path_table(profile, run=query.run, device_id=first_device if query.device_id is None else query.device_id)
    end = max(profile.manifest.duration_ns or 0, query.start_ns) + 1 if query.end_ns is None else query.end_ns
    edges = pixel_edges(query.start_ns, end, query.width)
    starts, durations = numbers(path["start_ns"]), numbers(path["duration_ns"])
    rows = np.unique(starts.searchsorted(edges, "right") - 1)
    rows = rows[rows >= 0]
    shown, last = path.take(rows), np.append(rows[1:] - 1, rows[-1:])
    return {
        **{name: shown[name].to_pylist() for name in PathLine.model_fields if name in shown.column_names},
        "depth": profile.tables["slices"]["depth"].take(shown["slice"]).to_pylist(),
        "until_ns": (starts[last] + durations[last]).tolist(),
    }


def path_table(profile: Profile, **whose: int | None) -> pa.Table:
    """The paths of the periods with this `run`, `rank`, `device_id` and `step`."""
    places = places_of_periods(profile)
    periods = rows_where(len(places), *(condition(places, *one) for one in whose.items() if one[1] is not None))

    def compute() -> pa.Table:
        path, slices = critical_path(graph_of(profile), periods), profile.tables["slices"]
        rows = np.where(path.tasks < 0, path.host_slices, lookup(numbers(profile.tables["tasks"]["slice"]), path.tasks))
        own = places.take(path.periods)
        return pa.table(
            {
                "step": own["step"],
                "start_ns": path.starts,
                "own_start_ns": path.starts + path.offsets,
                "duration_ns": path.ends - path.starts,
                "cause": text(path.causes, CAUSES),
                "name": take(contiguous(slices["name"]), rows),
                "rank": profile.tables["runs"]["rank"].take(path.runs),
                "run": path.runs,
                "slice": within(rows),
                "task": within(path.tasks),
                "track": take(contiguous(slices["track"]), rows),
                **{f"path_{name}": own[name] for name in ("run", "rank", "device_id")},
            }
        )

    return profile.remember(("critical path", periods.tobytes()), compute)
