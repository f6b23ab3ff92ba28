"""The outcomes and findings of a profile's memory plan checks."""

from typing import Literal

import orjson
import pyarrow as pa
from pydantic import Field

from npuscope.checks.registry import CHECKS
from npuscope.columns.arrays import Ints
from npuscope.errors import BadRequest
from npuscope.memory_plan.results import Outcome, Severity
from npuscope.schema import tables
from npuscope.schema.json_values import Row
from npuscope.services.paging import Integer, PageQuery, Text, equal_to, page, page_rows, records
from npuscope.storage.profile import Profile, require_row


class _GraphQuery(PageQuery):
    graph: Integer | None = Field(None, description="A graph's id, from `/graphs`.")
    code: Text | None = Field(None, description=f"One of: {', '.join(CHECKS)}.")


class CheckQuery(_GraphQuery):
    outcome: Outcome | None = None


class FindingQuery(_GraphQuery):
    severity: Severity | None = None
    node: Text | None = Field(None, description="A node's whole name.")
    node_index: Integer | None = Field(None, description="A node's position in its graph.")


def list_checks(profile: Profile, query: CheckQuery) -> Row:
    checks = _table(profile, "checks")
    reply = page(checks, query, *equal_to(checks, _filters(query)))
    for result in reply["items"]:
        result["summary"] = CHECKS[result["code"]].summary
    return reply


def list_findings(profile: Profile, query: FindingQuery) -> Row:
    findings = _table(profile, "findings")
    sortable = findings.drop_columns(["pool_graph", "json"])
    rows, total = page_rows(sortable, query, *equal_to(findings, _filters(query)))
    return query.reply(_findings(profile, rows), total)


def get_finding(profile: Profile, finding: int) -> Row:
    require_row(_table(profile, "findings"), finding, "finding")
    return _findings(profile, [finding])[0]


def _table(profile: Profile, name: Literal["checks", "findings"]) -> pa.Table:
    """A profile without graphs has neither table."""
    if name in profile.tables:
        return profile.tables[name]
    return (tables.CHECKS if name == "checks" else tables.FINDINGS).empty_table()


def _filters(query: _GraphQuery) -> Row:
    if query.code is not None and query.code not in CHECKS:
        raise BadRequest(f"There is no check {query.code!r}. Use one of: {', '.join(CHECKS)}.")
    return query.model_dump(exclude=set(PageQuery.model_fields))


def _findings(profile: Profile, rows: Ints | list[int]) -> list[Row]:
    first_pools = {pool.info.graph: pool.id for pool in reversed(profile.manifest.pools)}
    findings = []
    for row in records(_table(profile, "findings"), rows):
        finding = orjson.loads(row["json"]) | {"id": row["id"], "graph": row["graph"]}
        finding["remedy"] = CHECKS[finding["code"]].remedy
        if finding["pool"] is not None:
            finding["pool"] += first_pools[row["pool_graph"]]
        findings.append(finding)
    return findings
