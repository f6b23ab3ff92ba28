import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from npuscope.errors import CannotStart
from npuscope.storage.catalogue import HIDDEN
from tests.client import API, serving
from tests.cluster.rig import Cluster, contents, ended, send
from tests.samples import trace_bytes


def copy(folder, cluster):
    command = [sys.executable, "-m", "npuscope", "copy-folder", folder]
    return subprocess.run(command, env=os.environ | cluster.variables, capture_output=True, text=True)


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def test_a_data_folder_is_copied_whole_and_left_as_it_was(postgres, s3, run, on_one_machine, tmp_path):
    from npuscope.jobs.cluster.copying import copy_profiles

    source = tmp_path / "source"
    with Cluster(postgres.new_database(), s3.new_store()) as cluster:
        with serving(source) as client:
            sent = [client.send_bytes(content, wait=False) for content in (trace_bytes(), trace_bytes(4), b"junk")]
            ids = ready, damaged, waiting, _ = [send(client, run), *(reply.json()["id"] for reply in sent)]
            profiles = [ended(client, profile_id) for profile_id in ids]
            uploads = [client.get(f"{API}/profiles/{profile_id}/upload").content for profile_id in ids]
            client.app.state.library.catalogue.update(waiting, status="queued")
            with pytest.raises(CannotStart, match="A server is using"):
                next(copy_profiles(source, cluster.node))
        (source / "tables" / damaged / "manifest.json").write_text("{}")
        before = snapshot(source)
        with pytest.raises(CannotStart, match="is not a data folder"):
            next(copy_profiles(source / "uploads", cluster.node))

        first = copy(source, cluster)
        assert (first.returncode, first.stdout.count("to be decoded")) == (0, 2), first.stderr
        server = cluster.enter_context(serving(tmp_path / "server", **cluster.settings))
        assert contents(server, ready) == on_one_machine  # with no worker: sound tables are copied, not decoded

        # As a copy that was killed leaves its last profile.
        entry = cluster.node.catalogue.get(ready)
        cluster.node.catalogue.remove(ready)
        cluster.node.catalogue.add(replace(entry, status=HIDDEN, created_at=time.time()))
        cluster.node.store.delete(ready)
        second = copy(source, cluster)
        assert (second.returncode, second.stdout.count("already there")) == (0, 3), second.stderr

        cluster.worker()
        assert [ended(server, profile_id) for profile_id in ids] == profiles
        assert server.get(f"{API}/profiles").json()["total"] == len(ids)
        assert contents(server, ready) == on_one_machine
        assert [server.get(f"{API}/profiles/{profile_id}/upload").content for profile_id in ids] == uploads
        assert snapshot(source) == before


def test_a_folder_of_the_first_release_is_copied(postgres, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "reliability/format-1.tar.xz", tmp_path / "old", filter="data")
    with Cluster(postgres.new_database(), (tmp_path / "store").as_uri()) as cluster:
        assert copy(tmp_path / "old", cluster).returncode == 0
        cluster.worker()
        server = cluster.server()
        (item,) = server.get(f"{API}/profiles?name=Renamed").json()["items"]
        tasks = contents(server, item["id"])["tasks?limit=10000"]["items"]
        assert [task["name"] for task in tasks] == ["matmul", "add"] * 2
