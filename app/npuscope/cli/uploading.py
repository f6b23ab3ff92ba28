"""Sends files as they are: on any link fast enough for a profile, packing them would take longer than it saves."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from npuscope.cli.client import Server
from npuscope.cli.terminal import duration, plain
from npuscope.errors import NpuscopeError, Unavailable
from npuscope.limits import MIB
from npuscope.schema.upload import UploadedFile
from npuscope.storage.upload_files import list_paths

COUNTED = {"tasks": "task", "slices": "slice", "lifetimes": "memory lifetime", "graphs": "graph", "findings": "finding"}
NOTES_SHOWN = 10


def send(server: Server, paths: list[Path], name: str | None) -> Any:
    """The ready profile."""
    files = list_paths(paths)
    if not files:
        raise NpuscopeError("There are no files to send: the folder is empty.")
    server.call("GET", "/profiles", params={"limit": 1})  # a wrong URL or token fails here, not after gigabytes
    console, boundary = Console(stderr=True), secrets.token_hex(16)
    columns = (TextColumn("{task.description:9}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        sending = progress.add_task("Sending", total=sum(file.size for file in files))
        profile = server.call(
            "POST",
            "/profiles",
            params={"name": name} if name else {},
            headers={"Content-Type": f"multipart/form-data; boundary={boundary}"},
            content=_form(files, boundary, lambda size: progress.advance(sending, size)),
        )
        decoding, began = progress.add_task("Decoding", total=1), time.monotonic()
        while profile["status"] in ("queued", "running"):
            time.sleep(min(0.02 + (time.monotonic() - began) / 20, 1))
            with suppress(Unavailable):
                profile = server.call("GET", f"/profiles/{profile['id']}")
            progress.update(decoding, completed=profile["progress"])
    if profile["status"] == "failed":
        raise NpuscopeError(profile["error"])
    return profile


def _form(files: list[UploadedFile], boundary: str, sent: Callable[[int], None]) -> Iterator[bytes]:
    """httpx's own encoder needs every file open at once, and a run can have more than a process may open."""
    for file in files:
        name = plain(file.path).replace("\\", "\\\\").replace('"', '\\"')
        yield f'--{boundary}\r\nContent-Disposition: form-data; name="file"; filename="{name}"\r\n\r\n'.encode()
        try:
            with file.location.open("rb") as content:
                while block := content.read(MIB):
                    yield block
                    sent(len(block))
        except OSError as error:
            raise NpuscopeError(f"Cannot read {file.location}: {error.strerror}. Nothing was stored.") from None
        yield b"\r\n"
    yield f"--{boundary}--\r\n".encode()


def summarise(server: Server, profile: Any) -> str:
    counts = profile["counts"]
    facts = [f"{counts[key]:,} {noun}{'s' * (counts[key] != 1)}" for key, noun in COUNTED.items() if counts[key]]
    facts += [f"{len(profile['ranks'])} ranks"] if len(profile["ranks"]) > 1 else []
    facts += [duration(profile["duration_ns"])] if profile["duration_ns"] else []
    notes = [
        note for note in server.call("GET", f"/profiles/{profile['id']}/report")["notes"] if note["severity"] != "info"
    ]
    lines = [f"{profile['name']} is ready as {profile['id']}: {', '.join(facts)}"]
    lines += [f"{note['severity']}: {note['message']}" for note in notes[:NOTES_SHOWN]]
    lines += [f"and {len(notes) - NOTES_SHOWN} more notes in the report"] if len(notes) > NOTES_SHOWN else []
    return "\n".join(map(plain, [*lines, f"{server.url}/#/profiles/{profile['id']}"]))
