"""Child processes that never outlive their parent."""

import multiprocessing
import os
import threading
from concurrent.futures import ProcessPoolExecutor


def process_pool(cores: int) -> ProcessPoolExecutor:
    """Forked, so that the children start at once with everything imported."""
    return ProcessPoolExecutor(cores, multiprocessing.get_context("fork"), initializer=exit_with_parent)


def exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
