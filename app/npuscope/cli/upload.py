"""npuscope upload"""

from pathlib import Path

import click

import npuscope
from npuscope.cli.options import token_option, url_option
from npuscope.cli.summary import summarise
from npuscope.cli.terminal import errors_as_messages, plain
from npuscope.errors import NpuscopeError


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
    from npuscope.client.sending import cancel_upload

    with errors_as_messages(), npuscope.connect(url, token) as server:
        if cancel:
            click.echo(f"Removed {cancel_upload(server, list(paths)):,} bytes from the server.")
            return
        try:
            profile = server.upload(*paths, name=name)
        except KeyboardInterrupt as stop:
            remedy, *_ = getattr(stop, "__notes__", ["Run the same command again to resume the upload."])
            raise NpuscopeError(f"Stopped. {remedy}") from None
        click.echo(f"{summarise(profile)}\n{plain(server.url)}/#/profiles/{profile.id}")
