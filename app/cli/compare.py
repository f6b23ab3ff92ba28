"""npuscope compare"""

from typing import Annotated

import typer

from app.cli.check import Format
from app.cli.options import DEFAULT_URL, Token, Url
from app.cli.terminal import errors_as_messages

REGRESSED = 1


def compare(
    base: Annotated[str, typer.Argument(help="A file, folder or archive, or the id of a profile on the server.")],
    candidate: Annotated[str, typer.Argument(help="The same, for the run to judge.")],
    fail_over: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="Exit 1 if time or peak memory grows by more than this.")
    ] = None,
    format: Annotated[Format, typer.Option(help="Text for people, or JSON for programs.")] = Format.TEXT,
    url: Url = DEFAULT_URL,
    token: Token = None,
) -> None:
    """Compare two runs by operator, step and memory peak. Two paths need no server.

    Exits 1 on a regression past --fail-over, and 2 if a side is unreadable or has no kernels.
    """
    import json

    from app.cli.comparing import as_text, comparison_of

    with errors_as_messages():
        comparison = comparison_of(base, candidate, fail_over, url, token)
    typer.echo(json.dumps(comparison, indent=2) if format is Format.JSON else as_text(comparison))
    raise typer.Exit(REGRESSED if comparison["regressed"] else 0)
