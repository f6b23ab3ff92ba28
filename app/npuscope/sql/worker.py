"""The sandbox's process. It maps one profile's tables, gives up opening anything else, and then answers queries."""

import os
import resource
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import msgspec
import numpy.ma  # noqa: F401  (numpy imports it on first use, when no file can be opened any more)
import orjson
import pyarrow as pa

from npuscope.errors import BadRequest, LimitExceeded
from npuscope.limits import MIB
from npuscope.runtime.children import parent_connection
from npuscope.sql.engine import Engine
from npuscope.sql.messages import OUT_OF_MEMORY, Reply, Request, Setup
from npuscope.sql.results import as_file, as_reply, tidied
from npuscope.storage.table_files import StaleTables, read_tables

LARGEST_JSON = 16 * MIB
GRACE_SECONDS = 5


def serve(parent: Connection) -> None:
    def send(reply: Reply) -> None:
        parent.send_bytes(msgspec.json.encode(reply))

    def fetch_list(name: str) -> pa.Table:
        send(Reply("list", name))
        table = pa.ipc.open_stream(parent.recv_bytes()).read_all()
        signal.alarm(setup.seconds + GRACE_SECONDS)
        return table

    setup = msgspec.json.decode(parent.recv_bytes(), type=Setup)
    try:
        _, tables = read_tables(Path(setup.folder), verify=False)
    except StaleTables:
        parent.recv_bytes()
        return send(Reply("stale"))
    budget = setup.memory_bytes * 3 // 4  # The rest is for what DuckDB does not count.
    engine = Engine(tables, setup.stored, setup.lists, fetch_list, threads=setup.threads, memory_bytes=budget)
    confine()
    while True:
        request = msgspec.json.decode(parent.recv_bytes(), type=Request)
        signal.alarm(setup.seconds + GRACE_SECONDS)  # ends this process if its parent is no longer there to do it
        try:
            result = _answer(engine, request, setup)
        except BadRequest as error:
            send(Reply("mistake", str(error)))
        except (LimitExceeded, MemoryError) as error:
            send(Reply("limit", str(error) if isinstance(error, LimitExceeded) else OUT_OF_MEMORY))
        except Exception as error:
            return send(Reply("crash", repr(error)))
        else:
            send(Reply("result"))
            parent.send_bytes(memoryview(result))
            del result
        signal.alarm(0)


def confine() -> None:
    """DuckDB's settings are not a sandbox, so the kernel is told to refuse this process any new file or socket."""
    with suppress(OSError):  # if the kernel must kill a process for memory, it takes this one
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.chdir("/")
    os.dup2(1, 2)  # Standard output leads nowhere. A query must not write to the server's log either.
    sys.meta_path.clear()  # An optional import now finds nothing, where it would fail to open a file.
    for limit in (resource.RLIMIT_NOFILE, resource.RLIMIT_FSIZE, resource.RLIMIT_CORE):
        resource.setrlimit(limit, (0, 0))


def _answer(engine: Engine, request: Request, setup: Setup) -> bytes | pa.Buffer:
    most_rows = min(request.limit or setup.rows, setup.rows)
    most_bytes = LARGEST_JSON if request.format == "json" else setup.memory_bytes // 4
    table, truncated = engine.run(request.query, most_rows, most_bytes)
    if request.format == "json":
        return orjson.dumps(as_reply(tidied(table), truncated=truncated))
    if truncated and len(table) != request.limit:  # A file has no way to say that rows are missing.
        rows = f"{setup.rows:,} rows", "NPUSCOPE_MAX_SQL_ROWS"
        size, setting = rows if len(table) == setup.rows else (f"{most_bytes:,} bytes", "NPUSCOPE_MAX_SQL_BYTES")
        raise LimitExceeded(f"The result has more than {size}. Add a LIMIT, or raise {setting}.")
    return as_file(tidied(table), request.format)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        serve(parent_connection())
    os._exit(0)
