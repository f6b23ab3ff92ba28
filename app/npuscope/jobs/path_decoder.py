"""The process that decodes for `paths.py`. It starts the workers, which a user's script or notebook cannot do."""

import gc
import threading
from contextlib import suppress

from npuscope.errors import NpuscopeError
from npuscope.importer.pipeline import TABLES, ingest
from npuscope.jobs.isolation import Cancelled, Isolation, warm_up
from npuscope.runtime.children import parent_connection


def main() -> None:
    warm_up()
    parent, sending = parent_connection(), threading.Lock()

    def send(message: object) -> None:
        with sending:
            parent.send(message)

    with parent, suppress(Cancelled, EOFError, ConnectionError):
        files, scratch, limits = parent.recv()
        isolation = Isolation(limits, cancelled=parent.poll)  # Nothing more is sent, so it is readable only if closed.
        try:
            ingest(files, scratch, limits, isolation.run, lambda share: send(float(share)))
            send(scratch / TABLES)
        except NpuscopeError as error:
            send(error)


if __name__ == "__main__":
    main()
    gc.freeze()  # The parent waits for this process to end, and a last collection would only delay that.
