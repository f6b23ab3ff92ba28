from playwright.sync_api import expect

from scripts.browser import settle
from tests.synthetic.graph_writer import write_om
from tests.synthetic.plan_builder import PlanBuilder, at
from tests.synthetic.plans import CONCAT

PLAN, CURVE = "Buffers as boxes", "Bytes in use"


def pool_of(ask, kind):
    return next(pool for pool in ask("/memory")["items"] if pool["kind"] == kind)


def click_at(tab, name, across, up=0.5):
    box = tab.canvas(name).bounding_box()
    tab.page.mouse.click(box["x"] + across * box["width"], box["y"] + (1 - up) * box["height"])


def buffer_names(page):
    return page.locator("tr[tabindex] td.name")


def test_the_sum_of_two_allocators_leads_the_overview_and_links_to_its_parts(tab, upload, tmp_path):
    path = tmp_path / "memory_record.csv"
    path.write_text(
        "Component,Timestamp(us),Total Allocated(MB),Total Reserved(MB),Device Type\n"
        "PTA,1767225600000001.000,3,4,NPU:0\nGE,1767225600000002.000,2,2,NPU:0\n"
    )
    page = tab.view(upload(tmp_path))
    page.get_by_role("link", name="Peak memory").click()
    expect(page.get_by_role("region", name="Account of")).to_contain_text("operator_memory.csv")
    expect(page.get_by_role("region", name="Account of")).not_to_contain_text("before the capture")
    page.get_by_role("link", name="GE allocator", exact=True).click()
    expect(page.get_by_role("link", name="PyTorch + GE allocators: 5")).to_be_visible()


def test_find_the_peak_and_what_is_live_elsewhere(tab, demo, ask):
    pool = ask("/memory", sort="-peak_bytes")["items"][0]
    page = tab.view(demo)
    page.get_by_role("link", name="Peak memory").click()
    side = page.get_by_role("complementary")
    expect(side).to_contain_text(f"At the peak, node {pool['peak_at']}")
    expect(side).to_contain_text(f"{pool['peak_bytes'] / 2**20:.2f} MiB")
    expect(buffer_names(page)).to_have_text([item["name"] for item in ask(f"/memory/{pool['id']}/peak")["items"]])

    click_at(tab, CURVE, 64.5 / (pool["end"] + 1))
    live = ask(f"/memory/{pool['id']}/peak", at=64)["items"]
    expect(buffer_names(page)).to_have_text([item["name"] for item in live])
    assert len(tab.download("CSV").path().read_text().splitlines()) == 1 + len(live)
    tab.reload()
    expect(side).to_contain_text("At node 64")
    page.get_by_role("button", name="Go to peak").click()
    expect(side).to_contain_text("At the peak")
    page.get_by_role("button", name="All", exact=True).click()
    page.get_by_role("button", name="Show more").click()
    expect(buffer_names(page)).to_have_count(pool["lifetime_count"])


def test_a_box_lies_at_its_nodes_and_address(tab, demo, ask):
    pool = pool_of(ask, "arena")
    buffer = ask(f"/memory/{pool['id']}/lifetimes", sort="-size_bytes")["items"][3]
    top = 2**25 + 2**24
    page = tab.view(demo, f"memory?pool={pool['id']}&addresses=0,{top}")
    across = (buffer["start"] + buffer["end"] + 1) / 2 / (pool["end"] + 1)
    click_at(tab, PLAN, across, (buffer["offset"] + buffer["size_bytes"] / 2) / top)
    expect(page.get_by_role("region", name="Selection")).to_contain_text(f"{buffer['offset']:,} to")
    assert tab.state()["buffer"] == str(buffer["id"])
    page.get_by_role("link", name=buffer["node"]).click()
    expect(page.get_by_role("article", name="Node").get_by_role("heading", level=2)).to_have_text(buffer["node"])


def test_an_allocator_has_lifetimes_and_an_account(tab, demo, ask):
    page = tab.view(demo, "memory")
    page.get_by_label("Memory pool").select_option(index=pool_of(ask, "allocator")["id"])
    expect(page.get_by_role("region", name="Account of")).to_contain_text("HCCL module")
    settle(page)
    assert sum(tab.pixels_of(PLAN, f"hue-{hue}") for hue in range(12)) > 5000
    assert tab.pixels_of(PLAN, "fault") == 0
    page.get_by_role("button", name="Never freed").click()
    kept = ask(f"/memory/{tab.state()['pool']}/lifetimes", open_ended=True)
    expect(buffer_names(page)).to_have_count(kept["total"])


def test_open_an_overlap_finding_and_see_it_in_the_plan(tab, demo, ask):
    (finding,) = ask("/findings", code="overlap")["items"]
    page = tab.view(demo)
    page.get_by_role("region", name="Failed checks").get_by_role("link", name="Open").click()
    expect(page.get_by_role("article", name="Finding")).to_contain_text(finding["message"])
    expect(page.get_by_role("region", name="Outcomes").get_by_role("row", name="overlap")).to_contain_text("Failed")
    page.get_by_role("link", name="Show in the plan").click()
    expect(page.get_by_role("region", name="Selection")).to_contain_text(finding["message"])
    settle(page)
    assert tab.pixels_of(PLAN, "fault") > 3000
    start, end = tab.window()
    assert start <= finding["blocks"][1]["first_use"] < end < start + 30
    for block in finding["blocks"]:
        expect(buffer_names(page).filter(has_text=block["tensor"]["node"])).to_have_count(1)


def test_a_finding_blames_its_port_and_nodes_link_to_their_neighbours(tab, upload, tmp_path):
    plan = PlanBuilder()
    parts = [plan.add("left", at(0, 1, 128)), plan.add("right", at(2048, 1, 128))]
    plan.add("joined", at(0, 2, 128), type="ConcatD", reads=parts, attrs=CONCAT | {"_reuse_input_on_dim_index": 0})
    write_om(tmp_path / "concat.om", [plan.model(8192)])
    page = tab.view(upload(tmp_path), "checks?code=concat-offset")
    blamed = page.get_by_role("region", name="Inputs of joined").locator("tr:has(.badge)")
    expect(blamed).to_contain_text("2,048")
    for text in ("concat.om", "synthetic_plan", "1,536 bytes"):
        expect(page.get_by_role("article", name="Finding")).to_contain_text(text)
    blamed.get_by_role("link", name="right").click()
    page.get_by_role("region", name="Outputs").get_by_role("link", name="joined").click()
    page.get_by_role("region", name="Inputs").get_by_role("link", name="left").click()
    expect(page.get_by_role("article", name="Node").get_by_role("heading", level=2)).to_have_text("left")
