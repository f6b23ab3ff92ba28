"""The outcomes and findings of a profile's memory plan checks."""

from dataclasses import asdict, dataclass

import orjson
import pyarrow as pa
from pydantic import ConfigDict, Field, with_config

from npuscope.checks.registry import CHECKS
from npuscope.columns.arrays import Mask, numbers, relabel, with_columns
from npuscope.errors import BadRequest
from npuscope.memory_plan import results
from npuscope.memory_plan.results import Outcome, Severity
from npuscope.schema.json_values import Row
from npuscope.services.declarations import listing, question
from npuscope.services.finding_boxes import FindingBox, box_of
from npuscope.services.paging import Filter, Integer, Page, Selection, Text
from npuscope.services.tensors import first_pools
from npuscope.storage.profile import Profile, pick

_DOCUMENTED = ConfigDict(use_attribute_docstrings=True, json_schema_serialization_defaults_required=True)


class _GraphFilter(Filter):
    graph: Integer | None = Field(None, description="A graph's id, from `/graphs`.")
    pool: Integer | None = Field(None, description="Keeps the graphs that share this pool's memory plan.")
    code: Text | None = Field(None, description=f"One of: {', '.join(CHECKS)}.")


class CheckFilter(_GraphFilter):
    outcome: Outcome | None = None


class FindingFilter(_GraphFilter):
    severity: Severity | None = None
    node: Text | None = Field(None, description="A node's whole name.")
    node_index: Integer | None = Field(None, description="A node's position in its graph.")


@with_config(_DOCUMENTED)
@dataclass(kw_only=True)
class Check(results.CheckResult):
    """The outcome of one check on one graph."""

    id: int
    summary: str
    """What a finding of this check means."""


@with_config(_DOCUMENTED)
@dataclass(kw_only=True)
class Finding(results.Finding):
    """One fault in a memory plan."""

    id: int
    remedy: str
    box: FindingBox | None
    """Where to mark it in the plan. Null if its graph has no arena."""


@listing("/checks", Page[Check], tag="checks")
def list_checks(profile: Profile, query: CheckFilter) -> Selection:
    """For each graph and code: whether the check passed, failed, did not apply, or could not run."""
    checks = profile.tables["checks"]
    summaries = relabel(checks["code"], lambda codes: [CHECKS[code].summary for code in codes.to_pylist()])
    return Selection(with_columns(checks, summary=summaries), _conditions(profile, checks, query))


@listing("/findings", Page[Finding], tag="checks")
def list_findings(profile: Profile, query: FindingFilter) -> Selection:
    """The faults that the checks found. An empty list proves a plan sound only where `/checks` says they ran."""
    findings = profile.tables["findings"]

    def with_details(row: Row) -> Row:
        finding: Row = orjson.loads(findings["json"][row["id"]].as_py())
        if finding["pool"] is not None:
            finding["pool"] += int(first_pools(profile)[row["graph"]])
        finding |= {"id": row["id"], "graph": row["graph"], "remedy": CHECKS[finding["code"]].remedy}
        box = box_of(profile, finding)
        return finding | {"box": box and asdict(box)}

    table = findings.drop_columns("json")
    return Selection(table, _conditions(profile, table, query), expand=with_details, download_expanded=True)


@question("/findings/{finding}", Finding, tag="checks")
def get_finding(profile: Profile, finding: int) -> Row:
    return list_findings(profile, FindingFilter()).item(finding, "finding")


def _conditions(profile: Profile, table: pa.Table, query: _GraphFilter) -> list[Mask]:
    if query.code is not None and query.code not in CHECKS:
        raise BadRequest(f"There is no check {query.code!r}. Use one of: {', '.join(CHECKS)}.")
    conditions = query.conditions(table, skip=["pool"])
    if query.pool is not None:
        owner = pick(profile.pools, query.pool, "memory pool").graph
        conditions.append(profile.numbers("graphs", "arena_graph")[numbers(table["graph"])] == owner)
    return conditions
