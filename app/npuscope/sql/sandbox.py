"""Runs each query in a process that can reach one profile and nothing else, under limits on time, memory and rows.

The process is a new interpreter with none of our variables, so it holds no token and no database address. It is kept
for a while, because starting it takes longer than most queries.
"""

import os
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress

import msgspec
import psutil

from npuscope.errors import BadRequest, LimitExceeded, NotReady, NpuscopeError, WorkerCrashed
from npuscope.limits import Limits
from npuscope.runtime.children import start_child
from npuscope.runtime.resources import usable_cores, usable_memory
from npuscope.sql.messages import OUT_OF_MEMORY, Format, Reply, Request, Setup
from npuscope.storage.profile import Profile

AT_ONCE, MOST_IDLE = 2, 4
IDLE_SECONDS, POLL_SECONDS = 300, 0.02
LONGEST_QUERY = 100_000
_VARIABLES = {"OPENBLAS_NUM_THREADS": "1"}
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "PYTHONHOME")
"""Some installations of Python cannot start without them."""

_turns = threading.Semaphore(AT_ONCE)
_idle: dict["_Sandbox", float] = {}
"""Since when each has been idle, the oldest first."""
_lock = threading.Lock()


def run_query(
    profile: Profile,
    query: str,
    format: Format,
    limit: int | None,
    limits: Limits,
    check: Callable[[], None] = lambda: None,
) -> bytes:
    """The result in that format. `check` is called while the query runs, and can stop it by raising."""
    if len(query) > LONGEST_QUERY:
        raise LimitExceeded(f"The query has more than {LONGEST_QUERY:,} characters. Shorten it.")
    request = Request(query.removeprefix("\ufeff").encode(errors="replace").decode(), format, limit)
    with _turns:
        sandbox = _take_idle(profile) or _Sandbox(profile, limits)
        try:
            reply, result = sandbox.ask(profile, request, check)
        except BaseException:
            sandbox.close()
            raise
        if reply.kind in ("result", "mistake"):
            _keep_idle(sandbox)
        else:
            sandbox.close()
    if reply.kind != "result":
        raise _failure(reply)
    return result


def close_sandboxes(profile: Profile) -> None:
    while sandbox := _take_idle(profile):
        sandbox.close()


def _failure(reply: Reply) -> NpuscopeError:
    if reply.kind == "stale":
        return NotReady("The profile's tables were replaced or deleted just now. Send the query again.")
    if reply.kind == "crash":
        return WorkerCrashed(f"The query crashed its process: {reply.text}. Try writing it another way.")
    return LimitExceeded(reply.text) if reply.kind == "limit" else BadRequest(reply.text)


class _Sandbox:
    def __init__(self, profile: Profile, limits: Limits) -> None:
        variables = _VARIABLES | {name: os.environ[name] for name in _LOADER_VARIABLES if name in os.environ}
        self._process, self._connection = start_child("npuscope.sql.worker", variables)
        self.profile, self._limits, self._is_set_up = weakref.ref(profile), limits, False
        self._most_bytes = limits.sql_bytes or usable_memory() // 4
        self.close = weakref.finalize(profile, self._stop)  # A deleted profile takes disk space while it is mapped.
        self._stopped = threading.Event()
        threading.Thread(target=self._close_when_unused, daemon=True).start()

    def is_running(self) -> bool:
        return self._process.poll() is None

    def ask(self, profile: Profile, request: Request, check: Callable[[], None]) -> tuple[Reply, bytes]:
        """The analyses that a query needs are computed here, where the routes share them, and are not timed."""
        from npuscope.sql.results import as_file  # These load while the process starts.
        from npuscope.sql.tables import listed_table, table_names

        (stored, lists), limits, connection = table_names(), self._limits, self._connection
        try:
            if not self._is_set_up:
                bounds = (usable_cores(), self._most_bytes, limits.sql_seconds, limits.sql_rows)
                connection.send_bytes(msgspec.json.encode(Setup(str(profile.folder), stored, list(lists), *bounds)))
                self._is_set_up = True
            connection.send_bytes(msgspec.json.encode(request))
            while (reply := self._wait(check)).kind == "list":
                connection.send_bytes(memoryview(as_file(listed_table(profile, reply.text), "arrow")))
            return reply, connection.recv_bytes(self._most_bytes) if reply.kind == "result" else b""
        except (EOFError, ConnectionError):
            return Reply("crash", f"exit code {self._process.wait()}"), b""

    def _wait(self, check: Callable[[], None]) -> Reply:
        deadline = time.monotonic() + self._limits.sql_seconds
        while not self._connection.poll(POLL_SECONDS):
            check()
            if time.monotonic() > deadline:
                seconds = f"{self._limits.sql_seconds:,} seconds"
                raise LimitExceeded(f"The query took over {seconds}. Narrow it, or raise NPUSCOPE_MAX_SQL_SECONDS.")
            with suppress(psutil.Error):
                used = psutil.Process(self._process.pid).memory_info()
                if used.rss - getattr(used, "shared", 0) > self._most_bytes:  # The mapped tables do not count.
                    raise LimitExceeded(OUT_OF_MEMORY)
        return msgspec.json.decode(self._connection.recv_bytes(LONGEST_QUERY), type=Reply)

    def _close_when_unused(self) -> None:
        while not self._stopped.wait(IDLE_SECONDS / 10):
            _close_if_idle(self, IDLE_SECONDS)

    def _stop(self) -> None:
        self._stopped.set()
        self._process.kill()
        self._process.wait()
        self._connection.close()


def _take_idle(profile: Profile) -> _Sandbox | None:
    with _lock:
        sandbox = next((one for one in reversed(_idle) if one.profile() is profile and one.is_running()), None)
        if sandbox:
            del _idle[sandbox]
        return sandbox


def _keep_idle(sandbox: _Sandbox) -> None:
    with _lock:
        _idle[sandbox] = time.monotonic()
        oldest = list(_idle)[:-MOST_IDLE]
    for one in oldest:
        _close_if_idle(one, 0)


def _close_if_idle(sandbox: _Sandbox, seconds: float) -> None:
    with _lock:
        if sandbox not in _idle or time.monotonic() - _idle[sandbox] < seconds:
            return
        del _idle[sandbox]
    sandbox.close()
