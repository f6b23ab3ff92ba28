"""Options that several commands take."""

import os

import click

from npuscope.cli.terminal import errors_as_messages
from npuscope.limits import Limits

DEFAULT_URL = f"http://127.0.0.1:{os.environ.get('NPUSCOPE_PORT') or 8000}"

url_option = click.option(
    "--url", envvar="NPUSCOPE_URL", default=DEFAULT_URL, show_default=True, help="The server, or its sign-in link."
)
token_option = click.option("--token", envvar="NPUSCOPE_TOKEN", help="Needed off loopback. [default: NPUSCOPE_TOKEN]")
format_option = click.option(
    "--format", type=click.Choice(["text", "json"]), default="text", help="For people, or for programs."
)


def limits() -> Limits:
    """The settings library takes longer to import than a small model takes to check, so only a set limit loads it."""
    if not any(name.upper().startswith("NPUSCOPE_MAX_") for name in os.environ):
        return Limits()
    from npuscope.settings import load_settings

    with errors_as_messages():
        return load_settings().max
