from playwright.sync_api import expect

from npuscope.demo.loading import SERVING_ID
from scripts.browser import settle


def test_a_module_leads_to_its_kernels_and_the_roofline(tab, demo, ask):
    page = tab.view(demo, "operators")
    page.get_by_role("button", name="By module").click()
    module = ask("/operators", by="module")["items"][0]["name"]
    expect(page.locator("td.name").first).to_have_text(module)
    page.locator("td.name a").first.click()
    expect(page.locator("td.name")).to_have_text([row["name"] for row in ask("/operators", module=module)["items"]])
    page.get_by_role("button", name="Roofline").click()
    settle(page)
    assert tab.pixels_of("Roofline", "muted") > 100


def test_a_frame_zooms_and_leads_to_the_timeline(tab, demo):
    page = tab.view(demo, "flame")
    page.get_by_label("Flame graph").click(position={"x": 30, "y": 19 * 3 + 9})
    functions = page.get_by_role("region", name="Functions")
    expect(functions.get_by_role("heading")).to_have_text("encoder")
    page.get_by_label("Search frames").fill("softmax")
    expect(functions.locator("td.name")).to_have_text(["SoftmaxV2", "aten::softmax"])
    tab.reload()
    functions.get_by_role("link", name="Show on the timeline").click()
    expect(page.get_by_role("region", name="Selection")).to_contain_text("encoder")


def test_prefill_and_decode_are_apart(tab):
    card = tab.view(SERVING_ID).get_by_role("region", name="From step to step")
    expect(card.get_by_role("row", name="Decode")).to_contain_text("1,170")
    expect(card.get_by_role("row", name="Prefill")).to_contain_text("29")
    assert tab.pixels_of("Step time by step", "communication") > 30


def test_two_ranks_are_compared_by_range(tab, demo):
    page = tab.open(f"#/compare?base={demo}&candidate={demo}&base_rank=0")
    page.get_by_label("Rank of the second side").select_option("Rank 1")
    page.get_by_role("button", name="By range").click()
    expect(page.get_by_role("region", name="Operators").get_by_role("row", name="encoder")).to_contain_text("+1")
