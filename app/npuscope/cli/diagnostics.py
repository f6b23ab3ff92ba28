"""Prints findings the way a compiler prints errors. Everything from a file goes through `plain`."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict

import click

from npuscope.checks.check import NOT_PROVED
from npuscope.checks.files import CheckedFile, CheckRun
from npuscope.checks.registry import CHECKS
from npuscope.cli.terminal import plain
from npuscope.memory_plan.results import Finding, PortRow, PortTable

SHOWN_FINDINGS, SHOWN_ROWS = 20, 12
"""For each file and code, and for each table. The JSON has them all."""

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_PORT_COLUMNS = ("offset", "written to", "stored", "aligned", "raw", "stride", "position", "tensor", "edge")

Cell = str | int | None


def as_json(run: CheckRun) -> str:
    """ASCII, so that a name cannot send control codes to a terminal."""
    skipped = [{"path": entry.path, "reason": entry.reason} for entry in run.skipped]
    totals = {"errors": run.count("error"), "warnings": run.count("warning")}
    unread = [{"path": file.path, "reason": file.error} for file in run.unread]
    files = [asdict(file) for file in run.files]
    return json.dumps(
        {"complete": not unread, "unread": unread, "files": files, "skipped": skipped, **totals}, indent=2
    )


def as_text(run: CheckRun) -> str:
    return "\n".join(
        [*_unread(run), *(line for file in run.files if not file.error for line in _file(file)), *_summary(run)]
    )


def _unread(run: CheckRun) -> Iterator[str]:
    if run.unread:
        yield _heading("error", f"The check is incomplete: {_count(len(run.unread), 'path')} could not be read.")
        yield from (_heading("error", f"{file.path}: {file.error}") for file in run.unread)
        yield ""


def _file(file: CheckedFile) -> Iterator[str]:
    seen: Counter[str] = Counter()
    for finding in sorted(file.findings, key=lambda finding: finding.severity):
        seen[finding.code] += 1
        if seen[finding.code] <= SHOWN_FINDINGS:
            yield from _finding(file, finding)
    outcomes = Counter(result.outcome.replace("_", " ") for result in file.checks)
    counts = ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()))
    yield f"{click.style(plain(file.path), bold=True)}: {_count(len(file.graphs), 'graph')}; checks: {counts}"
    found: Counter[str] = Counter()
    for result in file.checks:
        found[result.code] += result.finding_count
    for code, count in found.items():
        if count > SHOWN_FINDINGS:
            yield f"  not shown: {count - SHOWN_FINDINGS:,} more of {code}; --format json lists {seen[code]:,}"
    yield from _gaps(file)
    yield from (plain(f"  not run on graph {name}: no node calls it") for name in file.unreached_graphs)
    yield ""


def _gaps(file: CheckedFile) -> Iterator[str]:
    """The checks that did not run or did not finish. Graphs and codes with the same reason share a line."""
    codes: dict[tuple[int, str, str], list[str]] = {}
    for result in file.checks:
        if result.reason and (result.outcome == "not_run" or result.obstructed or NOT_PROVED in result.reason):
            label = "stopped" if result.obstructed else "note" if result.reason.startswith(NOT_PROVED) else "not run"
            codes.setdefault((result.graph, label, result.reason), []).append(result.code)
    graphs: dict[tuple[str, str, str], list[str]] = {}
    for (graph, label, reason), found in codes.items():
        graphs.setdefault((label, reason, ", ".join(found)), []).append(file.graphs[graph])
    for (label, reason, listed), names in graphs.items():
        others = f" and {len(names) - 1} more" if len(names) > 1 else ""
        where = f" on graph {names[0]}{others}" if len(names) < len(file.graphs) else ""
        yield plain(f"  {label}{where}: {reason}")
        yield from textwrap.wrap(listed, 100, initial_indent="    ", subsequent_indent="    ", break_on_hyphens=False)


def _finding(file: CheckedFile, finding: Finding) -> Iterator[str]:
    yield _heading(finding.severity, finding.message, f"[{finding.code}]")
    yield plain(f"  --> {file.path}: graph {file.graphs[finding.graph]}, node {finding.node} ({finding.node_type})")
    for rows in (*(_port_rows(table, finding) for table in finding.tables), _block_rows(finding)):
        if len(rows) > 1:
            yield "   |"
            yield from (f"   | {line}" for line in _aligned(rows))
    yield "   |"
    if finding.form and finding.tables[0].kind in ("concat", "split"):
        yield f"   = note: laid out in {finding.form} form from offset {finding.base}"
    yield f"   = help: {CHECKS[finding.code].remedy}"
    yield ""


def _port_rows(table: PortTable, finding: Finding) -> list[list[Cell]]:
    marked = {ref.port for ref in finding.ports if (ref.node, ref.side) == (table.node, table.side)}
    if finding.ports and not marked and not table.kind:
        return []
    first = max(0, min(min(marked, default=0) - SHOWN_ROWS // 2, len(table.rows) - SHOWN_ROWS))
    shown = table.rows[first : first + SHOWN_ROWS]

    def cells(side: str, row: PortRow, mark: bool) -> list[Cell]:
        edge = "unread" if row.unread else None if row.producer is None else f"{row.producer}:{row.producer_port}"
        sizes = [
            row.offset,
            row.producer_offset,
            row.stored_size,
            row.aligned_size,
            row.raw_size,
            row.fusion_stride,
            row.listed_position,
        ]
        tensor = None if row.shape is None else f"{row.data_type} {row.shape}"
        return [f"{'>' if mark else ' '} {side} {row.port}", *sizes, tensor, edge]

    title = f"  {table.node}" if table.node != finding.node else ""
    rows: list[list[Cell]] = [[title, *_PORT_COLUMNS]]
    rows += [cells(table.side, row, row.port in marked) for row in shown]
    if len(shown) < len(table.rows):
        rows.append([f"  and {len(table.rows) - len(shown):,} more", *[None] * len(_PORT_COLUMNS)])
    if table.opposite and table.kind:
        rows.append(cells("output" if table.side == "input" else "input", table.opposite, mark=False))
    return rows


def _block_rows(finding: Finding) -> list[list[Cell]]:
    rows: list[list[Cell]] = [["start", "end", "stream", "steps", "block of"]]
    for block in finding.blocks:
        name = f"{block.tensor.node} ({block.owner.node_type}) {block.tensor.side} {block.tensor.port}"
        steps = f"{block.first_use}-{block.last_use}"
        rows.append([block.range.start, block.range.end, block.owner.stream_id, steps, name])
    return rows


def _aligned(rows: Sequence[Sequence[Cell]]) -> list[str]:
    """Numbers to the right and text to the left. A column that is empty below its heading is left out."""
    columns = []
    for column in zip(*rows, strict=True):
        if any(cell is not None for cell in column[1:]):
            texts = ["" if cell is None else plain(cell) for cell in column]
            align = str.rjust if any(isinstance(cell, int) for cell in column) else str.ljust
            columns.append([align(text, max(map(len, texts))) for text in texts])
    return ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]


def _summary(run: CheckRun) -> Iterator[str]:
    for reason, count in Counter(entry.reason for entry in run.skipped).items():
        yield _heading("note", f"{_count(count, 'file')} passed over. {reason}")
    results = [result for file in run.files if not file.error for result in file.checks]
    unreadable = len(run.unread)
    counts = [
        (run.count("error"), "error", ""),
        (run.count("warning"), "warning", ""),
        (sum(result.omitted for result in results), "more finding", ""),
        (sum(result.outcome == "not_run" for result in results), "check", " not run"),
    ]
    parts = [_count(count, noun) + suffix for count, noun, suffix in counts if count]
    if not any(file.findings for file in run.files):
        parts.insert(0, "no findings")
    sentences = [f"Incomplete: {_count(unreadable, 'path')} unreadable."] if unreadable else []
    if checked := len(run.files) - unreadable:
        sentences.append(f"Checked {_count(checked, 'file')}: {', '.join(parts)}.")
    yield click.style(" ".join(sentences), bold=True)


def _heading(level: str, message: str, code: str = "") -> str:
    return f"{click.style(level + code, fg=_COLOURS[level], bold=True)}: {plain(message)}"


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
