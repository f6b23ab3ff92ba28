"""Rewrites the reply examples from the demo, and openapi/openapi.json from the server. --check only compares."""

import json
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from npuscope.decoders.ge.wire import encode
from npuscope.demo.encoder import encoder
from npuscope.demo.encoder_graph import compiled
from scripts.route_tour import API, tour
from tests.live import live_server
from tests.synthetic.snapshots import training

ROOT = Path(__file__).parent.parent
EXAMPLES, DOCUMENT = ROOT / "app/npuscope/api/examples.json", ROOT / "openapi/openapi.json"
ITEMS_SHOWN, VALUES_SHOWN, LINES_SHOWN = 1, 4, 3
STEADY = {"created_at": "2027-01-01T09:30:00Z"}
EXAMPLE_ID = "5f3a9c1e7b20"


@contextmanager
def _client(*args: str) -> Iterator[httpx.Client]:
    with (
        tempfile.TemporaryDirectory() as folder,
        live_server(Path(folder), *args) as server,
        httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client,
    ):
        yield client


def _examples(client: httpx.Client) -> str:
    profile = client.get(f"{API}/profiles/demo").json()
    url, nodes = f"{API}/profiles/{profile['id']}", list(compiled(encoder())[0].values())
    start = b'[{"path": "trace_view.json", "size": 5000}]\n' + bytes(1000)
    replies = [("send_upload", client.put(f"{API}/uploads/example?sender=7d1c90e2", content=start))]
    replies += [(name, client.get(path, params=query)) for name, path, query in tour(client, profile["id"])]
    snapshot = client.post(f"{API}/profiles?wait=1", content=training(steps=4, fails=True).pickled()).json()["id"]
    requests = [request for request in tour(client, snapshot) if request[0] not in dict(replies)]
    replies += [(name, client.get(path, params=query)) for name, path, query in requests]
    tensor = {"shape": [8, 384, 768], "data_type": "DT_FLOAT16", "format": "ND"}
    query = {"query": "SELECT name, count, total_ns FROM operators LIMIT 2"}
    upload = client.get(f"{url}/upload").content
    replies += [
        ("decode_op", client.post(f"{API}/ops/decode", content=encode("OpDef", nodes[1]))),
        ("describe_tensor", client.post(f"{API}/tensors/describe", json=tensor)),
        ("run_sql", client.post(f"{url}/sql", json=query)),
        ("download_sql", client.post(f"{url}/sql.csv", json=query)),
        ("rename_profile", client.patch(url, json={"name": profile["name"]})),
        ("rebuild_profile", client.post(f"{url}/rebuild")),
        *(
            ("upload_profile", client.post(f"{API}/profiles?filename=demo.tar&wait={wait}", content=upload))
            for wait in (1, 0)
        ),
    ]
    text = _as_text({f"{name} {reply.status_code}": _example(reply.raise_for_status()) for name, reply in replies})
    return re.sub(r'"id": "[0-9a-f]{12}"', f'"id": "{EXAMPLE_ID}"', text)


def _example(reply: httpx.Response) -> Any:
    media_type = reply.headers["content-type"]
    if media_type == "application/json":
        return _shortened(reply.json())
    return (
        "".join(reply.text.splitlines(True)[:LINES_SHOWN]) if media_type.startswith("text/") else "(the file's bytes)"
    )


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: STEADY.get(key, _shortened(item)) for key, item in value.items()}
    if isinstance(value, list):
        return [
            _shortened(item) for item in value[: ITEMS_SHOWN if value and isinstance(value[0], dict) else VALUES_SHOWN]
        ]
    return value


def _as_text(value: Any) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False) + "\n"


def main() -> None:
    if check := "--check" in sys.argv:
        stored = DOCUMENT.read_text()
    else:
        with _client("--demo") as client:
            EXAMPLES.write_text(_examples(client))
    with _client() as client:
        served = _as_text(client.get("/openapi.json").json())
    if not check:
        DOCUMENT.write_text(served)
    elif stored != served:
        raise SystemExit("openapi/openapi.json is out of date. Run `python -m scripts.update_openapi`.")


if __name__ == "__main__":
    main()
