from collections.abc import Iterator

from npuscope.advice.model_savings import NAMES_IN_A_MESSAGE, THRESHOLD, ModelSaving, model_rule, names_of
from npuscope.advice.rule import Rule

_MOVES = {
    "earlier": "Run `{target}` as soon as `{node}` is done.",
    "later": "Run `{node}` just before `{target}`.",
    "again": "Compute `{node}` again, from its own inputs, just before `{target}`.",
}
_ORDER = (
    "atc orders the nodes itself, so try `--topo_sorting_mode=2` (depth first, from the outputs), or order them in "
    "the model and keep that order with `--topo_sorting_mode=3`."
)


def _message(saving: ModelSaving) -> str:
    verb = saving.by_count("is", "are")
    return (
        f"In {saving.label}, {names_of(saving.edits, 'name')} ({saving.size}) {verb} kept alive across the peak, "
        "only to be read after it."
    )


def _remedies(saving: ModelSaving) -> Iterator[str]:
    yield from (_MOVES[edit["kind"]].format(**edit) for edit in saving.edits[:NAMES_IN_A_MESSAGE])
    if len(saving.edits) > NAMES_IN_A_MESSAGE:
        yield "Do likewise for the others."
    yield _ORDER
    if saving.of_kind("again"):
        yield "Computing a tensor twice takes time, and the compiler may merge the two copies again."


RULE = Rule(
    code="held-tensor",
    topic="model",
    title="A tensor waits across the peak",
    trigger=f"A tensor is written before the peak and read after it, but not at it. {THRESHOLD}",
    saving="The arena is re-planned with its late readers run before the peak, or with up to three nodes that produce "
    "it run after the peak. Whatever must then wait in its place is counted.",
    remedy=f"Read the tensor before the peak, or compute it after the peak. {_ORDER}",
    fired_on_real_files=True,
    inspect=model_rule("held-tensor", _message, lambda edit: f"Waits for {edit['target']}", _remedies),
)
