"""One server and one browser for all of the page's tests. Any error in the console fails a test."""

import os
import re
from urllib.parse import parse_qsl

import httpx
import pytest
from playwright.sync_api import expect

from scripts.browser import MISSING, SETTLE_MS, chromium, find_chromium, settle
from tests.corpus import TWO_RANKS
from tests.live import live_server

expect.set_options(timeout=SETTLE_MS)


class Tab:
    """A page, with what the tests often ask of it."""

    def __init__(self, page, url):
        self.page, self.url = page, url
        self.errors, self._expected = [], []
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("dialog", lambda dialog: self.errors.append(f"a script opened a dialog: {dialog.message}"))
        page.on("request", lambda request: self.url in request.url or self.errors.append(f"outside: {request.url}"))

    def open(self, place):
        self.page.goto(f"{self.url}/{place}")
        settle(self.page)
        return self.page

    def view(self, profile, view=""):
        return self.open(f"#/profiles/{profile}/{view}")

    def expect_refusal(self, status):
        """Chromium itself logs each refused request as an error."""
        self._expected.append(f"Failed to load resource: .*{status}")

    def lose(self, requests, times=1):
        """The next requests that match get no answer. With `times=None`, none does until `page.unroute`."""
        self.expect_refusal("ERR_FAILED")
        self.page.route(requests, lambda route: route.abort(), times=times)

    def unexpected_errors(self):
        return [error for error in self.errors if not any(re.match(pattern, error) for pattern in self._expected)]

    def state(self):
        """The parameters in the address, once it has caught up."""
        settle(self.page)
        # This is no race: timers fire in order, and the page's own is shorter.
        self.page.evaluate("new Promise((written) => setTimeout(written, 150))")
        return dict(parse_qsl(self.page.evaluate("location.hash").partition("?")[2]))

    def reload(self):
        self.state()
        self.page.reload()
        settle(self.page)

    def window(self):
        return tuple(map(int, self.state()["window"].split(",")))

    def canvas(self, name):
        return self.page.get_by_role("img", name=name)

    def pixels_of(self, name, colour):
        """How many of a canvas's pixels have one of the theme's colours."""
        return self.canvas(name).evaluate(
            """(canvas, colour) => {
              const hex = getComputedStyle(canvas).getPropertyValue(`--${colour}`);
              const [r, g, b] = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
              const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
              copy.drawImage(canvas, 0, 0);
              const { data } = copy.getImageData(0, 0, canvas.width, canvas.height);
              let found = 0;
              for (let at = 0; at < data.length; at += 4)
                found += data[at] == r && data[at + 1] == g && data[at + 2] == b;
              return found;
            }""",
            colour,
        )

    def columns_of(self, name, y, colours):
        """Where one line of a canvas has any of these colours of the theme."""
        return self.canvas(name).evaluate(
            """(canvas, [y, colours]) => {
              const wanted = colours.map((colour) => getComputedStyle(canvas).getPropertyValue(`--${colour}`));
              const { data } = canvas.getContext("2d").getImageData(0, y, canvas.width, 1);
              const hex = (x) => [0, 1, 2].map((at) => data[4 * x + at].toString(16).padStart(2, "0")).join("");
              return [...Array(canvas.width).keys()].filter((x) => wanted.includes(`#${hex(x)}`));
            }""",
            [y, colours],
        )

    def download(self, button):
        with self.page.expect_download() as started:
            self.page.get_by_role("button", name=button).click()
        return started.value


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, which the tests of other modules must not meet."""
    if not find_chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"The page cannot be tested. {MISSING}")
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with live_server(tmp_path_factory.mktemp("web"), "--demo") as running:
        yield running


@pytest.fixture(scope="session")
def api(server):
    with httpx.Client(base_url=f"{server.url}/api/v1", timeout=SETTLE_MS / 1000, trust_env=False) as client:
        yield client


@pytest.fixture(scope="session")
def demo(api):
    return api.get("/profiles", params={"name": "Demo (synthetic)"}).json()["items"][0]["id"]


@pytest.fixture
def ask(api, demo):
    """The API's own answer about the demo, to hold the page to."""
    return lambda path, **params: api.get(f"/profiles/{demo}{path}", params=params).raise_for_status().json()


@pytest.fixture(scope="session")
def upload(api):
    def send(folder):
        paths = [path for path in folder.rglob("*") if path.is_file()]
        files = [("file", (str(path.relative_to(folder.parent)), path.read_bytes())) for path in paths]
        return api.post("/profiles?wait=true", files=files).raise_for_status().json()["id"]

    return send


@pytest.fixture(scope="session")
def two_ranks(upload):
    """A real capture. Its tests are marked `needs_corpus`."""
    return upload(TWO_RANKS)


@pytest.fixture
def ask_real(api, two_ranks):
    return lambda path, **params: api.get(f"/profiles/{two_ranks}{path}", params=params).raise_for_status().json()


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """A server with the tokens `f+ull` and `reader`."""
    tokens = {"NPUSCOPE_TOKEN": "f+ull", "NPUSCOPE_READ_TOKEN": "reader"}
    with live_server(tmp_path_factory.mktemp("guarded"), env=tokens) as running:
        yield running


@pytest.fixture
def tab(browser, server):
    with browser.new_context(viewport={"width": 1280, "height": 800}) as context:
        context.set_default_timeout(SETTLE_MS)
        opened = Tab(context.new_page(), server.url)
        yield opened
        assert opened.unexpected_errors() == []
