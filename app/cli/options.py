"""Options that several commands take."""

import os
from typing import Annotated

import typer

from app.cli.terminal import errors_as_messages
from app.model.limits import Limits

DEFAULT_URL = f"http://127.0.0.1:{os.environ.get('NPUSCOPE_PORT') or 8000}"
Url = Annotated[str, typer.Option(envvar="NPUSCOPE_URL", help="The server, or its sign-in link.")]
Token = Annotated[str | None, typer.Option(envvar="NPUSCOPE_TOKEN", help="Needed off loopback.")]


def limits() -> Limits:
    """The settings library takes longer to import than a small model takes to check, so only a set limit loads it."""
    if not any(name.upper().startswith("NPUSCOPE_MAX_") for name in os.environ):
        return Limits()
    from app.settings import load_settings

    with errors_as_messages():
        return load_settings().max
