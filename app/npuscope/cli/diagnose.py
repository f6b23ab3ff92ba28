"""npuscope diagnose"""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module

import click

from npuscope.cli.options import format_option, token_option, url_option
from npuscope.cli.terminal import errors_as_messages
from npuscope.runtime.garbage import collector_paused


@click.command()
@click.argument("path_or_id")
@format_option
@url_option
@token_option
def diagnose(path_or_id: str, format: str, url: str, token: str | None) -> None:
    """Say why the step is slow, and what each fix would save.

    PATH_OR_ID is a file, a folder or an archive, which needs no server, or the id of a profile.
    """
    from npuscope.advice.text import as_text
    from npuscope.cli.client import is_profile_id, opened

    with errors_as_messages(), collector_paused(), ExitStack() as stack:
        with nullcontext() if is_profile_id(path_or_id) else _importing_meanwhile():
            profile = stack.enter_context(opened(path_or_id, url, token))
        diagnosis = profile.get("/diagnosis")
    click.echo(json.dumps(diagnosis, indent=2) if format == "json" else as_text(diagnosis))


@contextmanager
def _importing_meanwhile() -> Iterator[None]:
    """Loading the analysis takes as long as decoding 100 MB. Another process decodes, so this one has the time."""
    from concurrent.futures import ThreadPoolExecutor

    import_module("npuscope.client.local")  # the decoding cannot start without it
    from npuscope.services.declarations import declared_questions

    loader = ThreadPoolExecutor(1)
    loader.submit(declared_questions)
    try:
        yield
    finally:
        loader.shutdown(cancel_futures=True)
