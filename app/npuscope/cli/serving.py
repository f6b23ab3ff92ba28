"""Runs the application under uvicorn."""

import logging
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

import uvicorn

from npuscope.api.access import AccessRules
from npuscope.api.server import create_app
from npuscope.cli.listening import bind, url_of
from npuscope.columns.arrays import release_memory
from npuscope.errors import DiskFull
from npuscope.jobs.deployment import open_library
from npuscope.runtime.hosts import is_loopback
from npuscope.settings import Settings
from npuscope.storage.housekeeping import apply_retention
from npuscope.storage.library import Library

log = logging.getLogger(__name__)

DRAIN_SECONDS = 25  # within the 30 that orchestrators allow
RETENTION_SECONDS, RELEASE_SECONDS = 60, 10


def run_server(settings: Settings) -> None:
    # uvicorn raises the signal again once it has drained, and the workers must still be stopped after that.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with suppress(KeyboardInterrupt), open_library(settings) as library, bind(settings) as listener:
        rules = access_rules(settings, library)
        if settings.demo:
            from npuscope.demo.loading import load_demo

            with suppress(DiskFull):
                load_demo(library)
        if settings.retention_days or settings.retention_bytes:
            threading.Thread(target=_keep_within_retention, args=(library, settings), daemon=True).start()
        serve_library(library, rules, listener, _greeting(settings, listener.getsockname()[1], rules))


def serve_library(library: Library, rules: AccessRules, listener: socket.socket, greeting: str) -> None:
    threading.Thread(target=_keep_releasing_memory, daemon=True).start()
    app = create_app(library, rules)
    threading.Thread(target=app.state.uploads.keep_removing_expired, daemon=True).start()
    config = uvicorn.Config(
        app, log_config=None, access_log=False, server_header=False, timeout_graceful_shutdown=DRAIN_SECONDS
    )
    server = uvicorn.Server(config)
    app.state.stopping = lambda: server.should_exit
    with suppress(OSError):  # standard output may be a file on a full disk
        print(greeting, flush=True)
    server.run([listener])


def access_rules(settings: Settings, library: Library, *, is_fixed: bool = False) -> AccessRules:
    token, read_token = (
        secret.get_secret_value() if secret else None for secret in (settings.token, settings.read_token)
    )
    if token is None and (read_token or not is_loopback(settings.host)):
        token = library.folder.token()
    return AccessRules(token, read_token, settings.allowed_hosts, settings.cors_origins, is_fixed)


def _greeting(settings: Settings, port: int, rules: AccessRules) -> str:
    url = url_of(settings.host, port)
    greeting = f"npuscope is serving at {url}"
    if rules.token and not settings.token:
        greeting += f"\nSign in at {url}/#token={rules.token}"  # browsers never send what follows the #
    return greeting


def _keep_within_retention(library: Library, settings: Settings) -> None:
    while True:
        try:
            apply_retention(library, settings.retention_days, settings.retention_bytes)
        except Exception:
            log.exception("retention could not be applied")
        time.sleep(RETENTION_SECONDS)


def _keep_releasing_memory() -> None:
    """The heap keeps the holes that large replies leave, so without this the process only ever grows."""
    while True:
        time.sleep(RELEASE_SECONDS)
        release_memory()
