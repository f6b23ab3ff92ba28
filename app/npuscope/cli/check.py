"""npuscope check"""

from pathlib import Path

import click

from npuscope.cli.options import format_option, limits


@click.command()
@click.argument("paths", nargs=-1, required=True, type=Path, metavar="PATH...")
@format_option
@click.option("--allow-warnings", is_flag=True, help="Exit 0 if no finding is an error.")
def check(paths: tuple[Path, ...], format: str, allow_warnings: bool) -> None:
    """Check the memory plans of compiled graphs, with no server.

    A PATH is a graph file, or a folder of them.
    Exits 0 if there are no findings, 1 if there are any, and 2 if a model could not be read or a check was stopped.
    """
    from npuscope.checks.files import check_paths
    from npuscope.cli.diagnostics import as_json, as_text

    run = check_paths(paths, limits())
    click.echo(as_json(run) if format == "json" else as_text(run))
    raise click.exceptions.Exit(run.exit_code(allow_warnings))
