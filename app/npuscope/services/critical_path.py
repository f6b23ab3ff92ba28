"""The chain of work that each step's end waited for, as a list and as a line for the timeline."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, contiguous, numbers, take, text, within
from npuscope.columns.joins import lookup
from npuscope.services.account import places_of_periods
from npuscope.services.declarations import listing
from npuscope.services.paging import Filter, Integer, NameFragment, Page, Selection, condition, rows_where
from npuscope.services.step_graph import CauseName, graph_of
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


@listing("/critical-path", Page[PathRow], tag="analysis")
def list_critical_path(profile: Profile, query: PathFilter) -> Selection:
    """The host work, tasks and waits that the end of a step depended on, in time order, for each device."""
    places = places_of_periods(profile)
    given = {name: value for name in _WHOSE if (value := getattr(query, name)) is not None}
    rows = path_table(profile, rows_where(len(places), *(condition(places, *one) for one in given.items())))
    return Selection(rows, query.conditions(rows, skip=_WHOSE))


def path_table(profile: Profile, periods: Ints) -> pa.Table:
    """The path within these stored periods."""

    def compute() -> pa.Table:
        path, slices = critical_path(graph_of(profile), periods), profile.tables["slices"]
        rows = np.where(path.tasks < 0, path.host_slices, lookup(numbers(profile.tables["tasks"]["slice"]), path.tasks))
        whose = places_of_periods(profile).take(path.periods)
        return pa.table(
            {
                "step": whose["step"],
                "start_ns": path.starts,
                "duration_ns": path.ends - path.starts,
                "cause": text(path.causes, CAUSES),
                "name": take(contiguous(slices["name"]), rows),
                "rank": profile.tables["runs"]["rank"].take(path.runs),
                "run": path.runs,
                "slice": within(rows),
                "task": within(path.tasks),
                "track": take(contiguous(slices["track"]), rows),
                **{f"path_{name}": whose[name] for name in ("run", "rank", "device_id")},
            }
        )

    return profile.remember(("critical path", periods.tobytes()), compute)
