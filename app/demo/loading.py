"""Sends the demo through the same door as any upload."""

import time

from app.decoders.listing import list_files
from app.demo.sample import write_demo
from app.services.library import Library
from app.storage.catalogue import PENDING

NAME = "Demo (synthetic)"
WAIT_SECONDS = 20


def load_demo(library: Library) -> None:
    if any(entry.name == NAME for entry in library.catalogue.entries(name=NAME)):
        return
    with library.folder.scratch() as scratch, library.receiving() as receiver:
        for file in list_files(write_demo(scratch)):
            receiver.start_file(file.path)
            receiver.write(file.location.read_bytes())
        entry = library.add(receiver, NAME)
    deadline = time.monotonic() + WAIT_SECONDS
    while library.get(entry.id).status in PENDING and time.monotonic() < deadline:
        time.sleep(0.05)
