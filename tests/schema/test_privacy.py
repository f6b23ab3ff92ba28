"""Nobody's name or secret is served."""

import io
import json
import random
import tarfile
from urllib.parse import quote

import pytest

from npuscope.schema.privacy import public
from tests.decoders.exports.uploads import KERNELS, kernel_csv, kernel_database, put

HOMES = [
    "/home/{}/t.py",
    "/home/{}",
    "/mnt/nfs/a/b/c/home/{}/t.py",
    "/home/users/{}/t.py",
    "/home/CORP/{}/t.py",
    "/mnt/nfs_home/{}/t.py",
    "C:\\USERS\\{}\\t.py",
    "/home3/{}/t.py",
    "/Users/{}/t.py",
    "/nfs/users/{}/t.py",
    "../../home/{}/t.py",
    "file:///home/{}/t.py",
    "C:\\Users\\{}\\t.py",
    "C:\\Users\\Ann {}\\t.py",
    "\\\\server\\home\\{}\\t.py",
    "a.py(1);\n/home/{}/t.py",
]
ESCAPES = {
    "plain": str,
    "JSON": json.dumps,
    "JSON in JSON": lambda text: json.dumps(json.dumps(text)),
    "escaped slashes": lambda text: json.dumps(text).replace("/", "\\/"),
    "code points": lambda text: json.dumps(text).replace("/", "\\u002F"),
    "address": lambda text: quote(text, safe=""),
}


@pytest.mark.parametrize("escape", ESCAPES.values(), ids=ESCAPES)
@pytest.mark.parametrize("name", ["zq.x-7", "张三"])
def test_a_home_folder_is_hidden_however_it_is_written(escape, name):
    written_name = escape(name).strip('"\\')
    for path, hidden in zip(HOMES, public(escape(path.format(name)) for path in HOMES), strict=True):
        assert written_name[:4] not in hidden
        assert written_name[-3:] not in hidden
        assert ("t.py" in hidden) == ("t.py" in path)
        assert not hidden.startswith('"') or isinstance(json.loads(hidden), str)


def test_json_stays_valid():
    rng, words = random.Random(0), ["home", "Users", "users", "_HOME", "ann", "a.py", "CORP", "u002f", "n", "张", "😀"]
    words += ["/", "\\", "\n", "\t", '"', " ", "%2F", "C:"] * 2
    texts = [json.dumps(["".join(rng.choices(words, k=9))] * 2) for _ in range(20_000)]
    assert all(len(json.loads(hidden)) == 2 for hidden in public(texts))


def test_other_paths_stay():
    paths = ["/opt/homebrew/bin/python", "/usr/local/Ascend/latest", "net/home_block/conv", "cd /home", "5%home"]
    paths += ["/users/MatMul", "/model/users/emb.0/Gather", "/usr/lib/site-packages/users/models.py"]
    assert public(["home/ann/a.py", "/home/ANN/a.py"]) == ["~/a.py", "~/a.py"]
    assert public(paths) == paths
    assert public(["/data/home/ann/a.py(1): f", "C:\\Users\\ann\\a.py"]) == ["~/a.py(1): f", "~\\a.py"]


@pytest.mark.parametrize("content", [kernel_csv(KERNELS).encode(), b"unknown"], ids=["read", "refused"])
def test_an_archive_of_a_home_folder_does_not_name_its_owner(client, content):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, its in (("run/kernel_details.csv", content), ("other/trace_view.json", b"")):
            entry = tarfile.TarInfo(f"home/someone/{name}")
            entry.size = len(its)
            archive.addfile(entry, io.BytesIO(its))
    reply = client.send_bytes(packed.getvalue(), "a.tar")
    served = reply.text + (json.dumps(client.ready(reply).get("/report")) if reply.is_success else "")
    assert "trace_view.json" in served
    assert "someone" not in served


@pytest.mark.parametrize("form", ["file", "database"])
def test_only_performance_settings_are_served(client, tmp_path, form):
    variables = {"HF_TOKEN": "hf_secret", "ASCEND_LAUNCH_BLOCKING": "1", "HCCL_ALGO": ""}
    table = f"CREATE TABLE META_DATA AS SELECT 'ENV_VARIABLES' AS name, '{json.dumps(variables)}' AS value"
    kernel_database(tmp_path / "ascend_pytorch_profiler.db", KERNELS, table if form == "database" else "")
    if form == "file":
        put(tmp_path / "profiler_metadata.json", json.dumps({"ENV_VARIABLES": variables}))
    assert client.upload(tmp_path).items("/settings") == [
        {"id": 0, "run": 0, "name": "ASCEND_LAUNCH_BLOCKING", "value": "1"}
    ]
