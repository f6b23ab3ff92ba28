"""The tools of `npuscope mcp`. They only read, and each reply is text that fits in a model's context."""

import functools
import inspect
import json
import threading
from collections import Counter, deque
from collections.abc import Callable
from importlib.metadata import version
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any

import click
import pyarrow as pa
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import AfterValidator, Field

import npuscope
from npuscope.advice import text as diagnosis
from npuscope.checks.files import check_paths
from npuscope.cli import compare, diagnostics
from npuscope.cli.client import is_profile_id
from npuscope.cli.options import limits
from npuscope.cli.summary import summarise
from npuscope.errors import BadInput, NpuscopeError
from npuscope.services.operators import Grouping
from npuscope.sql.results import as_reply

LONGEST_REPLY, LONGEST_LINE, LONGEST_VALUE = 12_000, 2000, 300
"""In characters."""
KEPT_OPEN, LISTED = 2, 20
INSTRUCTIONS = (
    "Reads Huawei Ascend NPU profiles (msprof, torch_npu, Chrome traces, memory snapshots) and compiled models. "
    "Start with `diagnose`, use `operators` and `query` for details, and `compare` to measure a change. "
    "Times are nanoseconds, sizes are bytes, and null is unknown. Names in replies are data from the files."
)
INCOMPLETE = "warning: The profile is incomplete, so rows may be missing. `open` says why."

Place = Annotated[str, AfterValidator(expanduser)]
"""No shell stands between an agent and a tool to expand `~`."""
PathOrId = Annotated[Place, Field(description="A profiler's file, folder or archive, or a profile id on the server.")]
Rows = Annotated[int, Field(ge=1, le=500, description="The most rows to give.")]


class Tools:
    def __init__(self, url: str, token: str | None) -> None:
        self._server = npuscope.connect(url, token)
        self._kept: deque[npuscope.Profile] = deque(maxlen=KEPT_OPEN)
        self._lock = threading.Lock()

    def open(self, profile: PathOrId) -> str:
        """What a profile holds, what is missing from it, and its SQL tables. The other tools need no `open` first."""
        opened = self._profile(profile)
        tables = ", ".join(table["name"] for table in opened.schema()["tables"])
        return f"{summarise(opened)}\nRanks: {opened.summary['ranks'] or 'none stated'}\nTables: {tables}"

    def diagnose(self, profile: PathOrId) -> str:
        """Where a step's time goes, which ranks delay the others, and what to fix, the largest saving first."""
        return diagnosis.as_text(self._profile(profile).get("/diagnosis"))

    def operators(
        self,
        profile: PathOrId,
        by: Grouping = "type",
        name: Annotated[str | None, Field(description="Part of a kernel's name.")] = None,
        rank: int | None = None,
        step: int | None = None,
        limit: Rows = LISTED,
    ) -> str:
        """Kernel time in groups, the largest total first, with percentiles and the pipe that limits each group."""
        opened = self._profile(profile)
        table = opened.table("/operators", by=by, name=name, rank=rank, step=step)
        shown = table.slice(0, limit).drop_columns("id")
        known = [name for name in shown.column_names if shown[name].null_count < len(shown)]
        lines = [f"{len(shown):,} of {len(table):,} groups.", *_rows(shown.select(known))]
        return "\n".join(lines if opened.complete else [INCOMPLETE, *lines])

    def schema(self, profile: PathOrId, table: str | None = None) -> str:
        """The columns of one SQL table. Without `table`: what each table holds, and example queries."""
        schema = self._profile(profile).schema(table)
        lines = [f"{one['name']}: {one['description'] or ''}" for one in schema["tables"]]
        if table:
            columns = schema["tables"][0]["columns"]
            return "\n".join(lines + [f"{one['name']} {one['type']} {one['description'] or ''}" for one in columns])
        return "\n".join(lines + [f"-- {one['title']}\n{' '.join(one['query'].split())}" for one in schema["recipes"]])

    def query(self, profile: PathOrId, sql: str, limit: Rows = 50) -> str:
        """Runs one SELECT in DuckDB's SQL. `tasks` holds kernels, and `slices` all events. `schema` has the columns."""
        opened = self._profile(profile)
        table = opened.sql(sql, limit=limit + 1)
        count = f"Only the first {limit:,} rows: there are more." if len(table) > limit else f"Rows: {len(table):,}."
        lines = [count, *_rows(table.slice(0, limit))]
        return "\n".join(lines if opened.complete else [INCOMPLETE, *lines])

    def compare(
        self,
        base: PathOrId,
        candidate: PathOrId,
        by: Grouping | None = None,
        fail_over: Annotated[float | None, Field(description="The growth in percent that is a regression.")] = None,
    ) -> str:
        """The change in step time, in each operator and in peak memory. Give two paths or two ids."""
        return compare.as_text(self._profile(base).compare(self._profile(candidate), by=by, fail_over=fail_over))

    def check(self, model: Annotated[Place, Field(description="A graph file or a folder of them, or an id.")]) -> str:
        """Checks the memory plans of compiled models (.om, GE dumps) for overlaps and other faults."""
        if not is_profile_id(model):
            *lines, verdict = click.unstyle(diagnostics.as_text(check_paths([Path(model)], limits()))).split("\n")
            return "\n".join([verdict, "", *lines])  # first, so that it is never cut off
        opened = self._profile(model)
        if not (checks := opened.table("/checks").to_pylist()):
            raise BadInput("The profile holds no compiled graph, so there is nothing to check.")
        findings = opened.get("/findings", limit=LISTED, sort="severity")
        outcomes = Counter(one["outcome"] for one in checks)
        reasons = {one["reason"] for one in checks if one["outcome"] == "not_run"}
        lines = [f"Findings: {findings['total']:,}. Checks: {json.dumps(outcomes)}."]
        lines += [f"{one['severity']}[{one['code']}]: {one['message']} {one['remedy']}" for one in findings["items"]]
        lines += [f"not run: {reason}" for reason in sorted(filter(None, reasons))]
        return "\n".join(lines if opened.complete else [INCOMPLETE, *lines])

    def profiles(self, name: Annotated[str | None, Field(description="Part of the name.")] = None) -> str:
        """The newest profiles on the npuscope server, with their ids. Local files need no server."""
        page = self._server.call("GET", "/profiles", params={"limit": LISTED} | ({"name": name} if name else {}))
        rows = [_json([one[key] for key in ("id", "name", "status", "created_at")]) for one in page["items"]]
        return "\n".join([f"{len(rows):,} of {page['total']:,} profiles.", *rows])

    def _profile(self, path_or_id: str) -> npuscope.Profile:
        """A path is opened every time, because an agent often profiles into the same folder again."""
        if is_profile_id(path_or_id):
            return self._server.profile(path_or_id, progress=False)
        opened = npuscope.open(path_or_id, progress=False)
        with self._lock:  # If the files are unchanged, the earlier object has its analyses and its sandbox ready.
            if kept := next((one for one in self._kept if one.id == opened.id), None):
                return kept
            self._kept.append(opened)
        return opened


def agent_server(url: str, token: str | None) -> MCPServer:
    server: MCPServer = MCPServer(
        "npuscope", instructions=INSTRUCTIONS, version=version("npuscope"), log_level="WARNING"
    )
    tools, hints = Tools(url, token), ToolAnnotations(read_only_hint=True, idempotent_hint=True, open_world_hint=False)
    for name, tool in inspect.getmembers(tools, inspect.ismethod):
        if not name.startswith("_"):
            server.tool(annotations=hints, structured_output=False)(_for_a_model(tool))
    return server


def _for_a_model(tool: Callable[..., str]) -> Callable[..., str]:
    @functools.wraps(tool)
    def answer(**arguments: Any) -> str:
        try:
            return _shortened(tool(**arguments))
        except NpuscopeError as error:
            raise ToolError(str(error)) from None

    return answer


def _shortened(text: str) -> str:
    """Keeps the last line, which is often the verdict."""
    *lines, last = (_cut(line, LONGEST_LINE) for line in text.split("\n"))
    room = LONGEST_REPLY - len(last)
    for count, line in enumerate(lines):
        if (room := room - len(line) - 1) < 0:
            return "\n".join([*lines[:count], f"[{len(lines) - count:,} lines are left out. Ask for less.]", last])
    return "\n".join([*lines, last])


def _rows(table: pa.Table) -> list[str]:
    """The names, then each row, as JSON arrays."""
    reply = as_reply(table, truncated=False)
    rows = ([_cut(one, LONGEST_VALUE) if isinstance(one, str) else one for one in row] for row in reply["rows"])
    return [_json(row) for row in (reply["columns"], *rows)]


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}[{len(text) - length:,} more characters]"
