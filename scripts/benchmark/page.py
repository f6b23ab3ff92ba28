"""The page's script time in each frame, while keys and the mouse pan and zoom a view in Chromium."""

import json
from bisect import bisect_right
from typing import Any, Literal

import httpx
from playwright.sync_api import Page

from scripts.browser import chromium, settle

View = Literal["timeline", "memory"]

HELD_KEYS_MS = (("w", 700), ("d", 1000), ("w", 1200), ("a", 1000), ("w", 1800), ("d", 700), ("s", 4000))
MOUSE_STEPS = 25
MARK_FRAMES = "(function mark() { console.timeStamp('frame'); requestAnimationFrame(mark); })()"
SCRIPT_EVENTS = {"FunctionCall", "EvaluateScript", "RunMicrotasks", "EventDispatch", "MinorGC", "MajorGC"}


def frame_times(url: str, profile_id: str, view: View) -> list[float]:
    """Milliseconds of the main thread's CPU time in scripts, for each frame of a 1920 by 1080 window.

    That takes in handling input, parsing replies, drawing and collecting garbage. "memory" is the largest pool.
    """
    address = f"{url}/#/profiles/{profile_id}/{view}"
    if view == "memory":
        pools = httpx.get(f"{url}/api/v1/profiles/{profile_id}/memory?sort=-lifetime_count", trust_env=False)
        address += f"?pool={pools.raise_for_status().json()['items'][0]['id']}"
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1920, "height": 1080})
        errors: list[object] = []
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        settle(page)
        page.evaluate(MARK_FRAMES)
        browser.start_tracing(page=page, categories=["devtools.timeline", "v8.execute"])
        _pan_and_zoom(page)
        events = json.loads(browser.stop_tracing())["traceEvents"]
        errors += page.locator(".feed p, .failed").all_inner_texts()
        if errors or "window=" not in page.url:
            raise RuntimeError(f"The {view} view did not pan and zoom: {errors}")
    return _script_time_per_frame(events)


def _pan_and_zoom(page: Page) -> None:
    page.mouse.move(900, 500)
    for key, milliseconds in HELD_KEYS_MS:
        page.keyboard.down(key)
        page.wait_for_timeout(milliseconds)
        page.keyboard.up(key)
    page.keyboard.down("Control")
    for _ in range(MOUSE_STEPS // 2):
        page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    page.keyboard.down("Shift")
    page.mouse.down()
    page.mouse.move(300, 300, steps=MOUSE_STEPS)
    page.mouse.move(1300, 600, steps=MOUSE_STEPS)
    page.mouse.up()


def _script_time_per_frame(events: list[dict[str, Any]]) -> list[float]:
    marks = [event for event in events if event["name"] == "TimeStamp" and event["args"]["data"]["message"] == "frame"]
    starts, thread = sorted(mark["ts"] for mark in marks), (marks[0]["pid"], marks[0]["tid"])
    scripts = [
        event
        for event in events
        if event["name"] in SCRIPT_EVENTS and "dur" in event and (event["pid"], event["tid"]) == thread
    ]
    frames, counted_until = [0.0] * (len(starts) + 1), 0
    for event in sorted(scripts, key=lambda event: (event["ts"], -event["dur"])):
        if event["ts"] >= counted_until:  # otherwise it lies within the one before
            frames[bisect_right(starts, event["ts"])] += event.get("tdur", event["dur"]) / 1000
            counted_until = event["ts"] + event["dur"]
    return frames[1:-1]
