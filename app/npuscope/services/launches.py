"""The way back from a device task to the host calls that launched it."""

import pyarrow as pa

from npuscope.columns.arrays import contiguous
from npuscope.schema.json_values import Row
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import FORWARD_TO_BACKWARD, FRAMEWORK_OPERATOR, PYTHON_FRAME, Role
from npuscope.services.slices import arrows_at, enclosing, slice_records, stack_frames, track_of
from npuscope.storage.profile import Profile

MOST_THREADS = 8
_LAYERS_OF_A_THREAD = (Role.FRAMEWORK, Role.CANN)
"""Both list the same threads, so a CANN call lies within the framework's slices of that thread."""


def launch_of(profile: Profile, task: int) -> Row:
    """`host_calls`, innermost first, and the framework `operator` among them."""
    launch, operator = (profile.tables["tasks"][link][task].as_py() for link in ("launch", "operator"))
    chain = [] if launch is None else _callers(profile, launch)
    if operator is not None and operator not in chain:
        chain = list(dict.fromkeys(chain + _callers(profile, operator)))
    calls = slice_records(profile, chain)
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


def _callers(profile: Profile, slice_id: int) -> list[int]:
    """The slice and those around it. Where one of them was queued by another thread, the chain goes on from there."""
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
            if track.role in _LAYERS_OF_A_THREAD and track.kind == "slices":
                found.setdefault((track.run, track.name), []).append(track)
        return found

    own = track_of(profile, slice_id)
    is_layered = own.role in _LAYERS_OF_A_THREAD
    return profile.remember("threads", threads)[own.run, own.name] if is_layered else [own]


def _queued_by(profile: Profile, slice_id: int) -> int | None:
    flows = profile.tables["flows"]
    arrows = (
        row for row in arrows_at(profile, "target", slice_id) if flows["kind"][row].as_py() != FORWARD_TO_BACKWARD
    )
    return next((flows["source"][row].as_py() for row in arrows), None)
