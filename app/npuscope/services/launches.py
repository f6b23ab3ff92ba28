"""The way back from a device task to the host calls that launched it."""

import re

from npuscope.schema import tables
from npuscope.schema.json_values import Row
from npuscope.schema.manifest import StoredTrack
from npuscope.services.slices import args_of, arrows_at, enclosing, slice_records, track_of
from npuscope.storage.profile import Profile

MOST_THREADS = 8
_LAYERS_OF_A_THREAD = ("Python", "CANN")
"""Both list the same threads, so a CANN call lies within the framework's slices of that thread."""
_NOT_A_CALL = "fwdbwd"
"""An arrow from a forward operator to its backward one."""
_PYTHON_FRAME = "python_function"


def launch_of(profile: Profile, task: int) -> Row:
    """`host_calls`, innermost first, and the framework `operator` among them."""
    launch, operator = (profile.tables["tasks"][link][task].as_py() for link in ("launch", "operator"))
    chain = [] if launch is None else _callers(profile, launch)
    if operator is not None and operator not in chain:
        chain = list(dict.fromkeys(chain + _callers(profile, operator)))
    calls = slice_records(profile, chain)
    if operator is None:
        operators = (call for call in calls if call["category"] == tables.FRAMEWORK_OPERATOR)
        return {"host_calls": calls, "operator": next(operators, None)}
    return {"host_calls": calls, "operator": calls[chain.index(operator)]}


def call_stack(profile: Profile, calls: list[Row]) -> list[str]:
    """The innermost stack that an operator recorded, or else the Python frames that were traced around it."""
    for call in calls:
        stack = call["category"] == tables.FRAMEWORK_OPERATOR and args_of(profile, call["id"]).get(tables.CALL_STACK)
        if isinstance(stack, str) and (frames := [frame for frame in re.split(r"\s*[;\r\n]\s*", stack) if frame]):
            return frames
    return [call["name"] for call in calls if call["category"] == _PYTHON_FRAME]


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


def _same_thread(profile: Profile, slice_id: int) -> list[StoredTrack]:
    def threads() -> dict[tuple[int, str], list[StoredTrack]]:
        found: dict[tuple[int, str], list[StoredTrack]] = {}
        for track in profile.manifest.tracks:
            if track.info.process in _LAYERS_OF_A_THREAD and track.info.kind == "slices":
                found.setdefault((track.run, track.info.name), []).append(track)
        return found

    own = track_of(profile, slice_id)
    is_layered = own.info.process in _LAYERS_OF_A_THREAD
    return profile.remember("threads", threads)[own.run, own.info.name] if is_layered else [own]


def _queued_by(profile: Profile, slice_id: int) -> int | None:
    flows = profile.tables["flows"]
    arrows = (row for row in arrows_at(profile, "target", slice_id) if flows["kind"][row].as_py() != _NOT_A_CALL)
    return next((flows["source"][row].as_py() for row in arrows), None)
