"""Imports the demos as ordinary uploads."""

import time
from contextlib import suppress

from sqlalchemy.exc import IntegrityError

from npuscope.demo.baseline import write_baseline_demo
from npuscope.demo.sample import write_demo
from npuscope.demo.serving import write_serving_demo
from npuscope.demo.training import write_training_demo
from npuscope.storage.catalogue import PENDING
from npuscope.storage.library import DEMO_ID, Library
from npuscope.storage.upload_files import list_files

NAME = "Demo (synthetic)"
SERVING_ID, TRAINING_ID, BASELINE_ID = "00000000dec0", "00000000bac0", "00000000ba5e"
_DEMOS = (
    (write_training_demo, "Demo of training (synthetic)", TRAINING_ID),
    (write_serving_demo, "Demo of serving (synthetic)", SERVING_ID),
    (write_baseline_demo, "Demo of a GPU baseline (synthetic)", BASELINE_ID),
    (write_demo, NAME, DEMO_ID),
)
WAIT_SECONDS = 20


def load_demo(library: Library) -> None:
    """The main demo is added last, so that it is listed first."""
    if library.catalogue.get(DEMO_ID):
        return
    for write, name, profile_id in _DEMOS:
        if library.catalogue.get(profile_id):
            continue
        with library.folder.scratch() as scratch, library.receiving() as receiver:
            for file in list_files(write(scratch)):
                receiver.start_file(file.path)
                receiver.write(file.location.read_bytes())
            with suppress(IntegrityError):  # another server of the cluster added it first
                library.add(receiver, name, profile_id)
    deadline = time.monotonic() + WAIT_SECONDS
    while any(library.catalogue.count(*PENDING, name=name) for _, name, _ in _DEMOS):
        if time.monotonic() >= deadline:
            break
        time.sleep(0.05)
