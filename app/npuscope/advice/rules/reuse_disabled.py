from npuscope.advice.model_savings import THRESHOLD, ModelSaving, model_rule
from npuscope.advice.rule import Rule
from npuscope.memory_plan.savings import REUSE_DISABLED


def _message(saving: ModelSaving) -> str:
    return f"The model {saving.label} was built with `--disable_reuse_memory=1`, so no tensor reuses another's bytes."


RULE = Rule(
    code=REUSE_DISABLED,
    topic="model",
    title="Memory reuse is switched off",
    trigger=f"The build command in the model has `--disable_reuse_memory=1`. {THRESHOLD}",
    saving="The arena is re-planned with reuse. This is its `possible_headroom_bytes`.",
    remedy="Build without `--disable_reuse_memory=1`.",
    fired_on_real_files=False,
    inspect=model_rule(REUSE_DISABLED, _message, lambda edit: ""),
)
