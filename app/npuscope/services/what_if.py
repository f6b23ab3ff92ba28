"""Predicts the step time if some work took more or less time."""

import numpy as np
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, equals, numbers
from npuscope.errors import BadRequest, NotFound
from npuscope.schema.json_values import Row
from npuscope.services.declarations import question
from npuscope.services.mean_step import timed_periods
from npuscope.services.paging import Integer, Query, Text, containing
from npuscope.services.step_graph import CauseName, graph_of
from npuscope.step_time.causes import CAUSES, HOST_CAUSES, Cause
from npuscope.step_time.replay import Change
from npuscope.storage.profile import Profile

LARGEST_FACTOR = 1000
_OWN_WORK = (Cause.COMPUTE, Cause.COPY, *(cause for cause in HOST_CAUSES if cause != Cause.SYNCHRONISATION))
"""What takes longer on a slower rank."""


class WhatIfQuery(Query):
    """Give at least one of `name`, `op_type`, `cause` and `rank`. All that are given must hold."""

    factor: float = Field(ge=0, le=LARGEST_FACTOR, description="0 removes the time, 0.5 halves it and 2 doubles it.")
    name: Text | None = Field(
        None,
        min_length=1,
        description="Part of a task's name, in any letter case. If no task has it, the time inside such host slices.",
    )
    op_type: Text | None = Field(None, description="The whole operator type, such as `MatMul`.")
    cause: CauseName | None = Field(
        None, description="A cause of `/account`. Only this selects `peer-wait`, `device-latency` or `unknown`."
    )
    rank: Integer | None = Field(None, description="Given alone, the rank's kernels, copies and host work.")


class WhatIf(BaseModel):
    recorded_ns: int = Field(description="The mean `period_ns` of all devices, over the same steps as `/diagnosis`.")
    predicted_ns: int = Field(description="The same mean after the change.")
    saving_ns: int = Field(description="Their difference. It is negative if the step gets longer.")
    steps: int = Field(description="How many periods the means are over.")
    selected: int = Field(description="How many tasks and stretches of host time were scaled. 0 if nothing matched.")
    dropped_dependencies: int = Field(description="Dependencies that contradicted the others, and were left out.")


@question("/what-if", WhatIf, tag="analysis")
def get_what_if(profile: Profile, query: WhatIfQuery) -> Row:
    """Multiplies the time of some work by `factor`, and replays the dependencies between host, streams and ranks."""
    if all(value is None for value in (query.name, query.op_type, query.cause, query.rank)):
        raise BadRequest("Say what to scale: give `name`, `op_type`, `cause` or `rank`.")
    if not len(profile.tables["periods"]):
        raise NotFound("This profile has no kernels or collectives, so it has no step time. `/report` says why.")
    graph, change, timed = graph_of(profile), _change(profile, query), timed_periods(profile)
    recorded, predicted = _mean(graph.periods.durations[timed]), _mean(change.periods()[timed])
    return {
        "recorded_ns": recorded,
        "predicted_ns": predicted,
        "saving_ns": recorded - predicted,
        "steps": len(timed),
        "selected": change.selected,
        "dropped_dependencies": graph.edges.dropped,
    }


def _change(profile: Profile, query: WhatIfQuery) -> Change:
    graph, table = graph_of(profile), profile.tables["tasks"]
    cause = None if query.cause is None else Cause(CAUSES.index(query.cause))
    runs = None if query.rank is None else np.array([run.id for run in profile.runs if run.rank == query.rank])
    tasks = slices = None
    if query.name is not None:
        tasks = graph.work.tasks[containing(table["name"], query.name)[graph.work.tasks]]
        if query.op_type is None and (not len(tasks) or cause in HOST_CAUSES):
            tasks, slices = None, graph.host.on_lanes(containing(profile.tables["slices"]["name"], query.name))
    if query.op_type is not None:
        tasks = graph.work.tasks if tasks is None else tasks
        tasks = tasks[equals(table["op_type"], query.op_type)[tasks]]

    change = Change(graph)
    if cause is not None:
        return change.scale_causes([cause], query.factor, runs, tasks=tasks, slices=slices)
    if tasks is not None:
        is_wanted = runs is None or np.isin(numbers(table["run"])[tasks], runs)
        return change.scale_tasks(tasks if runs is None else tasks[is_wanted], query.factor)
    if slices is not None:
        is_wanted = runs is None or np.isin(graph.host.run_of_lane[graph.host.lanes(slices)], runs)
        return change.scale_slices(slices if runs is None else slices[is_wanted], query.factor)
    return change.scale_causes(_OWN_WORK, query.factor, runs)


def _mean(periods: Ints) -> int:
    return (sum(periods.tolist()) + len(periods) // 2) // len(periods)
