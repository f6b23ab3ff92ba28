from npuscope.advice.model_savings import THRESHOLD, ModelSaving, model_rule
from npuscope.advice.rule import Rule
from npuscope.advice.wording import plural


def _message(saving: ModelSaving) -> str:
    return (
        f"In {saving.label}, {plural(len(saving.edits), 'tensor')} ({saving.size}) {saving.by_count('is', 'are')} "
        "kept alive across the peak, because the zeros that a later kernel needs are written early."
    )


RULE = Rule(
    code="early-cleaning",
    topic="model",
    title="Memory is cleaned long before its use",
    trigger=f"A MemSet or AtomicAddrClean runs before the peak, for a kernel that runs after it. {THRESHOLD}",
    saving="The arena is re-planned with each such tensor live only from its own kernel.",
    remedy="Build with `--atomic_clean_policy=1`, which cleans each tensor just before its kernel. That can cost some "
    "time, so measure it.",
    fired_on_real_files=True,
    inspect=model_rule("early-cleaning", _message, lambda edit: "Cleaned before the peak, written after it"),
)
