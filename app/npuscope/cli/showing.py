"""Serves the page on one local profile. The server is given its tables, and never a path."""

import logging
import os
import shlex
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from getpass import getuser
from pathlib import Path

import click

from npuscope.cli.listening import bind, url_of
from npuscope.cli.summary import summarise
from npuscope.client.local import LocalProfile
from npuscope.errors import CannotStart
from npuscope.settings import Settings


def show_paths(paths: Sequence[Path], settings: Settings, *, browser: bool) -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):  # SIGHUP comes when an SSH session drops
        signal.signal(ending, lambda *_: sys.exit(0))
    logging.disable(logging.INFO)  # A line for each request would push the link off the screen.
    with suppress(KeyboardInterrupt), _bind_any(settings) as listener, LocalProfile(paths, progress=True) as profile:
        click.echo(summarise(profile))
        _serve(profile, settings, listener, browser=browser and _has_browser())


def _serve(profile: LocalProfile, settings: Settings, listener: socket.socket, *, browser: bool) -> None:
    from npuscope.cli.serving import access_rules, serve_library  # Not earlier: a bad path should fail quickly.
    from npuscope.storage.lone_library import lone_library

    with lone_library(profile.stored, profile.id, profile.name, profile.file_bytes, settings.max) as library:
        rules, port = access_rules(settings, library, is_fixed=True), listener.getsockname()[1]
        url = url_of(settings.host, port)
        link = f"{url}/#token={rules.token}" if rules.token and not settings.token else f"{url}/#/profiles/{profile.id}"
        lines = [f"npuscope is serving at {link}"]
        if browser:  # Its request waits in the listener until the server runs.
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        else:
            lines += ["To see it from another machine, run this there and open the link:", f"  {_tunnel(listener)}"]
        serve_library(library, rules, listener, "\n".join([*lines, "Press Ctrl-C to stop."]))


def _bind_any(settings: Settings) -> socket.socket:
    with suppress(CannotStart):
        return bind(settings)
    return bind(settings if "port" in settings.model_fields_set else settings.model_copy(update={"port": 0}))


def _has_browser() -> bool:
    """Without a display, `webbrowser` would start a text browser in this terminal."""
    is_at_a_mac = sys.platform == "darwin" and "SSH_CONNECTION" not in os.environ
    return is_at_a_mac or any(os.environ.get(name) for name in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))


def _tunnel(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    target = url_of(host, port).removeprefix("http://")
    user = "USER"
    with suppress(KeyError, OSError):  # a container's user may have no name
        user = getuser()
    return shlex.join(["ssh", "-L", f"{port}:{target}", "-N", f"{user}@{socket.gethostname()}"])
