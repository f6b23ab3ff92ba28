"""After a lost request, the page goes on by itself."""

import pytest
from playwright.sync_api import expect

from scripts.browser import settle
from tests.corpus import TWO_RANKS, needs_corpus
from tests.web.decoding import STATUS, still_decoding

pytestmark = needs_corpus

OUTAGE = 3
"""So many lost requests in a row outlast the quick repeats of one read."""


def test_an_upload_outlives_lost_status_polls(tab):
    page = tab.open("")
    tab.lose(STATUS, OUTAGE)
    page.locator("input[webkitdirectory]").set_input_files(TWO_RANKS)
    expect(page.get_by_role("region", name="Top operators")).to_contain_text("Conv2D")


def test_the_page_of_a_decoding_profile_outlives_lost_status_polls(tab, two_ranks):
    tab.page.route(STATUS, still_decoding)
    page = tab.view(two_ranks, "report")
    expect(page.get_by_text("Decoding, 50%")).to_be_visible()
    tab.lose(STATUS, OUTAGE)
    page.unroute(STATUS, still_decoding)
    expect(page.get_by_role("region", name="Files")).to_be_visible()


@pytest.mark.parametrize("lost", [1, OUTAGE])
def test_search_goes_on_with_the_same_text(tab, two_ranks, lost):
    page = tab.view(two_ranks, "timeline")
    tab.lose("**/search?*", lost)
    page.get_by_label("Search slices").fill("allreduce")
    expect(page.get_by_text("matches" if lost == 1 else "The server did not answer")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("status").filter(has_text="1 of")).to_be_visible()


def test_the_lanes_say_that_the_server_is_away_and_load_when_it_is_back(tab, two_ranks):
    page = tab.view(two_ranks, "timeline?window=150000000,150100000")
    tab.lose("**/timeline?*", times=None)
    page.keyboard.press("0")
    expect(page.get_by_text("The server did not answer")).to_be_visible()
    page.unroute("**/timeline?*")
    expect(page.get_by_text("The server did not answer")).to_be_hidden()
    settle(page)
    assert sum(tab.pixels_of("Timeline lanes", f"hue-{hue}") for hue in range(12)) > 20_000


def test_a_view_whose_script_was_lost_can_be_tried_again(tab, two_ranks):
    tab.lose("**/timeline/lanes.js")
    page = tab.view(two_ranks, "timeline")
    page.get_by_role("button", name="Try again").click()
    expect(tab.canvas("Timeline lanes")).to_be_visible()
