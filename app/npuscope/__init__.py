"""Timelines, memory lifetimes and memory plan checks for Ascend NPUs, without CANN.

`open` reads files where they lie, and `connect` calls a server. Both give a `Profile`. Every command imports this
module, so it imports nothing until it is used.
"""

from __future__ import annotations

from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any

from npuscope.errors import NpuscopeError

if TYPE_CHECKING:
    from npuscope.client.profile import Profile
    from npuscope.client.remote import Server

__all__ = ["NpuscopeError", "Profile", "Server", "connect", "open"]
_LAZY = {"Profile": "npuscope.client.profile", "Server": "npuscope.client.remote"}


def open(path: str | PathLike[str], *more: str | PathLike[str], progress: bool = True) -> Profile:
    """Decodes files, folders or archives as one profile, with no server. They are only read, and the result is cached.

    Progress is shown in a terminal or a notebook, unless `progress` is false.
    """
    from npuscope.client.local import LocalProfile

    return LocalProfile([path, *more], progress=progress)


def connect(url: str, token: str | None = None) -> Server:
    """A running server. The URL may be its sign-in link, which carries the token."""
    from npuscope.client.remote import Server

    return Server(url, token)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
