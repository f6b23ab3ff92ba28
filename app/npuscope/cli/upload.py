"""npuscope upload"""

from contextlib import closing
from pathlib import Path

import click

from npuscope.cli.options import token_option, url_option
from npuscope.cli.terminal import errors_as_messages


@click.command(short_help="Send files or folders to a server, as one profile.")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH...")
@click.option("--name", help="The profile's name. [default: the file's or folder's]")
@click.option("--cancel", is_flag=True, help="Remove what the server holds of an unfinished upload of these files.")
@url_option
@token_option
def upload(paths: tuple[Path, ...], name: str | None, cancel: bool, url: str, token: str | None) -> None:
    """Send files or folders as one profile, wait for it, and print a summary and its link.

    A dropped connection is retried. If the upload still breaks off, run the same command again to resume it.
    """
    from npuscope.cli.client import Server
    from npuscope.cli.sending import cancel_upload
    from npuscope.cli.uploading import send, summarise

    with errors_as_messages(), closing(Server(url, token)) as server:
        if cancel:
            click.echo(f"Removed {cancel_upload(server, list(paths)):,} bytes from the server.")
        else:
            click.echo(summarise(server, send(server, list(paths), name)))
