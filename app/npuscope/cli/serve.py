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
    from npuscope.runtime.heap import use_one_heap

    use_one_heap()
    from npuscope.cli.serving import run_server
    from npuscope.settings import load_settings

    with errors_as_messages():
        run_server(load_settings(host=host, port=port, data_dir=data_dir, demo=demo or None))
