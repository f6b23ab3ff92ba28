"""What the rules about compiled models share. The importer has found each saving, by re-planning."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from npuscope.advice.rule import SHOWN_CASES, Case, Evidence, Finding, NotApplicable, NotRun
from npuscope.advice.wording import listed, percent, size
from npuscope.columns.arrays import equals
from npuscope.memory_plan.savings import LEAST_SHARE
from npuscope.schema.json_values import Row
from npuscope.services.models import accounts_of
from npuscope.storage.profile import Profile

THRESHOLD = f"The change saves {LEAST_SHARE:.0%} of the peak or more."
NAMES_IN_A_MESSAGE = 3


@dataclass(frozen=True)
class ModelSaving:
    """One change to one model."""

    model: Row
    """Its row in `/models`."""
    edits: list[Row]
    """Its rows in `savings`, the largest tensor first."""

    @property
    def label(self) -> str:
        return str(self.model["label"])

    @property
    def size(self) -> str:
        """The tensors need not be live together, so this can exceed the arena."""
        return size(sum(edit["size_bytes"] or 0 for edit in self.edits)) + self.by_count("", " in all")

    def of_kind(self, *kinds: str) -> list[Row]:
        return [edit for edit in self.edits if edit["kind"] in kinds]

    def by_count(self, one: str, several: str) -> str:
        return one if len(self.edits) == 1 else several


def names_of(edits: Sequence[Row], column: str = "node") -> str:
    names = list(dict.fromkeys(f"`{edit[column]}`" for edit in edits))
    more = [f"{len(names) - NAMES_IN_A_MESSAGE:,} more"] if len(names) > NAMES_IN_A_MESSAGE else []
    return listed([*names[:NAMES_IN_A_MESSAGE], *more])


def type_name(data_type: str) -> str:
    name = data_type.removeprefix("DT_").lower()
    return {"float": "float32", "double": "float64", "bf16": "bfloat16"}.get(name, name)


def model_rule(
    code: str,
    message: Callable[[ModelSaving], str],
    detail: Callable[[Row], str],
    remedies: Callable[[ModelSaving], Iterator[str]] = lambda saving: iter(()),
) -> Callable[[Profile], Iterator[Finding]]:
    """The `inspect` of a rule that words the savings with this code. `detail` describes one edit."""

    def inspect(profile: Profile) -> Iterator[Finding]:
        models = _planned_models(profile)
        savings = profile.tables["savings"]
        rows = savings.filter(equals(savings["code"], code)).to_pylist()
        for graph, edits in groupby(rows, lambda row: row["graph"]):
            saving = ModelSaving(models[graph], sorted(edits, key=lambda edit: -(edit["size_bytes"] or 0)))
            yield Finding(
                message=f"{message(saving)} {_estimate(saving.edits[0])}",
                remedy=" ".join(remedies(saving)) or None,
                saving_bytes=saving.edits[0]["saving_bytes"],
                saving_basis="estimate" if saving.edits[0]["is_replanned"] else "upper_bound",
                evidence=_evidence(saving, detail),
            )

    return inspect


def _planned_models(profile: Profile) -> dict[int, Row]:
    models = accounts_of(profile).to_pylist()
    if not models:
        raise NotApplicable
    planned = {one["graph"]: one for one in models if one["pool"] is not None and not one["sizes_are_estimates"]}
    if not planned:
        reason = next((one["unknown_reason"] for one in models if one["unknown_reason"]), None)
        raise NotRun(reason) if reason else NotApplicable
    return planned


def _estimate(row: Row) -> str:
    before, after = size(row["arena_bytes"]), size(row["arena_bytes"] - row["saving_bytes"])
    if row["is_replanned"]:
        return f"Re-planned with the change, the arena would shrink from {before} to an estimated {after}."
    return f"Going by the fall of the peak, the arena would at best shrink from {before} to an estimated {after}."


def _evidence(saving: ModelSaving, detail: Callable[[Row], str]) -> Evidence:
    model, first = saving.model, saving.edits[0]
    edits = [edit for edit in saving.edits if edit["name"] is not None]
    measured = sum(edit["size_bytes"] for edit in edits) or first["saving_bytes"]
    arena = first["arena_bytes"]
    place = {"pool": model["pool"], "graph": model["graph"]}
    cases = [
        Case(name=edit["name"], detail=detail(edit), bytes=edit["size_bytes"], lifetime=edit["lifetime"], **place)
        for edit in edits[:SHOWN_CASES]
    ]
    return Evidence(
        measured_bytes=measured,
        count=len(edits) or None,
        figures={"arena_bytes": arena, "estimated_arena_bytes": arena - first["saving_bytes"]},
        cases=cases or [Case(name=model["label"], bytes=arena, **place)],
    )


def share_of_arena(saving: ModelSaving) -> str:
    return percent(sum(edit["size_bytes"] for edit in saving.edits) / saving.model["arena_bytes"])
