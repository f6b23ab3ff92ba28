"""npuscope compare"""

import click

from npuscope.cli.options import format_option, token_option, url_option
from npuscope.cli.terminal import errors_as_messages

REGRESSED = 1


@click.command()
@click.argument("base")
@click.argument("candidate")
@click.option("--fail-over", type=float, metavar="PERCENT", help="Exit 1 if time or peak memory grows by more.")
@format_option
@url_option
@token_option
def compare(base: str, candidate: str, fail_over: float | None, format: str, url: str, token: str | None) -> None:
    """Compare two runs by operator, step and memory peak.

    BASE and CANDIDATE are two files, folders or archives, which need no server, or the ids of two profiles.
    Exits 1 on a regression past --fail-over, and 2 if a side is unreadable or has no kernels.
    """
    import json

    from npuscope.cli.comparing import as_text, comparison_of

    with errors_as_messages():
        comparison = comparison_of(base, candidate, fail_over, url, token)
    click.echo(json.dumps(comparison, indent=2) if format == "json" else as_text(comparison))
    raise click.exceptions.Exit(REGRESSED if comparison["regressed"] else 0)
