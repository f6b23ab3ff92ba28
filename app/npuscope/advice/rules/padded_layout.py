from collections.abc import Iterator

from npuscope.advice.model_savings import THRESHOLD, ModelSaving, model_rule, names_of
from npuscope.advice.rule import Rule
from npuscope.advice.wording import size

_SMALL_CHANNEL = (
    "build with `--enable_small_channel=1` and a static AIPP file in `--insert_op_conf`, which pads to 4 channels, "
    "not 16. Without AIPP that option may gain nothing."
)
_FOLD = (
    "change the model so that the padded axis is a multiple of 16. For example, fold pixels into channels "
    "(space to depth), and unfold them only at the end."
)


def _message(saving: ModelSaving) -> str:
    return (
        f"In {saving.label}, the layout {saving.edits[0]['target']} pads {names_of(saving.edits, 'name')} to "
        f"{saving.size}, which is at least twice {saving.by_count('its', 'their')} data."
    )


def _remedies(saving: ModelSaving) -> Iterator[str]:
    for kind, remedy in (("option", _SMALL_CHANNEL), ("model", _FOLD)):
        if edits := saving.of_kind(kind):
            yield f"For {names_of(edits)}, {remedy}"


RULE = Rule(
    code="padded-layout",
    topic="model",
    title="A layout at least doubles a tensor",
    trigger="A format such as NC1HWC0 pads a tensor at the peak to twice its data or more. Filters and tensors of "
    f"fewer than 16 rows or pixels are left out, as they have nothing to fold. {THRESHOLD}",
    saving="The arena is re-planned with an input image padded to 4 channels, and any other such tensor unpadded.",
    remedy=f"For an input image, {_SMALL_CHANNEL} Otherwise, {_FOLD}",
    fired_on_real_files=True,
    inspect=model_rule(
        "padded-layout", _message, lambda edit: f"{edit['target']}; could be {size(edit['new_size_bytes'])}", _remedies
    ),
)
