"""Many clients read, upload and delete at once: python -m scripts.soak [--seconds 1200] [--clients 32]

The server is started here, on loopback, and all uploads are synthetic. The run fails on a 5xx, a request with no reply,
a route that never succeeded, a slow probe, or growth. For growth, the first third of the run is warm-up, and the
medians of the other two are compared. It ends at most three minutes after `--seconds`.
"""

import argparse
import asyncio
import json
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
from tests.synthetic.snapshots import training

PROFILES = "/api/v1/profiles"
TRACEBACK = re.compile(r"Traceback.*(?:\n[^{].*)*")
"""Up to the next JSON line of the log. A child process prints its own over several lines."""
KEPT = 24
MOST_PENDING = 8
REQUEST_SECONDS, PROBE_SECONDS = 60, 5
LARGE_SLICES, LARGE_NAMES, LARGE_NS = 120_000, 40_000, 120_000 * 10_000
LARGE_SHARE = 0.04
WINDOW_ROUTES = ["get_range"] * 6 + ["download_trace"]
"""Asked of the large profile, each time for a window that was never asked for before."""
MEMORY_GROWTH, MEMORY_SLACK, FILE_SLACK, MAP_SLACK = 1.05, 8 * MIB, 8, 64
CHOICES: dict[str, list[Any]] = {
    "limit": [1, 100, 1000],
    "width": [100, 2000],
    "name": ["mat", "layer_1"],
    "start_ns": [0, 10**6],
    "rank": [0, 1],
    "step": [1, 2],
    "factor": [0.5],
    "q": ["a", "MatMul"],
}
BODIES: dict[str, dict[str, Any]] = {
    "rename_profile": {"json": {"name": "renamed"}},
    **{name: {"json": {"query": "FROM slices, operators LIMIT 100"}} for name in ("run_sql", "download_sql")},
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
    processes = [server, *(child for child in server.children() if "npuscope.sql.worker" not in child.cmdline())]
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


def large_trace() -> bytes:
    """It has so many names that the statistics of one window take megabytes."""
    common = {"ph": "X", "pid": 1, "dur": 5}
    events = [
        common
        | {"name": f"operator_{number % LARGE_NAMES:040}", "tid": number % 8, "ts": number * 10, "args": {"n": number}}
        for number in range(LARGE_SLICES)
    ]
    return json.dumps(events).encode()


class Crowd:
    def __init__(self, url: str, uploads: list[bytes]) -> None:
        self._url, self._uploads = url, uploads
        paths = httpx.get(f"{url}/openapi.json", trust_env=False).json()["paths"]
        self.routes = {
            spec["operationId"]: (method, path, spec.get("parameters", []))
            for path, methods in paths.items()
            for method, spec in methods.items()
        }
        self._reads = [
            name
            for name, (method, path, _) in self.routes.items()
            if (method == "get" or name in BODIES) and "/uploads" not in path
        ]
        self.expected = [*self._reads, "upload_profile", "delete_profile", "rebuild_profile"]
        self.expected += [f"{name} of a window" for name in set(WINDOW_ROUTES)]
        demo = httpx.get(f"{url}{PROFILES}/demo", trust_env=False).json()
        self._demo, self._uploading = demo["id"], 0
        large = httpx.post(
            url + PROFILES, params={"wait": True}, content=large_trace(), timeout=REQUEST_SECONDS, trust_env=False
        )
        self._large = large.raise_for_status().json()["id"]
        self.slowest_probe = 0.0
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
                elif 0.5 < draw < 0.5 + LARGE_SHARE:
                    await self._read_window(http, random)
                elif draw > 0.998 and self._profiles:
                    await self._call(http, random, "rebuild_profile", random.choice(self._profiles))
                else:
                    profile = random.choice([*self._profiles, *[self._demo] * (KEPT // 2)])
                    await self._call(http, random, random.choice(self._reads), profile)

    async def probe(self, deadline: float) -> None:
        async with httpx.AsyncClient(base_url=self._url, timeout=REQUEST_SECONDS, trust_env=False) as http:
            while (began := time.monotonic()) < deadline:
                await self._send(http, "get_readiness", "get", "/readyz")
                self.slowest_probe = max(self.slowest_probe, time.monotonic() - began)
                await asyncio.sleep(0.5)

    async def _read_window(self, http: httpx.AsyncClient, random: Random) -> None:
        name, (start, end) = random.choice(WINDOW_ROUTES), sorted(random.sample(range(LARGE_NS), 2))
        path = self.routes[name][1].format(profile_id=self._large)
        await self._send(http, f"{name} of a window", "get", path, params={"start_ns": start, "end_ns": end})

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
        tasks.create_task(crowd.probe(deadline))
        for number in range(clients):
            tasks.create_task(crowd.client(Random(number), deadline))
        while time.monotonic() < deadline:
            with suppress(FileNotFoundError, psutil.NoSuchProcess):  # a descriptor closed while it was being counted
                samples.append(usage(server))
            await asyncio.sleep(min(1, seconds / 30))
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1200)
    parser.add_argument("--clients", type=int, default=32)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="npuscope-soak-") as folder:
        demo = {file.path: file.location.read_bytes() for file in list_files(write_demo(Path(folder, "demo")))}
        uploads = [pack(demo)] * 3 + [pack(seeds()[0]) for seeds in TARGETS.values()] + [b"not a profile"]
        uploads += [training(steps=3, fails=True).pickled()] * 3
        with live_server(Path(folder, "data"), "--demo") as server:
            crowd = Crowd(server.url, uploads)
            samples = asyncio.run(soak(crowd, psutil.Process(server.process.pid), options.clients, options.seconds))
            logged = [f"logged: ...{trace[-1500:]}" for trace in TRACEBACK.findall(server.log())]
    early, late = windows(samples)
    print(f"{crowd.statuses.total():,} requests: {dict(sorted(crowd.statuses.items()))}")
    print(*(f"{name} {crowd.successes[name]:,}" for name in crowd.expected[-5:]), sep=", ")
    tenths = [samples[len(samples) * tenth // 10 : len(samples) * (tenth + 1) // 10] for tenth in range(10)]
    print(
        "MiB by tenth of the run:",
        *(round(statistics.median(one.memory for one in part) / MIB) for part in tenths if part),
    )
    print(f"peak: {max(sample.memory for sample in samples) / MIB:.1f} MiB; slowest probe: {crowd.slowest_probe:.2f} s")
    for label, window in (("middle third", early), ("last third", late)):
        print(f"{label}: {window.memory / MIB:.1f} MiB, {window.files:g} files open, {window.mapped_files:g} mapped")
    faults = [f"{failure} ({count} times)" for failure, count in crowd.failures.items()] + growth(early, late)
    faults += [f"{name} never succeeded" for name in crowd.expected if not crowd.successes[name]] + logged[:3]
    faults += [f"a probe took more than {PROBE_SECONDS} s"] if crowd.slowest_probe > PROBE_SECONDS else []
    print(*faults or ["passed"], sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
