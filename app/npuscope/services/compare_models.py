"""The change between two compiled models: in arena, weights and peak, and in the tensors behind those."""

from collections.abc import Callable, Hashable, Iterator

from npuscope.schema.json_values import Row
from npuscope.services.changes import Held, breakdown, change_of, without_renamed
from npuscope.services.models import ARENA_PARTS, blocks_of, constants_of
from npuscope.storage.profile import Profile

_FIGURES = {"arena_bytes": "arena", "weight_bytes": "weights", "peak_bytes": "peak"}
_RARE_FIGURES = {"variable_bytes": "variables", "other_arena_bytes": "other arenas"}
_ELSEWHERE = Held(0, "not live at the peak")
_KEYS: tuple[Callable[[Row], Hashable], ...] = (
    lambda model: (model["name"], model["file"]),
    lambda model: model["name"],
    lambda model: model["file"],
)


def paired_models(base: list[Row], candidate: list[Row]) -> tuple[list[tuple[Row, Row]], list[Row], list[Row]]:
    """The pairs, and the accounts of each side that have no partner.

    A graph is named after atc's `--output`, so two builds of one model often differ in name. What names and files do
    not pair is therefore paired in order, if as many are left on both sides.
    """
    pairs: list[tuple[Row, Row]] = []
    for key in _KEYS:
        old, new = (_unique(side, key) for side in (base, candidate))
        pairs += [(model, new[found]) for found, model in old.items() if found in new]
        base = [model for model in base if not (key(model) in old and key(model) in new)]
        candidate = [model for model in candidate if not (key(model) in old and key(model) in new)]
    if len(base) == len(candidate):
        pairs, base, candidate = [*pairs, *zip(base, candidate, strict=True)], [], []
    return sorted(pairs, key=lambda pair: pair[0]["graph"]), base, candidate


def _unique(models: list[Row], key: Callable[[Row], Hashable]) -> dict[Hashable, Row]:
    groups: dict[Hashable, list[Row]] = {}
    for model in models:
        groups.setdefault(key(model), []).append(model)
    return {found: group[0] for found, group in groups.items() if len(group) == 1}


def have_like_sizes(old: Row, new: Row) -> bool:
    """A peak from atc JSON lacks padding and workspaces, so it can only be held against another such peak."""
    return bool(old["sizes_are_estimates"] == new["sizes_are_estimates"])


def model_changes(old: Row, new: Row, limit: float | None) -> Iterator[Row]:
    for column, word in (_FIGURES | _RARE_FIGURES).items():
        is_shown = column in _FIGURES or old[column] or new[column]
        if is_shown and (column != "peak_bytes" or have_like_sizes(old, new)):
            yield change_of(f"{old['label']} {word}", old[column], new[column], limit, "bytes")


def model_breakdowns(profiles: tuple[Profile, Profile], models: tuple[Row, Row]) -> Iterator[Row]:
    if not have_like_sizes(*models):
        return
    label, sides = models[0]["label"], list(zip(profiles, models, strict=True))
    if all(model["pool"] is not None for model in models):
        old, new = ({name: Held(model[column] or 0) for column, name in ARENA_PARTS.items()} for model in models)
        yield from breakdown(f"Arena of {label}, by part", "part", old, new)
        (old_peak, old_all), (new_peak, new_all) = (_blocks(profile, model) for profile, model in sides)
        old, new = without_renamed(old_peak, new_peak)
        old = dict.fromkeys(old_all.keys() - old_peak.keys(), _ELSEWHERE) | old
        new = dict.fromkeys(new_all.keys() - new_peak.keys(), _ELSEWHERE) | new
        yield from breakdown(f"Tensors at the peak of {label}", "tensor", old, new)
        at_a_peak = old_peak.keys() | new_peak.keys()
        old, new = (
            {name: held for name, held in side.items() if name not in at_a_peak}
            for side in without_renamed(old_all, new_all)
        )
        yield from breakdown(f"Tensors of {label} away from the peak", "tensor", old, new)
    old, new = (_weights(profile, model) for profile, model in sides)
    yield from breakdown(f"Weights of {label}, by the node that reads them", "weight", *without_renamed(old, new))


def _blocks(profile: Profile, model: Row) -> tuple[dict[str, Held], dict[str, Held]]:
    """The blocks at the peak, and all blocks."""
    at_peak: dict[str, Held] = {}
    every: dict[str, Held] = {}
    columns = ["name", "size_bytes", "is_at_peak", "role", "node_type", "data_type", "format", "shape"]
    for block in blocks_of(profile, profile.pools[model["pool"]]).select(columns).to_pylist():
        what = block["node_type"] if block["role"] == "intermediate" else block["role"]
        for found in (every, at_peak) if block["is_at_peak"] else (every,):
            _add(found, block["name"], Held(block["size_bytes"], f"{what} {_description(block)}".strip()))
    return at_peak, every


def _weights(profile: Profile, model: Row) -> dict[str, Held]:
    """By reader, because the compiler gives most weights a name of its own that changes with every build."""
    found: dict[str, Held] = {}
    for weight in constants_of(profile, model["graph"], "weight").sort_by([("size_bytes", "descending")]).to_pylist():
        _add(found, weight["reader"] or weight["name"], Held(weight["size_bytes"] or 0, _description(weight)))
    return found


def _add(found: dict[str, Held], name: str, held: Held) -> None:
    """Those of one name are summed, under the description of the first."""
    first = found.get(name, Held(0, held.detail))
    found[name] = Held(first.size_bytes + held.size_bytes, first.detail)


def _description(tensor: Row) -> str:
    if tensor["data_type"] is None:
        return ""
    return f"{tensor['data_type'].removeprefix('DT_')} {tensor['format']} [{tensor['shape']}]"
