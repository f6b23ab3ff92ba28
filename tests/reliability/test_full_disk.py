"""A disk with no free byte: a small file system that only the server's own mount namespace can see."""

import shutil
import subprocess
from pathlib import Path

import httpx
import pytest

from tests.client import serving
from tests.live import live_server
from tests.reliability.watching import PROFILES, settled
from tests.samples import trace_bytes

pytestmark = pytest.mark.long

PRIVATE_MOUNTS = ["unshare", "--map-root-user", "--mount"]
FILL = """mount -t tmpfs -o size=24m none "$0" && cp -a "$1" "$0/data" && mkdir "$0/tmp" && shift
cat /dev/zero > "$0/filler" 2> /dev/null; TMPDIR="$0/tmp" exec "$@"
"""


@pytest.fixture
def disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = [*PRIVATE_MOUNTS, "mount", "-t", "tmpfs", "none", disk]
    if not shutil.which("unshare") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user cannot mount a file system in a namespace of its own")
    return disk


def test_on_a_full_disk_the_server_starts_reads_and_deletes(tmp_path, disk):
    with serving(tmp_path / "data") as client:
        kept, large = (client.ready(client.send_bytes(trace_bytes(slices))) for slices in (3, 50_000))
        timeline = kept.get("/timeline")
    launcher = [*PRIVATE_MOUNTS, "sh", "-c", FILL, str(disk), str(tmp_path / "data")]
    with (
        live_server(disk / "data", "--demo", launcher=launcher) as server,
        httpx.Client(base_url=server.url, timeout=60, trust_env=False) as http,
    ):
        assert shutil.disk_usage(Path(f"/proc/{server.process.pid}/root{disk}")).free == 0
        assert http.get(f"{kept.url}/timeline").json() == timeline
        assert [http.post(PROFILES, content=trace_bytes()).status_code, http.get("/readyz").status_code] == [507, 503]
        http.post(f"{kept.url}/rebuild")
        assert settled(http, kept.id)["status"] == "ready"
        assert http.delete(large.url).status_code == 204
        assert [item["id"] for item in http.get(PROFILES).json()["items"]] == [kept.id]
        assert http.post(f"{PROFILES}?wait=true", content=trace_bytes()).status_code == 201


def test_a_folder_of_the_first_release_is_upgraded_on_a_full_disk(tmp_path, disk):
    shutil.unpack_archive(Path(__file__).with_name("format-1.tar.xz"), tmp_path / "data", filter="data")
    launcher = [*PRIVATE_MOUNTS, "sh", "-c", FILL, str(disk), str(tmp_path / "data")]
    with (
        live_server(disk / "data", launcher=launcher) as server,
        httpx.Client(base_url=server.url, trust_env=False) as http,
    ):
        first, second = http.get(PROFILES).json()["items"]
        assert http.delete(f"{PROFILES}/{first['id']}").status_code == 204
        assert http.get(f"{PROFILES}/{second['id']}/upload").status_code == 200
