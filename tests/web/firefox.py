"""The installed Firefox, driven over the W3C WebDriver protocol.

Playwright needs its own build of Firefox. Selenium would install trio, which httpx then loads in every command.
"""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from scripts.browser import BUSY, SETTLE_MS, STAYS_IDLE
from tests.cluster import services

ELEMENT = "element-6066-11e4-a52e-4f735466cecf"
ENTER, CONTROL = "\ue007", "\ue009"
_WATCH = """
window.errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("unhandledrejection", (event) => errors.push(String(event.reason)));
addEventListener("securitypolicyviolation", (event) => errors.push(event.violatedDirective));
"""


def wait_for(condition):
    """Long enough for a first upload on a busy machine, which compiles the decoders' loops."""
    return services.wait_for(condition, seconds=2 * SETTLE_MS / 1000)


class Firefox:
    def __init__(self, session):
        self._session = session

    def _call(self, path, **arguments):
        reply = self._session.post(path, json=arguments)
        assert reply.is_success, reply.text
        return reply.json()["value"]

    def run(self, script, *args):
        return self._call("execute/sync", script=script, args=args)

    def load(self, url):
        """Loads the page afresh. From then on, its errors are collected in `window.errors`."""
        self._call("url", url="about:blank")
        self._call("url", url=url)
        self.run(_WATCH)

    def find(self, selector, text=""):
        """Waits for the first element that matches and holds the text."""
        script = "return [...document.querySelectorAll(arguments[0])].find((e) => e.innerText.includes(arguments[1]))"
        return wait_for(lambda: self.run(script, selector, text))

    def settle(self):
        wait_for(lambda: self.run(f"return ({STAYS_IDLE})(arguments[0])", BUSY))

    def click(self, selector, text=""):
        """WebDriver does not try again if the element moves or is replaced, so the page must be at rest."""
        self.find(selector, text)
        self.settle()
        self._call(f"element/{self.find(selector, text)[ELEMENT]}/click")

    def type(self, selector, text):
        """Also chooses files: their paths are typed into the file input."""
        self._call(f"element/{self.find(selector)[ELEMENT]}/value", text=text)

    def press(self, key):
        self._act("key", {"type": "keyDown", "value": key}, {"type": "keyUp", "value": key})

    def double_click(self, x, y):
        self._act("pointer", _move(x, y), *[_DOWN, _UP] * 2)

    def drag(self, start, end):
        self._act("pointer", _move(*start), _DOWN, _move(*end), _UP)

    def zoom_with_the_wheel(self, x, y):
        self._act("key", {"type": "keyDown", "value": CONTROL})
        self._act("wheel", {"type": "scroll", "x": round(x), "y": round(y), "deltaX": 0, "deltaY": -100})
        self._act("key", {"type": "keyUp", "value": CONTROL})

    def _act(self, device, *actions):
        self._call("actions", actions=[{"type": device, "id": device, "actions": actions}])


_DOWN, _UP = {"type": "pointerDown", "button": 0}, {"type": "pointerUp", "button": 0}


def _move(x, y):
    return {"type": "pointerMove", "x": round(x), "y": round(y)}


@contextmanager
def firefox(downloads, log):
    browser, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not browser or not driver:
        reason = "This test needs Firefox and geckodriver: see .ci/run and scripts/install-services."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    preferences = {
        "network.dns.disabled": True,  # so it reaches nothing but the server
        "network.proxy.type": 0,
        "browser.download.folderList": 2,
        "browser.download.dir": str(downloads),
        "browser.download.alwaysOpenPanel": False,
    }
    options = {"binary": browser, "args": ["-headless", "-width=1280", "-height=900"], "prefs": preferences}
    capabilities = {"alwaysMatch": {"moz:firefoxOptions": options, "timeouts": {"script": SETTLE_MS}}}
    command = [driver, "--port=0", "--websocket-port=0"]
    # Firefox writes to the driver's output too, and would block on a full pipe.
    with log.open("wb") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            address = wait_for(lambda: re.search(r"(127\.0\.0\.1:\d+)\n", log.read_text()))[1]
            with httpx.Client(base_url=f"http://{address}", timeout=2 * SETTLE_MS / 1000, trust_env=False) as client:
                started = client.post("session", json={"capabilities": capabilities})
                assert started.is_success, started.text
                client.base_url = session = f"http://{address}/session/{started.json()['value']['sessionId']}"
                try:
                    yield Firefox(client)
                finally:
                    client.delete(session)
        finally:
            process.terminate()
