"""Many clients read, upload and delete at once: python -m scripts.soak [--seconds 300] [--clients 32]

The server is started here, on loopback. The run fails on a 5xx, a request with no reply, a route that never succeeded,
or growth. For growth, the first third of the run is warm-up, and the medians of the other two are compared.
"""

import argparse
import asyncio
import re
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import httpx
import psutil

from npuscope.decoders.ge.wire import encode
from npuscope.demo.sample import write_demo
from npuscope.limits import MIB
from npuscope.storage.upload_files import list_files
from scripts.fuzzing.harness import pack
from scripts.fuzzing.seeds import TARGETS
from tests.live import live_server

PROFILES = "/api/v1/profiles"
KEPT = 24  # more than the server keeps open
MOST_PENDING = 8
REQUEST_SECONDS = 60
MEMORY_GROWTH, MEMORY_SLACK, FILE_SLACK, MAP_SLACK = 1.05, 8 * MIB, 8, 64
CHOICES: dict[str, list[Any]] = {
    "limit": [1, 100, 1000],
    "width": [100, 2000],
    "name": ["mat", "layer_1"],
    "start_ns": [0, 10**6],
    "rank": [0, 1],
    "q": ["a", "MatMul"],
}
BODIES: dict[str, dict[str, Any]] = {
    "rename_profile": {"json": {"name": "renamed"}},
    "describe_tensor": {"json": {"shape": [8, 1024], "data_type": "DT_FLOAT16"}},
    "decode_op": {"content": encode("OpDef", {"name": "a", "type": "Add", "id": 1})},
}


class Usage(NamedTuple):
    """Of the processes that last: the server, and the one that workers are forked from."""

    memory: float
    """Resident, less the mapped tables, which the kernel may drop at any time."""
    files: float
    """Open descriptors, less the clients' connections."""
    mapped_files: float
    """Tables that are mapped: these hold no descriptor, but keep disk space."""


def usage(server: psutil.Process) -> Usage:
    processes = [server, *server.children()]
    memory = sum(info.rss - info.shared for info in (process.memory_info() for process in processes))
    files = sum(process.num_fds() for process in processes) - len(server.net_connections("tcp"))
    mapped = set(re.findall(r"/\S+\.arrow", Path(f"/proc/{server.pid}/maps").read_text()))
    return Usage(memory, files, len(mapped))


def windows(samples: list[Usage]) -> tuple[Usage, Usage]:
    third = len(samples) // 3
    early, late = (zip(*window, strict=True) for window in (samples[third:-third], samples[-third:]))
    return Usage(*map(statistics.median, early)), Usage(*map(statistics.median, late))


def growth(early: Usage, late: Usage) -> list[str]:
    allowed = Usage(
        early.memory * MEMORY_GROWTH + MEMORY_SLACK, early.files + FILE_SLACK, early.mapped_files + MAP_SLACK
    )
    return [f"{name} grew" for name, most, used in zip(Usage._fields, allowed, late, strict=True) if used > most]


class Crowd:
    def __init__(self, url: str, uploads: list[bytes]) -> None:
        self._url, self._uploads = url, uploads
        paths = httpx.get(f"{url}/openapi.json", trust_env=False).json()["paths"]
        self.routes = {
            spec["operationId"]: (method, path, spec.get("parameters", []))
            for path, methods in paths.items()
            for method, spec in methods.items()
        }
        self._reads = [name for name, (method, *_) in self.routes.items() if method == "get" or name in BODIES]
        (demo,) = httpx.get(url + PROFILES, trust_env=False).json()["items"]
        self._demo, self._uploading = demo["id"], 0
        self._profiles: list[str] = []
        self.statuses: Counter[int] = Counter()
        self.successes: Counter[str] = Counter()
        self.failures: Counter[str] = Counter()

    async def client(self, random: Random, deadline: float) -> None:
        async with httpx.AsyncClient(base_url=self._url, timeout=REQUEST_SECONDS, trust_env=False) as http:
            while time.monotonic() < deadline:
                draw = random.random()
                if len(self._profiles) > KEPT:  # any of them, even one that is being decoded or read
                    await self._call(http, random, "delete_profile", self._profiles.pop(random.randrange(KEPT + 1)))
                elif draw < 0.03 and self._uploading < MOST_PENDING:
                    await self._upload(http, random)
                elif draw > 0.999 and self._profiles:
                    await self._call(http, random, "rebuild_profile", random.choice(self._profiles))
                else:
                    profile = random.choice([*self._profiles, *[self._demo] * (KEPT // 2)])
                    await self._call(http, random, random.choice(self._reads), profile)

    async def _upload(self, http: httpx.AsyncClient, random: Random) -> None:
        content, wait = random.choice(self._uploads), random.random() < 0.7
        body = {"content": content} if random.random() < 0.5 else {"files": {"file": ("upload.zip", content)}}
        self._uploading += 1
        reply = await self._send(http, "upload_profile", "post", PROFILES, params={"wait": wait}, **body)
        self._uploading -= 1
        if reply and reply.is_success:
            self._profiles.append(reply.json()["id"])
        elif listed := await self._send(http, "list_profiles", "get", PROFILES, params={"status": "failed"}):
            failed = [profile["id"] for profile in listed.json().get("items", [])]
            self._profiles += [profile for profile in failed if profile not in self._profiles]

    async def _call(self, http: httpx.AsyncClient, random: Random, name: str, profile: str) -> None:
        method, path, parameters = self.routes[name]
        choices = CHOICES | {"base": [profile], "candidate": [self._demo]}
        query = {
            parameter["name"]: random.choice(choices[parameter["name"]])
            for parameter in parameters
            if parameter["name"] in choices and (parameter["required"] or random.random() < 0.3)
        }
        path = path.replace("{profile_id}", profile).replace("{format}", random.choice(("csv", "parquet")))
        path = re.sub(r"{\w+}", lambda _: str(random.choice((0, 0, 1, 2, 3, 40))), path)
        await self._send(http, name, method, path, params=query, **BODIES.get(name, {}))

    async def _send(
        self, http: httpx.AsyncClient, name: str, method: str, path: str, **options: Any
    ) -> httpx.Response | None:
        try:
            reply = await http.request(method, path, **options)
        except httpx.TransportError as error:
            self.failures[f"{name}: {error!r}"[:200]] += 1
            return None
        self.statuses[reply.status_code] += 1
        self.successes[name] += reply.is_success
        if reply.is_server_error:
            self.failures[f"{name}: {reply.status_code}"] += 1
        return reply


async def soak(crowd: Crowd, server: psutil.Process, clients: int, seconds: float) -> list[Usage]:
    deadline, samples = time.monotonic() + seconds, []
    async with asyncio.timeout(seconds + 3 * REQUEST_SECONDS), asyncio.TaskGroup() as tasks:
        for number in range(clients):
            tasks.create_task(crowd.client(Random(number), deadline))
        while time.monotonic() < deadline:
            with suppress(FileNotFoundError):  # a descriptor closed while it was being counted
                samples.append(usage(server))
            await asyncio.sleep(min(1, seconds / 30))
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--clients", type=int, default=32)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="npuscope-soak-") as folder:
        demo = {file.path: file.location.read_bytes() for file in list_files(write_demo(Path(folder, "demo")))}
        uploads = [pack(demo)] * 3 + [pack(seeds()[0]) for seeds in TARGETS.values()] + [b"not a profile"]
        with live_server(Path(folder, "data"), "--demo") as server:
            crowd = Crowd(server.url, uploads)
            samples = asyncio.run(soak(crowd, psutil.Process(server.process.pid), options.clients, options.seconds))
            logged = [f"logged: ...{line[-400:]}" for line in server.log().splitlines() if "Traceback" in line]
    early, late = windows(samples)
    print(f"{crowd.statuses.total():,} requests to {len(crowd.routes)} routes: {dict(sorted(crowd.statuses.items()))}")
    print(*(f"{name} {crowd.successes[name]:,}" for name in ("upload_profile", "delete_profile", "rebuild_profile")))
    for label, window in (("middle third", early), ("last third", late)):
        print(f"{label}: {window.memory / MIB:.1f} MiB, {window.files:g} files open, {window.mapped_files:g} mapped")
    faults = [f"{failure} ({count} times)" for failure, count in crowd.failures.items()] + growth(early, late)
    faults += [f"{name} never succeeded" for name in crowd.routes if not crowd.successes[name]] + logged[:3]
    print(*faults or ["passed"], sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
