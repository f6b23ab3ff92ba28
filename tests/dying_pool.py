"""A job for a worker, kept apart from the tests so that the worker can import it."""

import os
import signal
import time
from multiprocessing.connection import Connection

from npuscope.runtime.processes import process_pool


def lose_a_child_mid_result(progress):
    with process_pool(2) as pool:
        pool.submit(_die_while_replying).result()


def _die_while_replying():
    def send_half(connection, data):
        os.write(connection.fileno(), bytes(data)[:-1])
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGKILL)

    Connection._send = send_half
