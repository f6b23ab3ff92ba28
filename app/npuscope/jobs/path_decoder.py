"""The process behind `kept_decoder.py`. It starts the workers, which a user's script or notebook cannot do."""

import gc
import os
import threading
from contextlib import closing, suppress

from npuscope.errors import NpuscopeError
from npuscope.importer.pipeline import TABLES, ingest
from npuscope.jobs.isolation import Cancelled, Isolation
from npuscope.jobs.kept_decoder import IDLE_SECONDS
from npuscope.jobs.workers import Spare, warm_up
from npuscope.runtime.children import parent_connection


def main() -> None:
    warm_up()
    os.chdir("/")  # Workers start in this folder, and the caller's may be removed between two jobs.
    parent, sending = parent_connection(), threading.Lock()

    def send(message: object) -> None:
        with sending:
            parent.send(message)

    with parent, closing(Spare()) as spare, suppress(Cancelled, EOFError, ConnectionError):
        while parent.poll(IDLE_SECONDS) and (job := parent.recv()):
            files, scratch, limits = job
            isolation = Isolation(limits, parent.poll, spare)  # During a job, the only message is to stop.
            try:
                ingest(files, scratch, limits, isolation.run, lambda share: send(float(share)))
                send(scratch / TABLES)
            except NpuscopeError as error:
                send(error)


if __name__ == "__main__":
    main()
    gc.freeze()  # The parent waits for this process to end, and a last collection would only delay that.
