"""Finds the host calls that launched a device task, or that led to another host call."""

import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.columns.arrays import contiguous
from npuscope.schema.json_values import Row
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import FORWARD_TO_BACKWARD, FRAMEWORK_OPERATOR, PYTHON_FRAME, Role
from npuscope.services.declarations import question
from npuscope.services.slices import Slice, arrows_at, enclosing, slice_records, stack_frames, track_of
from npuscope.storage.profile import Profile, require_row

MOST_THREADS = 8
_THREAD_ROLES = (Role.FRAMEWORK, Role.CANN)
"""A thread has a track in each of these roles. Its CANN calls lie within the slices of its framework track."""


class Callers(BaseModel):
    host_calls: list[Slice] = Field(description="Innermost first, across a thread's tracks and across task queues.")
    operator: Slice | None = Field(description="The framework operator among them.")
    call_stack: list[str] = Field(description="The Python frames of those calls, innermost first.")


@question("/slices/{slice}/callers", Callers, tag="timeline")
def get_callers(profile: Profile, slice: int) -> Row:
    """The host calls that led to a slice. From a launch, they go on to the operator of the task that it launched."""
    require_row(profile.tables["slices"], slice, "slice")
    task = _task_launched_by(profile, slice)
    launch = _chain(profile, callers_of(profile, slice)) if task is None else launch_of(profile, task)
    calls = [call for call in launch["host_calls"] if call["id"] != slice]
    operator = launch["operator"] if launch["operator"] in calls else None
    return {"host_calls": calls, "operator": operator, "call_stack": call_stack(profile, calls)}


def _task_launched_by(profile: Profile, slice_id: int) -> int | None:
    targets = profile.numbers("flows", "target")[arrows_at(profile, "source", slice_id)]
    tasks = profile.numbers("slices", "task")[targets]
    tasks = tasks[tasks >= 0]
    launched = tasks[profile.numbers("tasks", "launch")[tasks] == slice_id]
    return int(launched[0]) if len(launched) else None


def _chain(profile: Profile, slices: list[int]) -> Row:
    """With no task to name it, the operator is the outermost one."""
    calls = slice_records(profile, slices)
    operators = (call for call in reversed(calls) if call["category"] == FRAMEWORK_OPERATOR)
    return {"host_calls": calls, "operator": next(operators, None)}


def launch_of(profile: Profile, task: int) -> Row:
    """`host_calls`, innermost first, and the framework `operator` among them."""
    launch, operator = (profile.tables["tasks"][link][task].as_py() for link in ("launch", "operator"))
    chain = [] if launch is None else callers_of(profile, launch)
    if operator is not None and operator not in chain:
        chain = list(dict.fromkeys(chain + callers_of(profile, operator)))
    calls = slice_records(profile, chain)
    outermost = profile.tables["tasks"]["framework_operator"][task].as_py()
    if written := [call for call in calls if call["name"] == outermost]:
        return {"host_calls": calls, "operator": written[-1]}
    if operator is None:
        operators = (call for call in calls if call["category"] == FRAMEWORK_OPERATOR)
        return {"host_calls": calls, "operator": next(operators, None)}
    return {"host_calls": calls, "operator": calls[chain.index(operator)]}


def call_stack(profile: Profile, calls: list[Row]) -> list[str]:
    """The innermost stack that an operator recorded, or else the Python frames that were traced around it."""
    stacks = contiguous(profile.tables["slices"]["stack"]).take(pa.array([call["id"] for call in calls], pa.int64()))
    if frames := next(filter(None, stack_frames(profile, stacks).to_pylist()), None):
        return list(frames)
    return [call["name"] for call in calls if call["category"] == PYTHON_FRAME]


def callers_of(profile: Profile, slice_id: int) -> list[int]:
    """The slice and those that enclose it. If another thread queued one of them, the chain continues on that thread."""
    chain: list[int] = []
    current: int | None = slice_id
    for _ in range(MOST_THREADS):
        if current is None or current in chain:
            break
        calls, current = [current, *enclosing(profile, current, _same_thread(profile, current))], None
        for call in calls:
            chain.append(call)
            if (current := _queued_by(profile, call)) is not None:
                break
    return list(dict.fromkeys(chain))


def _same_thread(profile: Profile, slice_id: int) -> list[Track]:
    def threads() -> dict[tuple[int, str], list[Track]]:
        found: dict[tuple[int, str], list[Track]] = {}
        for track in profile.tracks:
            if track.role in _THREAD_ROLES and track.kind == "slices":
                found.setdefault((track.run, track.name), []).append(track)
        return found

    own = track_of(profile, slice_id)
    has_siblings = own.role in _THREAD_ROLES
    return profile.remember("threads", threads)[own.run, own.name] if has_siblings else [own]


def _queued_by(profile: Profile, slice_id: int) -> int | None:
    flows = profile.tables["flows"]
    arrows = (
        row for row in arrows_at(profile, "target", slice_id) if flows["kind"][row].as_py() != FORWARD_TO_BACKWARD
    )
    return next((flows["source"][row].as_py() for row in arrows), None)
