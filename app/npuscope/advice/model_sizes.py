"""The sizes of a profile's compiled models, in words."""

from npuscope.advice.wording import listed, size
from npuscope.schema.json_values import Row

MOST_MODELS = 5

_PARTS = {
    "weight_bytes": "{} of weights",
    "variable_bytes": "{} of variables",
    "arena_bytes": "an arena of {}",
    "other_arena_bytes": "{} of other arenas",
}


def largest_models(accounts: list[Row]) -> list[Row]:
    """From the rows of `/models`. One of unknown size is ranked by the parts that are known."""
    ranked = sorted(accounts, key=lambda model: -sum(model[part] or 0 for part in _PARTS))
    return [
        {"graph": model["graph"], "total_bytes": model["total_bytes"], "message": _message(model)}
        for model in ranked[:MOST_MODELS]
    ]


def _message(model: Row) -> str:
    label, parts = model["label"], [words.format(size(model[part])) for part, words in _PARTS.items() if model[part]]
    if model["total_bytes"] is None:
        known = f", apart from {listed(parts)}" if parts else ""
        reason = model["unknown_reason"] or "It declares no weights."
        return f"The size of {label} is unknown{known}: {reason[0].lower()}{reason[1:]}"
    return f"{label} needs {size(model['total_bytes'])}{f': {listed(parts)}' if parts else ''}."
