"""Keeps a long-running process's memory near what it uses."""

import ctypes
import os
import platform

M_ARENA_MAX = -8


def use_one_heap() -> None:
    """To be called before pyarrow is imported. Worker processes inherit it.

    By default numpy and Arrow have separate heaps, and each has one for every thread. Every one of them then grows to
    the largest request that it has served.
    """
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
