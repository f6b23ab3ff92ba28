"""A real PostgreSQL and a real S3 server, on loopback, that tests can stop and start again."""

import itertools
import os
import random
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest

from npuscope.settings import CLUSTER_EXTRA

HOST = "127.0.0.1"


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} seconds"
        time.sleep(0.02)
    return found


def find_program(name):
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    return shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), *debian]))


def require(*programs):
    missing = [name for name in CLUSTER_EXTRA if not find_spec(name)]
    missing += [name for name in programs if not find_program(name)]
    if missing:
        reason = f"The cluster tests need {', '.join(missing)}: see scripts/install-services."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def free_ports(count):
    """Below the range that outgoing connections use, so that they stay free while a service restarts."""
    ports = []
    for port in random.SystemRandom().sample(range(10_000, 30_000), 1000):
        with suppress(OSError), socket.create_server((HOST, port)):
            ports.append(port)
        if len(ports) == count:
            break
    return ports


class Service:
    user = variables = None
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="npuscope-"))  # pytest's folders are closed to other users
        self.process = None

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, cwd=self.folder, user=self.user, env=self.variables
            )
        wait_for(lambda: self.process.poll() is not None or self.answers())
        assert self.process.poll() is None, (self.folder / "log").read_text()

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait(60)

    @contextmanager
    def away(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def running(self):
        try:
            self.start()
            yield self
        finally:
            if self.process:
                self.stop()
            shutil.rmtree(self.folder)


class Postgres(Service):
    stop_signal = signal.SIGQUIT  # as a crash: no checkpoint, and no goodbye to clients

    def __init__(self):
        require("initdb", "postgres")
        super().__init__()
        self.password, (self.port,) = secrets.token_hex(8), free_ports(1)
        self._names = (f"cluster{number}" for number in itertools.count())
        (self.folder / "password").write_text(self.password)
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self.user = "nobody"
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, self.user)
        options = ["--username=npuscope", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-sync"]
        initialise = [find_program("initdb"), "-D", "data", "--no-locale", *options]
        subprocess.run(initialise, cwd=self.folder, user=self.user, check=True, capture_output=True)
        self.command = [find_program("postgres"), "-D", "data", "-h", HOST, "-p", str(self.port), "-k", "", "-F"]

    def url(self, name):
        return f"postgresql://npuscope:{self.password}@{HOST}:{self.port}/{name}"

    def answers(self):
        import psycopg

        with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
            return True

    def new_database(self):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := next(self._names))}")
        return self.url(name)


class SeaweedFS(Service):
    stop_signal = signal.SIGKILL

    def __init__(self):
        require("weed")
        super().__init__()
        names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        self._ports = dict(zip(names, free_ports(len(names)), strict=True))
        self.variables = {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self._ports['s3.port']}",
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
        }
        self.command = [
            *(find_program("weed"), "server", f"-dir={self.folder}", f"-ip={HOST}", f"-ip.bind={HOST}"),
            *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=1024"),
            *("-volume.max=32", "-volume.minFreeSpace=100MiB", "-s3", "-s3.port.iceberg=0"),
            *(f"-{part}.localSocket={self.folder}/{part}.sock" for part in ("filer", "s3")),
            *(f"-{name}={port}" for name, port in self._ports.items()),
        ]

    def answers(self):
        """Writes through the filer first, which makes the bucket."""
        from obstore.exceptions import BaseError
        from obstore.store import S3Store

        config = {name.lower(): value for name, value in self.variables.items()}
        store = S3Store("tests", config=config, client_options={"allow_http": True}, retry_config={"max_retries": 0})
        with suppress(httpx.HTTPError, BaseError, OSError):
            # A write that comes before the volume server has joined costs 15 seconds. The S3 port opens after that.
            httpx.get(f"{self.variables['AWS_ENDPOINT_URL']}/healthz", trust_env=False).raise_for_status()
            filer = f"http://{HOST}:{self._ports['filer.port']}"
            httpx.put(f"{filer}/buckets/tests/made", content=b"x", trust_env=False).raise_for_status()
            return store.put("answers", bytes(100_000))

    def stop(self):
        super().stop()
        for name, port in self._ports.items():  # no option moves these
            Path(f"/tmp/seaweedfs-{name.replace('.port.', '-')}-{port}.sock").unlink(missing_ok=True)

    def new_store(self):
        return f"s3://tests/{secrets.token_hex(4)}"
