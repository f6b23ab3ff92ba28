from collections.abc import Iterator

from npuscope.advice.model_savings import THRESHOLD, ModelSaving, model_rule, names_of
from npuscope.advice.rule import Rule

_NO_OPTION = "No atc option limits a workspace, and half the data is only assumed to need half of it."


def _message(saving: ModelSaving) -> str:
    largest = saving.edits[0]
    return (
        f"The peak of {saving.label} holds the workspace of {names_of(saving.edits)} "
        f"({largest['target']}, {saving.size})."
    )


def _remedies(saving: ModelSaving) -> Iterator[str]:
    yield f"Change the model to run {names_of(saving.edits)} on half of the batch or sequence at a time,"
    yield f"or build for a smaller batch with `--input_shape`. {_NO_OPTION}"


RULE = Rule(
    code="large-workspace",
    topic="model",
    title="A large workspace raises the peak",
    trigger=f"A workspace is live at the peak. {THRESHOLD}",
    saving="The arena is re-planned with that workspace halved.",
    remedy="Run the operator on half of its data at a time, or build for a smaller batch with `--input_shape`. "
    + _NO_OPTION,
    fired_on_real_files=False,
    inspect=model_rule("large-workspace", _message, lambda edit: f"Workspace of {edit['target']}", _remedies),
)
