from collections.abc import Iterator

from npuscope.advice.model_savings import THRESHOLD, ModelSaving, model_rule, names_of, share_of_arena, type_name
from npuscope.advice.rule import Rule


def _message(saving: ModelSaving) -> str:
    subject = saving.by_count("output {} of {} pins", "outputs {} of {} pin")
    return (
        f"The {subject.format(names_of(saving.edits), saving.label)} {share_of_arena(saving)} of the arena "
        f"({saving.size}), though {saving.by_count('it is', 'each is')} only cast from a narrower type."
    )


def _remedies(saving: ModelSaving) -> Iterator[str]:
    if saving.of_kind("option"):
        yield "Build with `--output_type=FP16`, and read float16 results. That sets every output."
        yield 'To set only some, list them in `--out_nodes` and write `--output_type="node:0:FP16"`.'
    if others := saving.of_kind("model"):
        yield f"Export the model so that it returns what {names_of(others)} reads, without the cast."


RULE = Rule(
    code="wide-output",
    topic="model",
    title="An output is wider than it was computed",
    trigger=f"A model output is written by a Cast from a narrower type. {THRESHOLD}",
    saving="The arena is re-planned with the Cast's input as the output.",
    remedy="For float16 that is cast to float32, build with `--output_type=FP16`. Otherwise, export the model "
    "without the last cast.",
    fired_on_real_files=False,
    inspect=model_rule("wide-output", _message, lambda edit: f"Cast from {type_name(edit['target'])}", _remedies),
)
