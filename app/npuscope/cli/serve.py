"""npuscope serve"""

from pathlib import Path

import click

from npuscope.cli.terminal import errors_as_messages


@click.command()
@click.option("--host", help="Off loopback a token is required. [default: 127.0.0.1]")
@click.option("--port", type=int, help="0 picks a free one. [default: 8000]")
@click.option("--data-dir", type=Path, metavar="DIR", help="Where profiles are kept. [default: ~/.npuscope]")
@click.option("--demo", is_flag=True, help="Load a synthetic profile to look at.")
def serve(host: str | None, port: int | None, data_dir: Path | None, demo: bool) -> None:
    """Run the server."""
    from npuscope.cli.startup import prepare_process

    with errors_as_messages():
        settings = prepare_process(host=host, port=port, data_dir=data_dir, demo=demo or None)
        from npuscope.cli.serving import run_server

        run_server(settings)
