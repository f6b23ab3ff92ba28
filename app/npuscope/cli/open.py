"""npuscope open"""

from pathlib import Path

import click

from npuscope.cli.terminal import errors_as_messages


@click.command("open", short_help="Show files or folders in the page, without copying them.")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH...")
@click.option("--port", type=int, help="0 picks a free one. [default: 8000, or a free one if that is taken]")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
def open_paths(paths: tuple[Path, ...], port: int | None, no_browser: bool) -> None:
    """Decode files, folders or archives where they lie, as one profile, and serve the page on it until Ctrl-C.

    The files are only read. Their tables are cached, so opening them again is instant unless they changed.
    """
    from npuscope.cli.startup import prepare_process

    with errors_as_messages():
        settings = prepare_process(port=port)
        from npuscope.cli.showing import show_paths

        show_paths(paths, settings, browser=not no_browser)
