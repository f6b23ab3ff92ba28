"""Options that several commands take."""

from typing import Annotated

import typer

DEFAULT_URL = "http://127.0.0.1:8000"
Url = Annotated[str, typer.Option(envvar="NPUSCOPE_URL", help="The server, or its sign-in link.")]
Token = Annotated[str | None, typer.Option(envvar="NPUSCOPE_TOKEN", help="Needed off loopback.")]
