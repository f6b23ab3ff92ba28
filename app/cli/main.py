"""The npuscope command. Each subcommand imports what it needs when it runs, so that all start quickly."""

from typing import Annotated

import typer

from app.cli.check import check
from app.cli.compare import compare
from app.cli.copy_folder import copy_folder
from app.cli.serve import serve
from app.cli.upload import upload
from app.cli.worker import worker

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
cli.command()(serve)
cli.command()(upload)
cli.command()(check)
cli.command()(compare)
cli.command()(worker)
cli.command()(copy_folder)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"npuscope {version('npuscope')}")
        raise typer.Exit


@cli.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Timelines, memory lifetimes and memory plan checks for Ascend NPUs, without CANN."""


def main() -> None:
    cli()
