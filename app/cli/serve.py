"""npuscope serve"""

from pathlib import Path
from typing import Annotated

import typer

from app.cli.terminal import errors_as_messages


def serve(
    host: Annotated[str | None, typer.Option(help="Off loopback a token is required. [default: 127.0.0.1]")] = None,
    port: Annotated[int | None, typer.Option(help="0 picks a free one. [default: 8000]")] = None,
    data_dir: Annotated[Path | None, typer.Option(help="Where profiles are kept. [default: ~/.npuscope]")] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Load a synthetic profile to look at.")] = False,
) -> None:
    """Run the server."""
    from app.cli.heap import use_one_heap

    use_one_heap()
    from app.cli.serving import run_server
    from app.settings import load_settings

    with errors_as_messages():
        run_server(load_settings(host=host, port=port, data_dir=data_dir, demo=demo or None))
