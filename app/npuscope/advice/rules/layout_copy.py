from collections.abc import Iterator

from npuscope.advice.model_savings import THRESHOLD, ModelSaving, model_rule, names_of
from npuscope.advice.rule import Rule

_INPUT = (
    "For NC1HWC0, build with the input in `--input_fp16_nodes` and `--is_input_adjust_hw_layout=true`. "
    "For a transpose, export the model with the input's axes in the new order."
)
_ADDED = "If your model has no such node, atc added it for its reader, and it goes only if that operator is replaced."


def _message(saving: ModelSaving) -> str:
    return (
        f"At the peak of {saving.label}, the layout conversion {names_of(saving.edits)} holds a tensor twice, "
        f"with {saving.size} for the copy."
    )


def _remedies(saving: ModelSaving) -> Iterator[str]:
    if edits := saving.of_kind("input"):
        yield f"Feed {names_of(edits, 'target')} in the layout that it is converted to. {_INPUT}"
    if edits := saving.of_kind("transpose"):
        yield f"Change the model to keep the tensor's axes in the order that {names_of(edits)} gives. {_ADDED}"
    if edits := saving.of_kind("transdata"):
        yield f"atc added {names_of(edits)} between operators that use different formats."
        yield (
            "Change the model so that neighbours share a format, for example by moving a reshape out from between "
            "two convolutions. If the tensor is a model input, `--is_input_adjust_hw_layout=true` with "
            "`--input_fp16_nodes` feeds it as NC1HWC0."
        )


RULE = Rule(
    code="layout-copy",
    topic="model",
    title="A layout conversion holds a tensor twice",
    trigger=f"A TransData or Transpose runs at the peak, and is the only reader of its input. {THRESHOLD}",
    saving="The arena is re-planned with the producer writing the converted tensor directly.",
    remedy=f"Keep the tensor in the layout that its reader uses. If it is a model input, feed it so. {_INPUT}",
    fired_on_real_files=True,
    inspect=model_rule("layout-copy", _message, lambda edit: f"A copy of {edit['target']}", _remedies),
)
