"""Wrong settings give a message, and no message gives a secret away."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from npuscope.cli.main import cli
from npuscope.errors import CannotStart, StoreRefused
from npuscope.settings import CLUSTER_EXTRA
from tests.client import serving
from tests.cluster.rig import Cluster
from tests.cluster.services import find_program, free_ports, require
from tests.samples import trace_bytes

COMPOSE_FILE = Path(__file__).parents[2] / "scripts" / "compose.yaml"


def refusal(folder, **settings):
    with pytest.raises(CannotStart) as caught, serving(folder, **settings):
        pass
    return str(caught.value)


def test_one_setting_without_the_other_is_refused(tmp_path):
    assert "Set NPUSCOPE_STORE_URL." in refusal(tmp_path, database_url="postgresql://127.0.0.1/x")
    assert "Set NPUSCOPE_DATABASE_URL." in refusal(tmp_path, store_url=tmp_path.as_uri())
    result = CliRunner().invoke(cli, ["worker"], env={"NPUSCOPE_DATABASE_URL": None, "NPUSCOPE_STORE_URL": None})
    assert result.exit_code == 2
    assert "Set NPUSCOPE_DATABASE_URL and NPUSCOPE_STORE_URL." in result.output


def test_without_the_extra_one_machine_works_and_a_cluster_says_what_to_install(tmp_path):
    program = f"""
import sys
sys.modules.update(dict.fromkeys({CLUSTER_EXTRA}))
import npuscope.cli.main, npuscope.cli.serving
from npuscope.jobs.deployment import open_library
from npuscope.settings import Settings
with open_library(Settings(data_dir=sys.argv[1])) as library:
    library.check_ready()
open_library(Settings(database_url="postgresql://127.0.0.1/x", store_url="file:///x"))
"""
    result = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert "with its cluster extra" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg2"])
def test_the_usual_spellings_of_the_database_url_work(postgres, tmp_path, scheme):
    url = postgres.new_database().replace("postgresql", scheme, 1) + "?sslmode=disable"
    with serving(tmp_path, database_url=url, store_url=(tmp_path / "a store").as_uri()) as client:
        assert client.get("/readyz").status_code == 200
    assert (tmp_path / "a store").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://npuscope:hunter2@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://npuscope:hunter2@127.0.0.1:{closed}/postgres", "Connection refused"),
        ("postgresql://npuscope:a@hunter2@127.0.0.1:{port}/postgres", "write @ as %40"),
        ("postgresql://localhost:hunter2/a@127.0.0.1:{port}/postgres", "/ as %2F"),
        ("postgresql://npuscope:hunter2%zz@127.0.0.1:{port}/postgres", "% as %25"),
        ("mysql://npuscope:hunter2@127.0.0.1:{port}/postgres", "must look like postgresql://"),
    ],
)
def test_a_wrong_database_url_is_explained_without_its_password(postgres, tmp_path, url, cause):
    url = url.format(port=postgres.port, closed=free_ports(1)[0])
    message = refusal(tmp_path, database_url=url, store_url=tmp_path.as_uri())
    assert cause in message
    assert "hunter2" not in message


def test_a_wrong_store_is_explained_without_its_secret(postgres, s3, tmp_path, monkeypatch):
    database_url = postgres.new_database()
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    causes = {s3.new_store(): "403", "s3://key:hunter2@tests": "must look like", "file://relative": "must look like"}
    for url, cause in causes.items():
        message = refusal(tmp_path, database_url=database_url, store_url=url)
        assert cause in message
        assert "hunter2" not in message
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")  # the key id stays, so even unguarded the client would ask no one
    assert "has no credentials" in refusal(tmp_path, database_url=database_url, store_url=s3.new_store())


def test_the_compose_file_is_valid_and_has_no_default_secret():
    require("docker-compose")

    def config(**secrets):
        command = [find_program("docker-compose"), "--file", COMPOSE_FILE, "--env-file", os.devnull, "config"]
        return subprocess.run([*command, "--format=json"], env=secrets, capture_output=True, text=True)

    assert "POSTGRES_PASSWORD" in config(S3_SECRET_KEY="a").stderr
    assert "S3_SECRET_KEY" in config(POSTGRES_PASSWORD="b").stderr
    services = json.loads(config(S3_SECRET_KEY="a", POSTGRES_PASSWORD="b").stdout)["services"]
    assert services.keys() == {"api", "worker", "database", "store"}
    published = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])]
    assert published == [("api", "127.0.0.1")]


def test_a_store_that_refuses_a_worker_fails_the_upload_with_the_reason(postgres, s3, tmp_path, monkeypatch):
    from npuscope.jobs.cluster.jobs import run_job
    from npuscope.jobs.cluster.queue import Job
    from npuscope.storage.bucket import Bucket, _connect

    with Cluster(postgres.new_database(), s3.new_store()) as cluster, serving(tmp_path, **cluster.settings) as server:
        profile_id, node = server.send_bytes(trace_bytes(), wait=False).json()["id"], cluster.node
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "revoked")
        node.store.bucket = Bucket(_connect(cluster.settings["store_url"]))
        for refused in (
            lambda: node.store.bucket.keys("uploads"),
            lambda: node.store.bucket.put_bytes("a", bytes(9 << 20)),
        ):
            with pytest.raises(StoreRefused):
                refused()
        for crashes, status in enumerate(("running", "running", "failed")):
            run_job(node, Job(profile_id, crashes=crashes), lambda: False)
            assert node.catalogue.get(profile_id).status == status
        assert "refused access" in node.catalogue.get(profile_id).error
