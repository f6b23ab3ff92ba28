"""The installed Chromium, for the page's tests, screenshots and benchmark."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Page, expect, sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
MISSING = "Chromium is not on PATH. On Debian: apt-get install chromium."
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"]
SETTLE_MS = 120_000
BUSY = "main:empty, .loading, [aria-busy=true]"
STAYS_IDLE = """async (busy) => {
  for (let frame = 0; frame < 3; frame++) {
    await new Promise(requestAnimationFrame);
    if (document.querySelector(busy)) return false;
  }
  return true;
}"""
"""One idle moment is not enough: a reply is drawn in the next frame, which may ask for more."""


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, NAMES)), None)


@contextmanager
def chromium() -> Iterator[Browser]:
    if (path := find_chromium()) is None:
        raise SystemExit(MISSING)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=OFFLINE) as browser:
        yield browser


def settle(page: Page) -> None:
    """Waits until the page has fetched and drawn all that it means to."""
    while not page.evaluate(STAYS_IDLE, BUSY):
        expect(page.locator(BUSY)).to_have_count(0, timeout=SETTLE_MS)
