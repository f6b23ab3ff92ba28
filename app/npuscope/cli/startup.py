"""Sets up a server's or a worker's process."""

import ctypes
import os
import platform
import tempfile
from typing import Any

from npuscope.runtime.logs import configure_logs
from npuscope.runtime.resources import usable_cores
from npuscope.settings import Settings, load_settings

M_ARENA_MAX = -8


def prepare_process(*, cluster: bool = False, **flags: Any) -> Settings:
    """Call this before pyarrow is imported."""
    settings = load_settings(**flags)
    if cluster:
        settings.require_cluster()
    os.umask(0o077)
    try:
        tempfile.gettempdir()
    except FileNotFoundError:  # In a read-only container. Workers are started through a socket in a temporary folder.
        os.environ["TMPDIR"] = str(settings.data_dir.expanduser().absolute())
    configure_logs(settings.log_format)
    os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))  # Arrow sizes its thread pool by this
    # By default numpy and Arrow have separate heaps, one for each thread, and every heap grows to the largest request
    # that it has served. One heap keeps the process's memory near what it uses.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    return settings
