"""Takes the README's pictures from the synthetic demo: python -m scripts.screenshots"""

import tempfile
from pathlib import Path

import httpx

from scripts.browser import chromium, settle
from tests.live import live_server
from tests.synthetic.snapshots import training

IMAGES = Path(__file__).parent.parent / "docs/images"
KERNEL = "layer_0/attention/scores"
BEFORE_NS, AFTER_NS = 150_000, 570_000


def _places(client: httpx.Client) -> dict[str, str]:
    profile = client.get("/api/v1/profiles/demo").json()
    routes = f"/api/v1/profiles/{profile['id']}"
    task = client.get(f"{routes}/tasks", params={"name": KERNEL, "rank": 0}).json()["items"][0]
    finding = client.get(f"{routes}/findings").json()["items"][0]
    pool = client.get(f"{routes}/memory/{finding['pool']}").json()
    tracks = client.get(f"{routes}/tracks").json()["items"]
    memory = next(track["id"] for track in tracks if track["name"].endswith("allocated"))
    window = f"{task['start_ns'] - BEFORE_NS},{task['start_ns'] + AFTER_NS}"
    plan = f"pool={pool['id']}&finding={finding['id']}&at={pool['peak_at']}&window=0,{pool['end'] + 1}"
    content = training(steps=4, fails=True).pickled()
    snapshot = client.post("/api/v1/profiles?wait=1&filename=synthetic.pickle", content=content)
    return {
        "diagnosis": f"#/profiles/{profile['id']}",
        "timeline": f"#/profiles/{profile['id']}/timeline?window={window}&slice={task['slice']}&pin={memory}",
        "flame": f"#/profiles/{profile['id']}/flame?run=0",
        "roofline": f"#/profiles/{profile['id']}/operators?by=shape&roofline=1&run=0",
        "memory-plan": f"#/profiles/{profile['id']}/memory?{plan}",
        "snapshot": f"#/profiles/{snapshot.json()['id']}/memory?show=segments",
    }


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        live_server(Path(folder), "--demo") as server,
        httpx.Client(base_url=server.url, trust_env=False) as client,
        chromium() as browser,
    ):
        for name, place in _places(client).items():
            page = browser.new_page(viewport={"width": 1360, "height": 850}, color_scheme="light")
            page.goto(f"{server.url}/{place}")
            settle(page)
            page.screenshot(path=IMAGES / f"{name}.png")


if __name__ == "__main__":
    main()
