"""Text for a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from npuscope.errors import NpuscopeError
from npuscope.runtime.printable import plain as plain

UNUSABLE = 2


def duration(nanoseconds: float) -> str:
    scale, unit = next(
        (step for step in ((1e9, "s"), (1e6, "ms"), (1e3, "µs")) if abs(nanoseconds) >= step[0]), (1, "ns")
    )
    return f"{nanoseconds / scale:.4g} {unit}"


@contextmanager
def errors_as_messages() -> Iterator[None]:
    try:
        yield
    except NpuscopeError as error:
        click.echo(f"error: {plain(error)}", err=True)
        raise click.exceptions.Exit(UNUSABLE) from None
