"""Compare, Operators and the Overview on real captures, and every view in a narrow window."""

import pytest
from playwright.sync_api import expect

from scripts.browser import settle
from tests.corpus import CORPUS, needs_corpus

pytestmark = needs_corpus

CUT_OFF = """(elements) => elements.filter((element) => {
  const frame = element.closest(".table:not(.sheet *), .scrolls, .card") ?? document.body;
  const [own, outer] = [element, frame].map((one) => one.getBoundingClientRect());
  return own.right > Math.min(outer.right, innerWidth) + 1 || own.left < outer.left - 1;
}).map((element) => element.textContent)"""


def cut_off(elements):
    """The texts of those that are not wholly in view from left to right."""
    assert elements.count()
    return elements.evaluate_all(CUT_OFF)


@pytest.fixture(scope="module")
def model(api):
    content = (CORPUS / "graphs/nanotrack-head.om").read_bytes()
    return api.post("/profiles?wait=true&filename=head.om", content=content).raise_for_status().json()["id"]


def test_swapping_the_sides_keeps_the_grouping_and_the_filter(tab, two_ranks, demo):
    page = tab.open(f"#/compare?base={two_ranks}&candidate={demo}&base_rank=1")
    page.get_by_role("button", name="By name").click()
    page.get_by_label("Filter operators").fill("conv2d1")
    names = page.get_by_role("region", name="Operators").locator("td.name")
    expect(names.filter(has_not_text="conv2d1")).to_have_count(0)
    shown = names.all_inner_texts()
    page.get_by_role("button", name="Swap the sides").click()
    settle(page)
    assert tab.state() == {"base": demo, "candidate": two_ranks, "candidate_rank": "1", "by": "name", "q": "conv2d1"}
    expect(page.get_by_label("Base").locator(":checked")).to_contain_text("Demo")
    expect(page.get_by_label("Filter operators")).to_have_value("conv2d1")
    assert sorted(names.all_inner_texts()) == sorted(shown) != []


def test_arrow_keys_go_through_the_profiles_to_compare(tab, two_ranks):
    page = tab.open(f"#/compare?base={two_ranks}")
    page.get_by_label("Candidate").focus()
    for _ in range(2):
        page.keyboard.press("ArrowDown")
        settle(page)
        expect(page.get_by_label("Candidate")).to_be_focused()
    assert page.get_by_label("Candidate").evaluate("field => field.selectedIndex") == 2


def test_a_linked_step_that_the_profile_lacks_is_shown_and_can_be_cleared(tab, two_ranks):
    page = tab.view(two_ranks, "operators?step=3")
    expect(page.get_by_label("Step").locator(":checked")).to_have_text("Step 3 (not here)")
    page.get_by_label("Step").select_option("All steps")
    expect(page.get_by_role("link", name="Conv2D", exact=True)).to_be_visible()


def test_top_operators_says_that_it_sums_the_ranks(tab, two_ranks):
    expect(tab.view(two_ranks).get_by_role("region", name="Top operators")).to_contain_text("Summed over 2 ranks")


def test_at_800_pixels_tabs_totals_and_controls_are_in_view(tab, two_ranks, demo):
    page = tab.page
    page.set_viewport_size({"width": 800, "height": 700})
    for profile in (two_ranks, demo):
        tab.view(profile)
        assert cut_off(page.locator(".top a")) == []
        assert cut_off(page.get_by_role("region", name="Step time").locator("td")) == []
    for place in ("", f"#/compare?base={two_ranks}&candidate={demo}"):
        assert cut_off(tab.open(place).locator("main :is(td, select, button):visible")) == []
    assert page.get_by_label("Base").bounding_box()["width"] > 150
    page.set_viewport_size({"width": 1280, "height": 700})
    assert cut_off(tab.view(demo, "report").locator(".top a")) == []


@pytest.mark.parametrize("width", [800, 1024])
def test_the_graph_shows_whole_offsets_in_a_narrow_window(tab, api, model, width):
    tab.page.set_viewport_size({"width": width, "height": 700})
    nodes = api.get(f"/profiles/{model}/graphs/0/nodes", params={"type": "Conv2D", "limit": 1000}).json()["items"]
    page = tab.view(model, f"graph?node={max(nodes, key=lambda node: len(node['name']))['id']}")
    expect(page.locator(".details")).to_contain_text("weights +")
    assert cut_off(page.locator(".details td.number")) == []
