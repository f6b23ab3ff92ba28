import json
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from scripts.browser import settle

LANES = "Timeline lanes"


@pytest.fixture
def kernel(ask):
    first = ask("/tasks", name="layer_2/mlp/up", rank=0)["items"][0]
    return ask(f"/tasks/{first['id']}")


def panel(page):
    return page.get_by_role("region", name="Selection")


def point_at(tab, time, window, lane="Stream 2"):
    """The place on the screen of a time, in the first lane of that name."""
    canvas, label = tab.canvas(LANES).bounding_box(), tab.page.get_by_text(lane, exact=True).first.bounding_box()
    return canvas["x"] + (time - window[0]) / (window[1] - window[0]) * canvas["width"], label["y"] + 12


def test_zoom_to_a_kernel_follow_it_to_its_launch_and_reload_the_link(tab, api, demo, kernel):
    page = tab.view(demo, "timeline")
    middle = kernel["start_ns"] + kernel["duration_ns"] // 2
    window = (0, api.get(f"/profiles/{demo}").json()["duration_ns"])
    page.mouse.move(*point_at(tab, middle, window))
    page.keyboard.down("Control")
    for _ in range(10):
        page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    settle(page)
    zoomed = tab.window()
    assert zoomed[0] < middle < zoomed[1] < zoomed[0] + window[1] / 10

    page.mouse.move(*point_at(tab, middle, zoomed))
    expect(page.get_by_role("tooltip")).to_contain_text(kernel["name"])
    page.mouse.click(*point_at(tab, middle, zoomed))
    for fact in (kernel["name"], str(kernel["input_shapes"][0]), "aic_mac_ratio", kernel["call_stack"][0]):
        expect(panel(page)).to_contain_text(fact)

    page.get_by_role("button", name="Go to launch").click()
    launch = kernel["host_calls"][0]
    expect(panel(page).get_by_role("heading", level=2)).to_have_text(launch["name"])
    start, end = tab.window()
    assert start < launch["start_ns"] < end

    page.mouse.move(5, 5)
    settle(page)
    state, picture = tab.state(), tab.canvas(LANES).screenshot()
    tab.reload()
    assert tab.state() == state
    assert tab.canvas(LANES).screenshot() == picture
    page.keyboard.press("]")
    expect(panel(page).get_by_role("heading", level=2)).to_have_text(kernel["name"])


def test_keys_pan_and_zoom_and_only_the_visible_lanes_and_window_are_fetched(tab, demo, ask):
    page = tab.view(demo, "timeline?window=10000000,12000000")
    asked = []
    page.on("request", lambda request: asked.append(parse_qs(urlsplit(request.url).query)))
    with page.expect_request("**/timeline?*"):
        page.keyboard.down("d")
    page.keyboard.up("d")
    start, end = tab.window()
    assert start > 10_000_000
    assert end - start == pytest.approx(2_000_000, abs=2)
    page.keyboard.press("w")
    zoomed = tab.window()
    assert start < zoomed[0] < zoomed[1] < end
    assert asked
    for query in asked:
        assert int(query["end_ns"][0]) - int(query["start_ns"][0]) < 4_000_000
        assert len(query["track"][0].split(",")) < ask("/tracks")["total"] / 2
    page.keyboard.press("0")
    assert tab.window()[0] == 0


def test_it_draws_from_what_it_has_and_drops_stale_requests(tab, demo):
    page = tab.view(demo, "timeline")
    page.route("**/timeline?*", lambda route: None)  # never answered
    for event, doublings in (("request", 2), ("requestfailed", 4)):
        with page.expect_event(event):
            page.get_by_role("button", name="Zoom in").click(click_count=doublings)
    assert sum(tab.pixels_of(LANES, f"hue-{hue}") for hue in range(12)) > 5000


def test_search_steps_through_the_matches(tab, demo, ask):
    matches = ask("/search", q="head/pool")
    page = tab.view(demo, "timeline")
    page.keyboard.press("/")
    page.keyboard.type("head/pool")
    for key, position in (("Enter", 0), ("Enter", 1), ("Shift+Enter", 0), ("Shift+Enter", matches["total"] - 1)):
        with page.expect_response(f"**/slices/{matches['items'][position]['id']}"):
            page.keyboard.press(key)
        expect(page.get_by_text(f"{position + 1} of {matches['total']}")).to_be_visible()
    page.keyboard.type("no such slice")
    expect(page.get_by_text("No matches")).to_be_visible()


def test_a_dragged_range_has_statistics_and_a_window_downloads_as_a_trace(tab, demo, ask, kernel):
    window = (kernel["start_ns"] - 200_000, kernel["start_ns"] + 200_000)
    page = tab.view(demo, f"timeline?window={window[0]},{window[1]}")
    page.mouse.move(*point_at(tab, kernel["start_ns"] - 50_000, window))
    page.mouse.down()
    page.mouse.move(*point_at(tab, kernel["start_ns"] + 100_000, window), steps=3)
    page.mouse.up()
    state = tab.state()
    start, end = map(int, state["range"].split(","))
    assert (start, state["lanes"]) == (pytest.approx(kernel["start_ns"] - 50_000, abs=500), str(kernel["track"]))
    rows = ask("/range", start_ns=start, end_ns=end, track=kernel["track"])["items"]
    expect(panel(page).locator("td.name")).to_have_text([row["name"] for row in rows])
    events = json.loads(tab.download("Trace of this window").path().read_text())["traceEvents"]
    assert kernel["name"] in {event.get("name") for event in events}


def test_a_drag_on_the_ruler_takes_in_all_lanes_and_one_on_the_strip_sets_the_window(tab, demo, ask):
    page = tab.view(demo, "timeline")
    for name in ("Time ruler", "Activity over the whole profile"):
        canvas = tab.canvas(name)
        canvas.drag_to(canvas, source_position={"x": 100, "y": 10}, target_position={"x": 300, "y": 10})
    start, end = map(int, tab.state()["range"].split(","))
    assert tab.window() == (start, end)
    expect(panel(page).locator("td.name").first).to_have_text(
        ask("/range", start_ns=start, end_ns=end)["items"][0]["name"]
    )


def test_a_pinned_lane_stays_on_top_and_in_the_link(tab, demo, kernel):
    page = tab.view(demo, "timeline")
    page.get_by_text("Stream 2", exact=True).first.hover()
    page.get_by_role("button", name="Pin Stream 2").first.click()
    page.get_by_role("button", name="Rank 0", exact=True).click()
    assert tab.state()["pin"] == str(kernel["track"])
    tab.reload()
    expect(page.get_by_role("button", name="Rank 0")).to_have_attribute("aria-expanded", "false")
    pinned = page.get_by_role("button", name="Unpin Stream 2").bounding_box()
    assert pinned["y"] == tab.canvas(LANES).bounding_box()["y"]
