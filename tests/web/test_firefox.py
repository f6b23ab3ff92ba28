"""The main flows in Firefox, on real files, against a server with a token on PostgreSQL."""

import csv
import shutil
from urllib.parse import parse_qsl

import httpx
import pytest

from tests.corpus import CORPUS, TWO_RANKS, needs_corpus
from tests.live import live_server, live_worker
from tests.web.firefox import ENTER, firefox, wait_for

pytestmark = [needs_corpus, pytest.mark.timeout(900)]

TOKEN = "full-access"
LANES, PANEL = "[aria-label='Timeline lanes']", "[aria-label=Selection]"
HUES_DRAWN = """
const { data } = arguments[0].getContext("2d").getImageData(0, 0, arguments[0].width, arguments[0].height);
let coloured = 0;
for (let at = 0; at < data.length; at += 4) coloured += Math.abs(data[at] - data[at + 2]) > 40;
return coloured;
"""


@pytest.fixture(scope="module")
def cluster(postgres, tmp_path_factory):
    folder, store = tmp_path_factory.mktemp("node"), tmp_path_factory.mktemp("store")
    variables = {"NPUSCOPE_DATABASE_URL": postgres.new_database(), "NPUSCOPE_STORE_URL": store.as_uri()}
    with live_server(folder, env=variables | {"NPUSCOPE_TOKEN": TOKEN}) as server, live_worker(folder, variables):
        yield server.url


@pytest.fixture(scope="module")
def api(cluster):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with httpx.Client(base_url=f"{cluster}/api/v1", headers=headers, timeout=60, trust_env=False) as client:
        yield client


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def signed_in(cluster, downloads, tmp_path_factory):
    with firefox(downloads, tmp_path_factory.mktemp("firefox") / "driver.log") as browser:
        browser.load(cluster)
        browser.type(".sign-in input", f"{cluster}/#token={TOKEN}{ENTER}")
        browser.find(".drop-zone")
        yield browser


@pytest.fixture
def fox(signed_in):
    yield signed_in
    assert signed_in.run("return errors") == []


def upload(fox, cluster, path):
    fox.load(cluster)
    fox.type("input[multiple]", str(path))
    fox.find(".tabs")
    return fox.run("return location.hash").rpartition("/")[2]


@pytest.fixture(scope="module")
def profile(signed_in, cluster, tmp_path_factory):
    """As an archive, because WebDriver cannot choose a folder in Firefox."""
    archive = tmp_path_factory.mktemp("archive") / TWO_RANKS.name
    return upload(signed_in, cluster, shutil.make_archive(archive, "tar", TWO_RANKS.parent, TWO_RANKS.name))


def state(fox):
    return dict(parse_qsl(fox.run("return location.hash").partition("?")[2]))


def window_length(fox):
    start, end = map(int, state(fox)["window"].split(","))
    return end - start


def test_every_view_of_an_upload_opens(fox, cluster, profile):
    fox.load(f"{cluster}/#/profiles/{profile}")
    fox.find("[aria-label='Top operators']", "Conv2D")
    for view in fox.run("return [...document.querySelectorAll('[data-view]')].map((tab) => tab.dataset.view)"):
        fox.click(f"[data-view='{view}']")
        fox.find(f"[data-view='{view}'][aria-current]")
        fox.settle()
        assert fox.run("return document.querySelector('.failed, .toast')?.innerText") is None, view


def test_search_zoom_select_and_follow_on_the_timeline(fox, cluster, api, profile):
    longest = api.get(f"/profiles/{profile}/tasks", params={"op_type": "Conv2D", "limit": 1}).json()["items"][0]
    task = api.get(f"/profiles/{profile}/tasks/{longest['id']}").json()
    start, length = task["start_ns"], task["duration_ns"]
    window = f"{start - 10 * length},{start + 11 * length}"
    fox.load(f"{cluster}/#/profiles/{profile}/timeline?window={window}&pin={task['track']}")
    canvas = fox.find(LANES)
    fox.settle()
    assert fox.run(HUES_DRAWN, canvas) > 5000
    box = fox.run("return arguments[0].getBoundingClientRect().toJSON()", canvas)
    x, y = box["x"] + box["width"] / 2, box["y"] + 12

    fox.drag((x - 100, y), (x + 100, y))
    fox.find(PANEL, "Total: ")
    fox.zoom_with_the_wheel(x, y)
    wait_for(lambda: window_length(fox) < 20 * length)
    fox.settle()
    fox.double_click(x, y)
    wait_for(lambda: window_length(fox) == pytest.approx(5 * length, abs=2))
    for button, name in (("Go to launch", "Node@launch"), ("Go to operator", task["operator"]["name"])):
        fox.click("button", button)
        fox.find(f"{PANEL} h2", name)
    fox.press("/")
    fox.type("input:focus", f"hcom_allReduce{ENTER}")
    fox.find(f"{PANEL} h2", "hcom_allReduce")


def test_operators_are_filtered_downloaded_and_compared(fox, cluster, api, profile, downloads):
    fox.load(f"{cluster}/#/profiles/{profile}/operators")
    fox.type("input[type=search]", "MatMul")
    wait_for(lambda: state(fox).get("q") == "MatMul")
    fox.click("button", "CSV")
    (saved,) = wait_for(lambda: [file for file in downloads.glob("torch-text*-operators.csv") if file.stat().st_size])
    names = [row["name"] for row in api.get(f"/profiles/{profile}/operators?name=MatMul").json()["items"]]
    assert [row["name"] for row in csv.DictReader(saved.read_text("utf-8-sig").splitlines())] == names
    assert "Conv2D" not in names
    fox.click(".tabs a", "Compare")
    fox.click("[aria-label=Candidate] option", "torch-text-two-ranks")
    fox.find("[aria-label=Operators] tr", "Same")


def test_a_faulty_model_is_checked_renamed_and_deleted(fox, cluster, api, tmp_path):
    model = upload(fox, cluster, shutil.copyfile(CORPUS / "graphs/faulty/overlap.om", tmp_path / "模型.om"))
    fox.click("[data-view=checks]")
    fox.click("a", "Show in the plan")
    fox.find("[data-view=memory][aria-current]")
    fox.settle()
    assert fox.run(HUES_DRAWN, fox.find("canvas"))
    fox.click(".brand")
    fox.click("[aria-label='Rename 模型.om']")
    fox.type("dialog input", f"2{ENTER}")
    fox.click("[aria-label^=Delete][aria-label$='2']")
    fox.click("dialog button", "Delete")
    wait_for(lambda: api.get(f"/profiles/{model}").status_code == 404)
