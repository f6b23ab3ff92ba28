"""Imports the demo as an ordinary upload."""

import time
from contextlib import suppress

from sqlalchemy.exc import IntegrityError

from npuscope.demo.sample import write_demo
from npuscope.storage.catalogue import PENDING
from npuscope.storage.library import DEMO_ID, Library
from npuscope.storage.upload_files import list_files

NAME = "Demo (synthetic)"
WAIT_SECONDS = 20


def load_demo(library: Library) -> None:
    if library.catalogue.get(DEMO_ID):
        return
    with library.folder.scratch() as scratch, library.receiving() as receiver:
        for file in list_files(write_demo(scratch)):
            receiver.start_file(file.path)
            receiver.write(file.location.read_bytes())
        with suppress(IntegrityError):  # another server of the cluster added it first
            library.add(receiver, NAME, DEMO_ID)
    deadline = time.monotonic() + WAIT_SECONDS
    while library.catalogue.count(*PENDING, name=NAME) and time.monotonic() < deadline:
        time.sleep(0.05)
