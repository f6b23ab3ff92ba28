"""npuscope sql"""

import json
import sys
from collections.abc import Iterator
from typing import Any

import click

from npuscope.cli.client import opened
from npuscope.cli.options import token_option, url_option
from npuscope.cli.terminal import UNUSABLE, errors_as_messages, plain
from npuscope.errors import BadRequest

TABLE_ROWS, WIDEST_CELL = 1000, 120


@click.command(short_help="Run a SQL query on a profile.")
@click.argument("path_or_id")
@click.argument("query")
@click.option("--format", type=click.Choice(["table", "csv", "json"]), default="table", help="[default: table]")
@click.option(
    "--limit",
    type=click.IntRange(1, 1 << 50),
    metavar="ROWS",
    help=f"Print only the first rows. [default: {TABLE_ROWS} in a table, otherwise all]",
)
@url_option
@token_option
def sql(path_or_id: str, query: str, format: str, limit: int | None, url: str, token: str | None) -> None:
    """Run one SELECT on a profile. `SHOW TABLES` and `DESCRIBE tasks` say what there is.

    PATH_OR_ID is a file, folder or archive, which needs no server, or a profile's id.
    A QUERY of - is read from standard input.
    """
    query = sys.stdin.buffer.read().decode(errors="replace") if query == "-" else query
    limit = limit or (TABLE_ROWS if format == "table" else None)
    with errors_as_messages(), opened(path_or_id, url, token) as profile:
        from npuscope.sql.results import as_file, as_reply

        try:
            rows = profile.sql(query, limit=limit and limit + 1)
        except BadRequest as mistake:  # DuckDB points at its place, on lines of their own
            click.echo("error: " + "\n".join(map(plain, str(mistake).split("\n"))), err=True)
            raise click.exceptions.Exit(UNUSABLE) from None
        shown = rows.slice(0, limit)
        if format == "csv":
            click.echo(as_file(shown, "csv").to_pybytes(), nl=False)
        else:
            reply = as_reply(shown, truncated=len(shown) < len(rows))
            click.echo(json.dumps(reply) if format == "json" else "\n".join(_lines(reply["columns"], reply["rows"])))
        if len(shown) < len(rows):
            click.echo(f"note: Only the first {len(shown):,} rows are shown. Raise --limit for more.", err=True)
        if not profile.complete:
            click.echo("warning: The profile is incomplete, so rows may be missing. Its report says why.", err=True)


def _lines(names: list[str], rows: list[list[Any]]) -> Iterator[str]:
    """Numbers to the right and text to the left."""
    columns = []
    for name, *values in zip(names, *rows, strict=True):
        cells = [_cell(value) for value in (name, *values)]
        width = max(map(len, cells))
        align = str.rjust if any(type(value) in (int, float) for value in values) else str.ljust
        columns.append([align(cell, width) for cell in (cells[0], "-" * width, *cells[1:])])
    return ("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _cell(value: Any) -> str:
    text = plain(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return text if len(text) <= WIDEST_CELL else f"{text[: WIDEST_CELL - 3]}..."
