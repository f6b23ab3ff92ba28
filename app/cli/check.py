"""npuscope check"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import limits


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def check(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Compiled graphs, or folders of them.")],
    format: Annotated[Format, typer.Option(help="Text for people, or JSON for programs.")] = Format.TEXT,
    allow_warnings: Annotated[bool, typer.Option("--allow-warnings", help="Exit 0 if no finding is an error.")] = False,
) -> None:
    """Check the memory plans of compiled graphs, with no server.

    Exits 0 if there are no findings, 1 if there are any, and 2 if something could not be read or checked.
    """
    from app.cli.diagnostics import as_json, as_text
    from app.services.check_paths import check_paths

    run = check_paths(paths, limits())
    typer.echo(as_json(run) if format is Format.JSON else as_text(run))
    raise typer.Exit(run.exit_code(allow_warnings))
