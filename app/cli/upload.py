"""npuscope upload"""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.options import DEFAULT_URL, Token, Url
from app.cli.terminal import errors_as_messages


def upload(
    paths: Annotated[list[Path], typer.Argument(exists=True, metavar="PATH...", help="Files, folders or archives.")],
    url: Url = DEFAULT_URL,
    name: Annotated[str | None, typer.Option(help="The profile's name. [default: the file's or folder's]")] = None,
    token: Token = None,
) -> None:
    """Send files or folders as one profile, wait for it, and print a summary and its link."""
    from app.cli.client import Server
    from app.cli.uploading import send, summarise

    with errors_as_messages():
        server = Server(url, token)
        typer.echo(summarise(server, send(server, paths, name)))
