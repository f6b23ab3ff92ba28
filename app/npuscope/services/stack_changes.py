"""Matches what two pools hold at their peaks by call stack, although the code may have been edited or moved."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable

from npuscope.schema.json_values import Row
from npuscope.schema.rows import PoolInfo
from npuscope.services.changes import Held
from npuscope.services.memory import frames_of
from npuscope.services.stacks import stack_groups
from npuscope.storage.profile import Profile

_FOLDERS, _LINE = re.compile(r"^[^(]*/"), re.compile(r"\(-?\d+\)(?=: )")
_LAUNCHER = re.compile(r": <module>$|runpy")
"""Frames that tell only how the program was started."""


def held_by_stack(*sides: tuple[Profile, PoolInfo]) -> list[dict[str, Held]]:
    """Each side's holders, under names that both share. A stack with no exact match is matched without line numbers."""
    groups = [stack_groups(profile, pool, pool.peak_at or 0).to_pylist() for profile, pool in sides]
    shared = set.intersection(*({_key(group, True) for group in side} for side in groups))
    matched: dict[Hashable, list[list[Row]]] = defaultdict(lambda: [[] for _ in sides])
    for number, side in enumerate(groups):
        for group in side:
            matched[_key(group, _key(group, True) in shared)][number].append(group)

    held: list[dict[str, Held]] = [{} for _ in sides]
    namesakes = Counter[str]()
    for members in matched.values():
        namesakes[name := _name(next(side[0] for side in reversed(members) if side))] += 1
        name += f", stack {namesakes[name]}" if namesakes[name] > 1 else ""
        for its, side in zip(held, members, strict=True):
            if side:
                its[name] = Held(sum(group["bytes"] for group in side), _detail(side))
    return held


def _short_frames(group: Row) -> list[str]:
    return [_FOLDERS.sub("", frame) for frame in frames_of(group["call_stack"])]


def _key(group: Row, with_lines: bool) -> Hashable:
    frames = _short_frames(group)
    frames = frames[:1] + [frame for frame in frames[1:] if not _LAUNCHER.search(frame)]
    texts = [_FOLDERS.sub("", group["name"] or ""), *frames]
    return with_lines, group["kind"], *(text if with_lines else _LINE.sub("", text) for text in texts)


def _name(group: Row) -> str:
    name, kind = _FOLDERS.sub("", group["name"] or "Unnamed"), group["kind"].replace("_", " ")
    if group["name"] == group["kind"]:
        return "No call stack" if kind == "unknown" else kind.capitalize()
    return name if kind in ("other", "unknown") else f"{name} ({kind})"


def _detail(groups: list[Row]) -> str | None:
    count, frames = sum(group["count"] for group in groups), _short_frames(groups[0])
    blocks = f"{count:,} {'block' if count == 1 else 'blocks'}"
    return f"{blocks} from {frames[0]}" if frames else blocks if count else None
