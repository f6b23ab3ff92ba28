"""Builds the image, serves from it with a token and a volume, and reads an upload back in a second container.

It uses the first of Docker, Podman and Buildah that works. Buildah needs root, and runs the image in a chroot.
"""

import argparse
import json
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import psutil

ROOT = Path(__file__).parent.parent
IMAGE_USER, IMAGE_PORT = "10001", 8000
START_SECONDS, STOP_SECONDS = 180, 30
TRACE = b'[{"ph": "X", "name": "synthetic", "pid": 1, "tid": 1, "ts": 10, "dur": 5}]'


class Builder(ExitStack):
    """Removes its images, containers and volume when it is closed."""

    def __init__(self, *command: str) -> None:
        super().__init__()
        self.command, self.name = command, f"npuscope-check-{secrets.token_hex(4)}"

    def call(self, *arguments: str | Path) -> str:
        return subprocess.check_output([*self.command, *arguments], text=True).strip()


class Engine(Builder):
    """Docker and Podman take the same commands."""

    def build(self, base_archive: Path | None) -> Any:
        base = []
        if base_archive:
            self.call("import", base_archive, f"localhost/{self.name}-base")
            self.callback(self.call, "rmi", f"localhost/{self.name}-base")
            base = [f"--build-arg=BASE=localhost/{self.name}-base"]
        health_check = ["--format=docker"] if self.command == ("podman",) else []  # The OCI format has no health check.
        self.call("build", *base, *health_check, "--tag", self.name, ROOT)
        self.callback(self.call, "rmi", self.name)
        self.call("volume", "create", self.name)
        self.callback(self.call, "volume", "rm", self.name)
        image = json.loads(self.call("image", "inspect", self.name))[0]
        return {"Healthcheck": image.get("Healthcheck")} | image["Config"]

    @contextmanager
    def serving(self, config: Any, port: int, variables: list[str]) -> Iterator[list[str]]:
        options = [f"--name={self.name}", f"--volume={self.name}:/data", f"--publish=127.0.0.1:{port}:{IMAGE_PORT}"]
        try:
            self.call("run", "--detach", *options, *variables, self.name)
            yield ["exec", self.name]
            self.call("stop", "-t", str(STOP_SECONDS), self.name)
            require(self.call("wait", self.name) == "0", "the server did not stop cleanly")
        finally:
            print(self.call("logs", self.name))
            self.call("rm", "--force", self.name)


class Buildah(Builder):
    """All its storage is in one temporary folder, because the vfs driver copies every layer whole."""

    def __init__(self) -> None:
        super().__init__()
        self._folder = folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.command = ("buildah", f"--root={folder}/images", f"--runroot={folder}/run", "--storage-driver=vfs")

    def build(self, base_archive: Path | None) -> Any:
        base = []
        if base_archive:
            container = self.call("from", "scratch")
            self.call("add", "--quiet", container, base_archive, "/")
            self.call("config", "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", container)
            self.call("commit", "--quiet", "--rm", container, "localhost/base")
            base = ["--build-arg=BASE=localhost/base", "--pull-never"]
        self.call("build", "--isolation=chroot", "--format=docker", *base, "--tag", self.name, ROOT)
        return json.loads(self.call("inspect", "--type=image", self.name))["Docker"]["config"]

    @contextmanager
    def serving(self, config: Any, port: int, variables: list[str]) -> Iterator[list[str]]:
        container, volume = self.call("from", "--pull-never", self.name), self._folder / "volume"
        if not volume.exists():  # An engine, too, gives a new volume the owner and mode that the image has there.
            subprocess.check_call(["cp", "-a", f"{self.call('mount', container)}/data", volume])
        self.call("config", "--volume=/data-", container)  # Or Buildah's own volume would hide this one.
        # A chroot shares this machine's network, so the server stays on loopback.
        variables = [*variables, "--env=NPUSCOPE_HOST=127.0.0.1", f"--env=NPUSCOPE_PORT={port}"]
        run = ["run", "--isolation=chroot", f"--volume={volume}:/data", *variables, container, "--"]
        command = [*config["Entrypoint"], *config["Cmd"]]
        process = psutil.Popen([*self.command, *run, *command], stdin=subprocess.DEVNULL)
        try:
            yield run
            # Buildah passes no signal on, so it goes to the server itself.
            next(child for child in process.children(True) if not child.cmdline()[0].startswith("buildah")).terminate()
            require(process.wait(STOP_SECONDS) == 0, "the server did not stop cleanly")
        finally:
            with suppress(psutil.NoSuchProcess):
                for child in [*process.children(True), process]:
                    child.kill()
            process.wait()
        self.call("rm", container)


def find_builder() -> Engine | Buildah:
    for program in ("docker", "podman"):
        if shutil.which(program) and subprocess.run([program, "info"], capture_output=True).returncode == 0:
            return Engine(program)
    require(shutil.which("buildah"), "there is no working Docker, Podman or Buildah")
    return Buildah()


def require(condition: object, failure: str) -> None:
    if not condition:
        raise SystemExit(f"The container check failed: {failure}.")


@contextmanager
def server(builder: Engine | Buildah, config: Any, token: str, *variables: str) -> Iterator[httpx.Client]:
    """A client of a new container, once that has passed the checks that hold for every start."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = [f"--env={variable}" for variable in (f"NPUSCOPE_TOKEN={token}", "PYTHONWARNINGS=error", *variables)]
    with (
        builder.serving(config, port, options) as inside,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=START_SECONDS, trust_env=False) as client,
    ):
        wait_for(client, "/readyz", '"ready"')
        builder.call(*inside, *config["Healthcheck"]["Test"][1:])
        owner = builder.call(*inside, "stat", "-c", "%u", "/data/catalogue.sqlite")
        require(owner == IMAGE_USER, f"the server runs as user {owner}")
        require(client.get("/api/v1/profiles").status_code == 401, "the server answers without a token")
        client.headers["Authorization"] = f"Bearer {token}"
        yield client


def wait_for(client: httpx.Client, path: str, text: str) -> None:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if text in client.get(path).text:
                return
        time.sleep(0.5)
    require(False, f"{path} never said {text}")


def answers(client: httpx.Client, profile_id: str) -> list[Any]:
    paths = [f"/{profile_id}", f"/{profile_id}/tracks", "/demo/tasks", "/demo/operators", "/demo/findings"]
    return [client.get(f"/api/v1/profiles{path}").raise_for_status().json() for path in paths]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base-archive", type=Path, help="a root file system to build on, from scripts/stand-in-base")
    base_archive, token = parser.parse_args().base_archive, secrets.token_hex(16)
    with find_builder() as builder:
        config = builder.build(base_archive)
        require("/data" in config["Volumes"], "/data is no volume")
        with server(builder, config, token, "NPUSCOPE_DEMO=true") as client:
            profile = client.post("/api/v1/profiles?wait=true", content=TRACE).raise_for_status().json()
            require(profile["counts"]["slices"] == 1, "the upload was decoded wrongly")
            wait_for(client, "/api/v1/profiles/demo", '"ready"')
            notes = client.get("/api/v1/profiles/demo/report").json()["notes"]
            require(all(note["severity"] != "error" for note in notes), f"part of the demo was not decoded: {notes}")
            queried = client.post(f"/api/v1/profiles/{profile['id']}/sql", json={"query": "SELECT name FROM slices"})
            require(queried.json().get("rows") == [["synthetic"]], f"a query was answered with {queried.text}")
            before = answers(client, profile["id"])
        with server(builder, config, token) as client:
            require(answers(client, profile["id"]) == before, "the profiles changed in the restart")
            require(client.get(f"/api/v1/profiles/{profile['id']}/upload").content == TRACE, "the upload changed")
            for page in ("/", "/docs"):
                client.get(page).raise_for_status()
    print(f"The image works under {builder.command[0]}.")


if __name__ == "__main__":
    main()
