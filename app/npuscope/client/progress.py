"""Shows the progress of slow work on standard error, in a terminal or a notebook."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

Show = Callable[[str, float], None]
"""Takes what is being done, and the share of it that is done."""


def showing_progress(wanted: bool) -> AbstractContextManager[Show]:
    if wanted and "ipykernel" in sys.modules:
        return _in_notebook()
    if wanted and sys.stderr and sys.stderr.isatty():
        return _in_terminal()
    return nullcontext(lambda activity, share: None)


@contextmanager
def _in_terminal() -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = (TextColumn("{task.description:9}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        bar = progress.add_task("Reading", total=1)

        def show(activity: str, share: float) -> None:
            if activity != progress.tasks[0].description:
                progress.reset(bar, description=activity)
            progress.update(bar, completed=share)

        yield show


@contextmanager
def _in_notebook() -> Iterator[Show]:
    """A notebook cannot move the cursor, but it does overwrite a line."""
    shown = ""

    def show(activity: str, share: float) -> None:
        nonlocal shown
        if (line := f"{activity:9} {share:4.0%}") != shown:
            print(f"\r{line}", end="", file=sys.stderr, flush=True)
            shown = line

    try:
        yield show
    finally:
        if shown:
            print(f"\r{' ' * len(shown)}\r", end="", file=sys.stderr, flush=True)
