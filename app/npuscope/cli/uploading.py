"""Shows an upload's progress, waits until it is decoded, and sums up the profile."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from npuscope.cli.client import Patience, Server
from npuscope.cli.sending import FileStream, send_stream
from npuscope.cli.terminal import duration, plain
from npuscope.errors import NpuscopeError, Unavailable

COUNTED = {"tasks": "task", "slices": "slice", "lifetimes": "memory lifetime", "graphs": "graph", "findings": "finding"}
NOTES_SHOWN = 10


def send(server: Server, paths: list[Path], name: str | None) -> Any:
    """The ready profile."""
    stream, console = FileStream(paths), Console(stderr=True)
    columns = (TextColumn("{task.description:9}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Sending", total=1)

        def show(activity: str, share: float) -> None:
            if activity != progress.tasks[0].description:
                progress.reset(bar, description=activity)
            progress.update(bar, completed=share)

        remedy = "Run the same command again to resume the upload."
        try:
            profile_id = send_stream(server, stream, name, show)
            remedy = f"The upload is safe, as the profile {profile_id}, and the server goes on decoding it."
            profile = _decoded(server, profile_id, show)
        except KeyboardInterrupt:
            raise NpuscopeError(f"Stopped. {remedy}") from None
    if profile["status"] == "failed":
        raise NpuscopeError(profile["error"])
    return profile


def _decoded(server: Server, profile_id: str, show: Callable[[str, float], None]) -> Any:
    began, patience = time.monotonic(), Patience()
    while True:
        try:
            profile = server.call("GET", f"/profiles/{profile_id}")
        except Unavailable as error:
            patience.wait(error, f"The upload is safe, as the profile {profile_id}.")
            continue
        if profile["status"] not in ("queued", "running"):
            return profile
        patience = Patience()
        show("Decoding", profile["progress"])
        time.sleep(min(0.02 + (time.monotonic() - began) / 20, 1))


def summarise(server: Server, profile: Any) -> str:
    counts = profile["counts"]
    facts = [f"{counts[key]:,} {noun}{'s' * (counts[key] != 1)}" for key, noun in COUNTED.items() if counts[key]]
    facts += [f"{len(profile['ranks'])} ranks"] if len(profile["ranks"]) > 1 else []
    facts += [duration(profile["duration_ns"])] if profile["duration_ns"] else []
    notes = [
        note for note in server.call("GET", f"/profiles/{profile['id']}/report")["notes"] if note["severity"] != "info"
    ]
    facts = facts if profile["complete"] else ["INCOMPLETE", *facts]
    lines = [f"{profile['name']} is ready as {profile['id']}: {', '.join(facts)}"]
    lines += [f"{note['severity']}: {note['message']}" for note in notes[:NOTES_SHOWN]]
    lines += [f"and {len(notes) - NOTES_SHOWN} more notes in the report"] if len(notes) > NOTES_SHOWN else []
    return "\n".join(map(plain, [*lines, f"{server.url}/#/profiles/{profile['id']}"]))
