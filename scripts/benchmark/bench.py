"""The server under test, and a client that costs it as little of the machine as possible."""

import http.client
import os
import statistics
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import orjson

from npuscope.storage.upload_files import list_paths
from scripts.benchmark.measuring import Cost, watching_memory
from scripts.benchmark.results import Results
from tests.live import LiveProcess, live_server
from tests.synthetic.trace import write_trace

BOUNDARY = "npuscope-benchmark-0f6b1c7e9a2d"


@dataclass(frozen=True)
class Peers:
    perfetto: Path | None
    msprof: Path | None
    analyze_python: Path | None
    memsnapdump: Path | None
    hta_python: Path | None


@dataclass
class Bench:
    folder: Path
    scale: float
    runs: int
    peers: Peers
    corpus: Path | None
    results: Results

    def sized(self, full: int, least: int = 100) -> int:
        return max(int(full * self.scale), least)

    @contextmanager
    def server(self) -> Iterator["Client"]:
        """A fresh server, past its first upload."""
        with live_server(self.folder / f"data-{time.time_ns()}") as live, closing(Client(live)) as client:
            write_trace(self.folder / "first.json", 10_000)
            client.delete(client.upload(self.folder / "first.json")[0])
            yield client

    def import_cost(self, client: "Client", path: Path, runs: int | None = None) -> tuple[Any, Cost]:
        """The median time from the first byte to `ready`, the memory of one more run, and the last profile."""
        with watching_memory(client.live.process.pid) as cost:
            profile, _ = client.upload(path)
        times = []
        for _ in range(runs or self.runs):
            client.delete(profile)
            profile, taken = client.upload(path)
            times.append(taken)
        return profile, Cost(statistics.median(times), cost.peak_bytes)


class Client:
    def __init__(self, live: LiveProcess) -> None:
        self.live = live
        self._connection = http.client.HTTPConnection(live.url.removeprefix("http://"))
        self._used = 0.0

    def upload(self, path: Path) -> tuple[Any, float]:
        files = list_paths([path])
        heads = [
            f'\r\n--{BOUNDARY}\r\nContent-Disposition: form-data; name="file"; filename="{file.path}"\r\n\r\n'.encode()
            for file in files
        ]
        heads[0], tail = heads[0].lstrip(), f"\r\n--{BOUNDARY}--\r\n".encode()
        length = sum(map(len, heads)) + sum(file.size for file in files) + len(tail)
        os.sync()  # what was written before is not this upload's to flush
        began = time.perf_counter()
        headers = {"Content-Type": f"multipart/form-data; boundary={BOUNDARY}", "Content-Length": str(length)}
        self._request("POST", "/profiles?wait=true", headers)
        for head, file in zip(heads, files, strict=True):
            self._connection.send(head)
            with file.location.open("rb") as content:
                self._connection.sock.sendfile(content)
        self._connection.send(tail)
        return orjson.loads(self._reply()), time.perf_counter() - began

    def fetch(self, profile: Any, path: str, **params: object) -> bytes:
        return self.fetch_path(f"/profiles/{profile['id']}{path}?{urlencode(params)}")

    def fetch_path(self, path: str) -> bytes:
        self._request("GET", path)
        return self._reply()

    def get(self, profile: Any, path: str, **params: object) -> Any:
        return orjson.loads(self.fetch(profile, path, **params))

    def sql(self, profile: Any, query: str) -> Any:
        body = orjson.dumps({"query": query})
        self._request("POST", f"/profiles/{profile['id']}/sql", {"Content-Type": "application/json"}, body)
        return orjson.loads(self._reply())

    def delete(self, profile: Any) -> None:
        self._request("DELETE", f"/profiles/{profile['id']}")
        self._reply()

    def close(self) -> None:
        self._connection.close()

    def _request(
        self, method: str, path: str, headers: dict[str, str] | None = None, body: bytes | None = None
    ) -> None:
        if time.monotonic() - self._used > 2:  # the server drops idle connections
            self._connection.close()
        self._connection.request(method, f"/api/v1{path}", body, headers=headers or {})

    def _reply(self) -> bytes:
        reply = self._connection.getresponse()
        body, self._used = reply.read(), time.monotonic()
        if reply.status >= 400:
            raise SystemExit(f"The server answered {reply.status}: {body.decode()}")
        return body
