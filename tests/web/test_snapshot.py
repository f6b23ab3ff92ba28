from playwright.sync_api import expect

from scripts.browser import settle
from tests.synthetic.snapshots import MIB, Allocator, training

CURVE, MAP, FLAME = "Bytes in use", "Segments with their blocks and holes", "Live bytes by call stack"


def test_the_view_opens_at_the_failed_request_and_its_charts_follow_the_cursor(tab, upload, tmp_path):
    (tmp_path / "memory.pickle").write_bytes(training(fails=True).pickled())
    page = tab.view(upload(tmp_path), "memory")
    expect(page.get_by_role("region", name="Failed request")).to_contain_text("The device is full")
    assert tab.pixels_of(CURVE, "fault") > 500
    page.get_by_role("button", name="Call stacks").click()
    settle(page)
    tab.canvas(FLAME).hover(position={"x": 5, "y": 28})
    expect(page.get_by_role("tooltip")).to_contain_text("Optimizer state, 252.1 MiB")
    page.get_by_role("button", name="Go to peak").click()
    settle(page)
    tab.canvas(FLAME).hover(position={"x": 9, "y": 28})
    expect(page.get_by_role("tooltip")).to_contain_text("Activations")
    assert tab.state()["show"] == "stacks"


def test_the_segment_map_shows_holes_and_a_block_leads_to_its_call_stack(tab, upload, tmp_path):
    allocator = Allocator(pad=0)
    allocator.allocate(8 * MIB, "/work/net.py(7): forward", "/work/run.py(1): main")
    (tmp_path / "memory.pickle").write_bytes(allocator.pickled())
    page = tab.view(upload(tmp_path), "memory?show=segments")
    expect(page.get_by_text("12.00 MiB free in 1 hole.")).to_be_visible()
    settle(page)
    assert 1.4 < tab.pixels_of(MAP, "grid") / tab.pixels_of(MAP, "hue-2") < 1.6
    tab.canvas(MAP).click(position={"x": 50, "y": 12})
    expect(page.get_by_role("list", name="Call stack").get_by_role("listitem")).to_have_text(
        ["net.py(7): forward", "run.py(1): main"]
    )


def test_shares_in_the_account_are_of_the_bytes_in_use(tab, demo, ask):
    pool = next(pool for pool in ask("/memory")["items"] if pool["kind"] == "allocator")
    peak = ask(f"/memory/{pool['id']}/peak")
    page = tab.view(demo, f"memory?pool={pool['id']}&buffer={peak['items'][0]['id']}")
    share = peak["account"]["operators"][0]["bytes"] / peak["bytes"]
    expect(page.get_by_role("region", name="Account of").get_by_role("row").nth(1)).to_contain_text(f"{share:.1%}")
    page.get_by_role("link", name="Its slice on the timeline").click()
    settle(page)
    assert tab.state()["slice"] == str(peak["items"][0]["slice"])
