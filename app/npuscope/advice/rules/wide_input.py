import shlex
from collections.abc import Iterator

from npuscope.advice.model_savings import THRESHOLD, ModelSaving, model_rule, names_of, share_of_arena, type_name
from npuscope.advice.rule import Rule


def _message(saving: ModelSaving) -> str:
    subject = saving.by_count("input {} of {} pins", "inputs {} of {} pin").format(names_of(saving.edits), saving.label)
    return (
        f"The {subject} {share_of_arena(saving)} of the arena ({saving.size}), "
        f"though {saving.by_count('it is', 'each is')} cast to a narrower type at once."
    )


def _remedies(saving: ModelSaving) -> Iterator[str]:
    if inputs := saving.of_kind("option"):
        names = shlex.quote(";".join(edit["node"] for edit in inputs))
        yield f"Build with `--input_fp16_nodes={names}`, and feed float16 data."
        yield "atc ignores that option for a MindSpore model: export that with float16 inputs."
    others = saving.of_kind("model")
    for target in dict.fromkeys(edit["target"] for edit in others):
        inputs = [edit for edit in others if edit["target"] == target]
        yield f"Export the model with {names_of(inputs)} as {type_name(target)}, and feed that type."


RULE = Rule(
    code="wide-input",
    topic="model",
    title="An input is wider than the model uses",
    trigger=f"Every reader of a model input is a Cast to one narrower type. {THRESHOLD}",
    saving="The arena is re-planned with the input in that type, and without the Cast's result.",
    remedy="For float32 that is cast to float16, build with `--input_fp16_nodes`. Otherwise, export the model with "
    "the narrower input. Feed data of that type.",
    fired_on_real_files=True,
    inspect=model_rule("wide-input", _message, lambda edit: f"Cast to {type_name(edit['target'])}", _remedies),
)
