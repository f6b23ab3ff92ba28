"""Starts a module in a new interpreter, with a connection to it.

Unlike `multiprocessing`, this never imports the caller's main module, and changes nothing in the caller's process.
"""

import os
import subprocess
import sys
from collections.abc import Mapping
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

_HIDDEN = Path(__file__).with_name("hidden")


def start_child(module: str, variables: Mapping[str, str]) -> tuple[subprocess.Popen[bytes], Connection]:
    """The child finds the modules that this process finds. It leads its own process group, so Ctrl-C misses it."""
    ours, theirs = Pipe()
    with theirs:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env={**variables, "PYTHONPATH": os.pathsep.join([str(_HIDDEN), *filter(os.path.isabs, sys.path)])},
            pass_fds=[theirs.fileno()],
            process_group=0,
        )
    return child, ours


def parent_connection() -> Connection:
    return Connection(int(sys.argv[1]))
