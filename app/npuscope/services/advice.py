"""What to fix, and what each fix would save."""

import orjson
import pyarrow as pa
from pydantic import BaseModel, Field

from npuscope.advice.registry import Outcome, all_rules, run_rules
from npuscope.advice.rule import Basis, Evidence, Finding, Rule, Topic
from npuscope.schema.json_values import Row, exact
from npuscope.schema.tables import FLAG, INT, REAL
from npuscope.services.declarations import listing
from npuscope.services.paging import Filter, Page, Selection, Text
from npuscope.storage.profile import Profile


class AdviceFilter(Filter):
    code: Text | None = None
    topic: Topic | None = None


class RuleFilter(AdviceFilter):
    outcome: Outcome | None = None


class Advice(BaseModel):
    """One finding, merged across ranks. Savings overlap, so do not add them."""

    id: int
    code: str
    topic: Topic
    title: str
    message: str
    remedy: str = Field(description="What to change. Code is between backticks.")
    saving_ns: int | None = Field(description="What a mean step would gain. 0 if the device then waits for other work.")
    shared_saving_ns: int | None = Field(
        description="The most that it would gain if the ranks that the profile lacks have the same fault and get the "
        "fix too. Null unless a collective waits for such a rank."
    )
    saving_bytes: int | None
    saving_basis: Basis | None = Field(
        description="`replay`: the step was replayed with the fix. `upper_bound`: the measured cost, which the fix "
        "cannot exceed. `estimate`: from a model of the allocator, the compiler or the link."
    )
    is_failure: bool = Field(description="The program failed or will fail, as when it ran out of memory.")
    measured_ns: int | None = Field(description="As in `evidence`.")
    share: float | None = Field(description="As in `evidence`.")
    source: str | None = Field(description="The line of the user's code behind the largest case.")
    evidence: Evidence


class RuleOutcome(BaseModel):
    id: int
    code: str
    topic: Topic
    title: str
    outcome: Outcome
    reason: str | None = Field(description="Why it was not run.")
    switch: str | None = Field(description="How to record what it needs.")


class AdvicePage(Page[Advice]):
    not_run: list[RuleOutcome] = Field(description="The rules whose inputs the profile lacks. They did not pass.")


_AMOUNTS = "saving_ns", "saving_bytes", "shared_saving_ns", "measured_ns"
"""In the order in which they rank the findings."""
_KINDS = {**dict.fromkeys(_AMOUNTS, INT), "share": REAL, "is_failure": FLAG}


@listing("/advice", AdvicePage, tag="analysis")
def list_advice(profile: Profile, query: AdviceFilter) -> Selection:
    """What to fix, with the evidence. The largest saving of time comes first, then the largest saving of memory."""
    found = [_row(all_rules()[code], one) for code, result in run_rules(profile).items() for one in result.findings]
    advice = _table(sorted(found, key=_priority, reverse=True), Advice)
    skipped = list_rules(profile, RuleFilter(code=query.code, topic=query.topic, outcome="not_run"))
    return Selection(
        advice,
        query.conditions(advice),
        expand=lambda row: row | {"evidence": orjson.loads(row["evidence"])},
        page_fields={"not_run": skipped.items(skipped.rows(None))},
    )


@listing("/rules", Page[RuleOutcome], tag="analysis")
def list_rules(profile: Profile, query: RuleFilter) -> Selection:
    """Every advice rule and its outcome. One that was not run says what it lacks and how to record that."""
    rows = [_naming(all_rules()[code]) | vars(result) for code, result in run_rules(profile).items()]
    rules = _table(rows, RuleOutcome)
    return Selection(rules, query.conditions(rules))


def _naming(rule: Rule) -> Row:
    return {"code": rule.code, "topic": rule.topic, "title": rule.title}


def _row(rule: Rule, finding: Finding) -> Row:
    fields = exact(finding.model_dump())
    evidence = fields["evidence"]
    return {
        **_naming(rule),
        **fields,
        "remedy": finding.remedy or rule.remedy,
        "measured_ns": evidence["measured_ns"],
        "share": evidence["share"],
        "source": next((case["source"] for case in evidence["cases"][:1]), None),
        "evidence": orjson.dumps(evidence).decode(),
    }


def _priority(row: Row) -> tuple[int, ...]:
    return tuple(-1 if row[name] is None else row[name] for name in _AMOUNTS)


def _table(rows: list[Row], row_type: type[BaseModel]) -> pa.Table:
    names = [name for name in row_type.model_fields if name != "id"]
    return pa.Table.from_pylist(rows, pa.schema({name: _KINDS.get(name, pa.string()) for name in names}))
