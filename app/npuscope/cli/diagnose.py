"""npuscope diagnose"""

import json

import click

from npuscope.cli.options import format_option, token_option, url_option
from npuscope.cli.terminal import errors_as_messages


@click.command()
@click.argument("path_or_id")
@format_option
@url_option
@token_option
def diagnose(path_or_id: str, format: str, url: str, token: str | None) -> None:
    """Say why the step is slow, and what each fix would save.

    PATH_OR_ID is a file, a folder or an archive, which needs no server, or the id of a profile.
    """
    from npuscope.advice.text import as_text
    from npuscope.cli.client import opened

    with errors_as_messages(), opened(path_or_id, url, token) as profile:
        diagnosis = profile.get("/diagnosis")
    click.echo(json.dumps(diagnosis, indent=2) if format == "json" else as_text(diagnosis))
