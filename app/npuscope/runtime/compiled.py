"""Compiles loops with numba when their module is imported, so that no request waits for it, and caches the result."""

import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import InTreeCacheLocator

Function = TypeVar("Function", bound=Callable[..., Any])

_CONFIG: Any = numba.config
_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True, "error_model": "numpy"}
"""Counting references to arrays would cost more than the loops do. Without it, compiled code cannot allocate."""
_INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}


def inlined(function: Function) -> Function:
    """For a function that only compiled code calls."""
    return cast(Function, numba.njit(**_OPTIONS, **_INLINED)(function))


def compiled(*examples: object) -> Callable[[Function], Function]:
    """Compiles a function for arguments of the examples' types. It then runs without the interpreter lock."""

    def decorate(function: Function) -> Function:
        dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
        usual, _CONFIG.CACHE_LOCATOR_CLASSES = _CONFIG.CACHE_LOCATOR_CLASSES, f"{__name__}.{CacheLocator.__name__}"
        dispatcher.enable_caching()
        _CONFIG.CACHE_LOCATOR_CLASSES = usual
        signature = tuple(map(numba.typeof, examples))
        with suppress(Exception):  # If only saving fails, the function is compiled all the same.
            dispatcher.compile(signature)
        if not dispatcher.signatures:  # The cache is damaged. The next start fills it again.
            shutil.rmtree(dispatcher.stats.cache_path, ignore_errors=True)
            dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
            dispatcher.compile(signature)
        return cast(Function, dispatcher)

    return decorate


class CacheLocator(InTreeCacheLocator):
    """numba's own locators refuse a read-only cache, and miss a change to a function in another file."""

    @classmethod
    def from_function(cls, function: Callable[..., Any], source: str) -> "CacheLocator":
        return cls(function, source)

    def get_cache_path(self) -> str:
        """A folder for each version of the sources beside the function's own, in the first place that can have it."""
        beside = Path(self._py_file).parent
        digest = hashlib.sha256(f"{numba.__version__} {_CONFIG.BOUNDSCHECK}".encode())
        for source in [Path(__file__), *sorted(beside.glob("*.py"))]:
            digest.update(source.read_bytes())
        user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
        for place in (os.environ.get("NUMBA_CACHE_DIR"), f"{user_cache}/npuscope", beside / "__pycache__"):
            folder = Path(place or "", f"compiled-{digest.hexdigest()[:16]}")
            with suppress(OSError):
                if folder.is_absolute():
                    folder.mkdir(parents=True, exist_ok=True)
                    break
        return str(folder)
