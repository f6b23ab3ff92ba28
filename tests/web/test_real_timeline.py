"""The timeline on a real capture, whose deep stacks, many counters and tiny slices the demo lacks."""

import re

import pytest
from playwright.sync_api import expect

from scripts.browser import settle
from tests.corpus import needs_corpus
from tests.web.test_timeline import LANES, panel, point_at

pytestmark = needs_corpus

STRIP = "Activity over the whole profile"


@pytest.fixture
def tracks(ask_real):
    return ask_real("/tracks")["items"]


@pytest.fixture
def kernel(ask_real):
    """On the second rank, whose lanes start far below the screen."""
    longest = ask_real("/tasks", op_type="Conv2D", rank=1, sort="-duration_ns")["items"][0]
    return ask_real(f"/tasks/{longest['id']}")


@pytest.fixture
def timeline(tab, two_ranks):
    def open_at(**params):
        texts = {key: ",".join(map(str, value)) if type(value) is tuple else value for key, value in params.items()}
        return tab.view(two_ranks, "timeline?" + "&".join(f"{key}={text}" for key, text in texts.items()))

    return open_at


def around(task):
    return task["start_ns"] - 2 * task["duration_ns"], task["start_ns"] + 3 * task["duration_ns"]


def label(page, track):
    """The name beside a lane, and the lane's height."""
    where = f"Rank {track['rank']} · {track['process']} · {track['name']}"
    return page.locator(".lane").filter(has=page.locator(f'[title^="{where}"]'))


def assert_in_view(tab, track):
    settle(tab.page)
    expect(label(tab.page, track)).to_have_count(1)
    lane, canvas = label(tab.page, track).bounding_box(), tab.canvas(LANES).bounding_box()
    assert canvas["y"] <= lane["y"] <= canvas["y"] + canvas["height"] - 20
    assert lane["height"] >= 20


def assert_selected(page, name):
    expect(panel(page).get_by_role("heading", level=2)).to_have_text(name)
    settle(page)


def drag_across(tab, row):
    box, canvas = row.bounding_box(), tab.canvas(LANES).bounding_box()
    tab.page.mouse.move(canvas["x"] + 300, box["y"] + 10)
    tab.page.mouse.down()
    tab.page.mouse.move(canvas["x"] + 600, box["y"] + 12, steps=2)
    tab.page.mouse.up()
    settle(tab.page)
    return [int(track) for track in tab.state()["lanes"].split(",")]


def test_a_shared_link_shows_its_slice_in_a_shorter_window(tab, timeline, tracks, kernel):
    page = timeline(task=kernel["id"])
    assert_selected(page, kernel["name"])
    assert "y" in tab.state()
    page.set_viewport_size({"width": 1280, "height": 520})
    tab.reload()
    assert_selected(page, kernel["name"])
    assert_in_view(tab, tracks[kernel["track"]])


def test_a_link_to_a_range_shows_its_lane(tab, timeline, tracks, kernel):
    timeline(range=(130_000_000, 160_000_000), lanes=kernel["track"])
    assert_in_view(tab, tracks[kernel["track"]])


def test_a_link_to_a_task_keeps_its_window(tab, timeline, tracks, kernel):
    assert_selected(timeline(task=kernel["id"], window=(100_000_000, 200_000_000)), kernel["name"])
    assert tab.window() == (100_000_000, 200_000_000)
    assert_in_view(tab, tracks[kernel["track"]])


def test_a_link_to_a_gap_marks_it(tab, two_ranks, ask_real):
    gap = ask_real("/gaps")["items"][0]
    page = tab.view(two_ranks)
    page.get_by_role("region", name="Longest idle gaps").get_by_role("link").first.click()
    assert_selected(page, gap["task"]["name"])
    assert tab.state()["range"] == f"{gap['start_ns']},{gap['start_ns'] + gap['duration_ns']}"
    assert tab.pixels_of(LANES, "accent") > 20


def test_the_panel_leaves_a_low_selection_in_view_and_a_double_click_zooms(tab, timeline, tracks, kernel):
    window = (kernel["start_ns"] - 20 * kernel["duration_ns"], kernel["start_ns"] + 20 * kernel["duration_ns"])
    page = timeline(window=window, run=1)
    lane = label(page, tracks[kernel["track"]])

    def bring_low():
        page.locator(".lanes").evaluate("(lanes, by) => lanes.scrollBy(0, by)", lane.bounding_box()["y"] - 740)
        settle(page)

    bring_low()
    drag_across(tab, lane)
    assert_in_view(tab, tracks[kernel["track"]])
    page.keyboard.press("Escape")
    settle(page)
    bring_low()
    page.mouse.move(point_at(tab, kernel["start_ns"] + kernel["duration_ns"] / 2, window)[0], 752)
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        assert_selected(page, kernel["name"])
    assert tab.window() == pytest.approx(around(kernel), abs=2)
    assert_in_view(tab, tracks[kernel["track"]])


def test_pinned_lanes_scroll_and_stay_clear_of_the_panel(tab, timeline, tracks, kernel):
    deep = [track["id"] for track in tracks if 8 <= track["depths"] <= 14]
    page = timeline(pin=(*deep, kernel["track"]), task=kernel["id"])
    assert_selected(page, kernel["name"])
    assert_in_view(tab, tracks[kernel["track"]])
    page.mouse.move(600, tab.canvas(LANES).bounding_box()["y"] + 30)
    page.mouse.wheel(0, -2000)
    expect(label(page, tracks[deep[0]])).to_be_visible()
    assert_in_view(tab, tracks[deep[0]])


def test_a_range_has_a_total_and_says_what_it_cuts(timeline, ask_real):
    longest = ask_real("/tasks", sort="-duration_ns")["items"][0]
    start, track = longest["start_ns"] + 1_000_000, ask_real(f"/slices/{longest['slice']}")["track"]
    page = timeline(range=(start, start + 10_000_000), lanes=track)
    for words in ("Total: 10.00 ms in 1 slice", "The range cuts 1 slice", "10.00 ms cut from 79.09 ms"):
        expect(panel(page)).to_contain_text(words)


def test_a_drag_on_a_counter_or_a_heading_selects_only_its_lanes(tab, timeline, tracks):
    counter = next(track for track in tracks if track["name"] == "PyTorch allocator active")
    page = timeline(pin=counter["id"])
    assert drag_across(tab, label(page, counter)) == [counter["id"]]
    expect(panel(page).get_by_role("row", name=counter["name"])).to_contain_text("MiB")
    python = [track["id"] for track in tracks if (track["rank"], track["process"]) == (0, "Python")]
    assert drag_across(tab, page.get_by_role("button", name="Python", exact=True)) == python


def test_next_and_previous_start_from_where_the_user_is(tab, timeline, ask_real):
    matches = ask_real("/search", q="Conv2D", limit=1000)["items"]
    page = timeline(q="Conv2D", window=(128_000_000, 130_000_000))
    for button, pick in (("Next", lambda seen: seen[0]), ("Previous", lambda seen: seen[-1])):
        with page.expect_request("**/slices/*"):
            page.get_by_role("button", name="Next match").click()
        settle(page)
        # The strip takes the window to the middle of the matches, or to the end.
        whole = ask_real("")["duration_ns"]
        time = matches[len(matches) // 2]["start_ns"] if button == "Next" else whole * 0.95
        tab.canvas(STRIP).click(position={"x": time / whole * tab.canvas(STRIP).bounding_box()["width"], "y": 20})
        start, end = tab.window()
        ahead = [one for one in matches if (one["start_ns"] >= start if button == "Next" else one["start_ns"] < end)]
        page.get_by_role("button", name=f"{button} match").click()
        expect(page.get_by_text(f"{matches.index(pick(ahead)) + 1} of {len(matches)}")).to_be_visible()
        settle(page)


def test_zoomed_out_every_match_is_coloured_and_on_the_strip(tab, timeline, tracks, ask_real, kernel):
    lane = tracks[kernel["track"]]
    page = timeline(q="ReduceSum", pin=lane["id"])
    expect(page.get_by_text("matches")).to_be_visible()
    settle(page)
    whole = ask_real("")["duration_ns"]
    places = [one["start_ns"] / whole for one in ask_real("/search", q="ReduceSum", track=lane["id"])["items"]]
    assert len(places) >= 10
    hues = [f"hue-{hue}" for hue in range(12)]
    for canvas, y, colours in ((LANES, 10, hues), (STRIP, 44, ["match"])):
        width, coloured = tab.canvas(canvas).bounding_box()["width"], tab.columns_of(canvas, y, colours)
        assert 0 < len(coloured) < width / 5
        assert all(min(abs(x - place * width) for x in coloured) <= 2 for place in places)


def test_from_a_launch_the_way_goes_on_to_the_python_operator(timeline, kernel):
    page = timeline(task=kernel["id"])
    page.get_by_role("button", name="Go to launch").click()
    assert_selected(page, "Node@launch")
    page.get_by_role("button", name="Go to operator").click()
    assert_selected(page, kernel["operator"]["name"])
    assert kernel["operator"]["name"].startswith("aten::")
    page.keyboard.press("[")
    assert_selected(page, kernel["host_calls"][kernel["host_calls"].index(kernel["operator"]) + 1]["name"])


def test_every_press_of_a_held_key_moves_one_slice_until_the_row_ends(tab, timeline, ask_real, kernel):
    row = [one["id"] for one in ask_real("/search", q="", track=kernel["track"], limit=1000)["items"]]
    page = timeline(slice=row[5])
    hold = "([key, times]) => { while (times--) dispatchEvent(new KeyboardEvent('keydown', { key })) }"
    for key, times, stop in ((".", 30, row[35]), (",", 40, row[0])):
        page.evaluate(hold, [key, times])
        expect(page).to_have_url(re.compile(rf"slice={stop}\b"))
