from playwright.sync_api import expect

from scripts.browser import settle
from tests.synthetic.training_exports import write_exports
from tests.synthetic.training_job import Job, simulate

BAND, LANES = "Causes along the critical path", "Timeline lanes"


def test_the_path_is_drawn_described_selected_and_kept_in_the_link(tab, api, upload, tmp_path):
    profile = upload(write_exports(tmp_path / "job", simulate(Job(ranks=1)), level=1))
    row = api.get(f"/profiles/{profile}/critical-path?cause=compute&sort=-duration_ns").json()["items"][0]
    start, length = row["start_ns"], row["duration_ns"]
    page = tab.view(profile, f"timeline?window={start - length},{start + 2 * length}&run={row['run']}")
    expect(tab.canvas(BAND)).to_be_hidden()
    plain = tab.pixels_of(LANES, "accent")

    page.get_by_role("combobox", name="Critical path").select_option(index=1)
    settle(page)
    assert tab.pixels_of(BAND, "cause-compute") > 1000
    tab.canvas(BAND).hover()
    expect(page.get_by_role("tooltip")).to_contain_text(row["name"])
    assert tab.pixels_of(LANES, "accent") > plain + 300
    tab.canvas(BAND).click()
    expect(page.get_by_role("region", name="Selection").get_by_role("heading", level=2)).to_have_text(row["name"])
    assert (tab.state()["path"].split(",")[0], tab.state()["slice"]) == ("0", str(row["slice"]))

    tab.reload()
    expect(tab.canvas(BAND)).to_be_visible()
    page.get_by_role("combobox", name="Critical path").select_option(index=0)
    expect(tab.canvas(BAND)).to_be_hidden()
    assert "path" not in tab.state()
