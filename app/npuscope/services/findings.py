"""The outcomes and findings of a profile's memory plan checks."""

from dataclasses import dataclass

import orjson
import pyarrow as pa
from pydantic import ConfigDict, Field, with_config

from npuscope.checks.registry import CHECKS
from npuscope.columns.arrays import Mask, relabel, with_columns
from npuscope.errors import BadRequest
from npuscope.memory_plan import results
from npuscope.memory_plan.results import Outcome, Severity
from npuscope.schema.json_values import Row
from npuscope.services.declarations import listing, question
from npuscope.services.paging import Filter, Integer, Page, Selection, Text
from npuscope.storage.profile import Profile

_DOCUMENTED = ConfigDict(use_attribute_docstrings=True, json_schema_serialization_defaults_required=True)


class _GraphFilter(Filter):
    graph: Integer | None = Field(None, description="A graph's id, from `/graphs`.")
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


@listing("/checks", Page[Check], tag="checks")
def list_checks(profile: Profile, query: CheckFilter) -> Selection:
    """For each graph and code: whether the check passed, failed, did not apply, or could not run."""
    checks = profile.tables["checks"]
    summaries = relabel(checks["code"], lambda codes: [CHECKS[code].summary for code in codes.to_pylist()])
    return Selection(with_columns(checks, summary=summaries), _conditions(checks, query))


@listing("/findings", Page[Finding], tag="checks")
def list_findings(profile: Profile, query: FindingFilter) -> Selection:
    """The faults that the checks found. An empty list proves a plan sound only where `/checks` says they ran."""
    findings = profile.tables["findings"]
    first_pools = {pool.graph: pool.id for pool in reversed(profile.pools)}

    def with_details(row: Row) -> Row:
        finding: Row = orjson.loads(findings["json"][row["id"]].as_py())
        if finding["pool"] is not None:
            finding["pool"] += first_pools[findings["pool_graph"][row["id"]].as_py()]
        return finding | {"id": row["id"], "graph": row["graph"], "remedy": CHECKS[finding["code"]].remedy}

    table = findings.drop_columns(["pool_graph", "json"])
    return Selection(table, _conditions(table, query), expand=with_details, download_expanded=True)


@question("/findings/{finding}", Finding, tag="checks")
def get_finding(profile: Profile, finding: int) -> Row:
    return list_findings(profile, FindingFilter()).item(finding, "finding")


def _conditions(table: pa.Table, query: _GraphFilter) -> list[Mask]:
    if query.code is not None and query.code not in CHECKS:
        raise BadRequest(f"There is no check {query.code!r}. Use one of: {', '.join(CHECKS)}.")
    return query.conditions(table)
