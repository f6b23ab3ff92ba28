"""Stages for a worker, kept apart from the tests so that the worker can import them."""

import os
import signal
import time
from multiprocessing.connection import Connection


def die_while_replying(exit_code, progress):
    def send_half(connection, data):
        os.write(connection.fileno(), bytes(data)[:-1])
        time.sleep(0.5)
        os._exit(exit_code) if exit_code else os.kill(os.getpid(), signal.SIGKILL)

    Connection._send = send_half


def hold_memory(size, seconds, progress):
    """Returns when it began and ended."""
    began, held = time.monotonic(), b"x" * size
    progress(0)
    time.sleep(seconds)
    del held
    return began, time.monotonic()


def niceness(progress):
    return os.nice(0)
