import csv
import json

from playwright.sync_api import expect

from npuscope.demo.capture.work import Allocation, Kernel
from npuscope.demo.capture.write import write_capture
from scripts.browser import settle
from tests.synthetic.graph_writer import write_om
from tests.synthetic.plan_builder import PlanBuilder, at

HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;"


def test_the_overview_links_to_the_longest_gap(tab, demo, ask):
    gap = ask("/gaps")["items"][0]
    page = tab.view(demo)
    expect(page.get_by_role("region", name="Step time").get_by_role("row", name="Slowest")).to_contain_text("Rank 1")
    page.get_by_role("region", name="Longest idle gaps").get_by_role("link").first.click()
    expect(page.get_by_role("region", name="Selection")).to_contain_text(gap["task"]["name"])
    start, end = tab.window()
    assert start < gap["start_ns"] < gap["start_ns"] + gap["duration_ns"] < end < start + 3 * gap["duration_ns"]
    page.go_back()
    expect(page.get_by_role("region", name="Top operators")).to_be_visible()


def test_operators_sort_filter_and_download_what_is_shown(tab, demo, ask):
    page = tab.view(demo, "operators")
    page.get_by_role("button", name="By name").click()
    page.get_by_label("Filter by kernel name").fill("mlp")
    page.get_by_role("button", name="Mean").click()
    names = [row["name"] for row in ask("/operators", by="name", name="mlp", sort="-mean_ns")["items"]]
    expect(page.locator("td.name")).to_have_text(names)
    download = tab.download("CSV")
    assert download.suggested_filename == "Demo (synthetic)-operators.csv"
    assert [row["name"] for row in csv.DictReader(download.path().read_text("utf-8-sig").splitlines())] == names
    tab.reload()
    expect(page.locator("td.name")).to_have_text(names)


def test_compare_two_runs(tab, upload, tmp_path):
    for name, duration in (("before", 10_000), ("after", 15_000)):
        write_capture(tmp_path / name, [Kernel("up", "MatMul", duration_ns=duration), Kernel("bias", "Add")], 2)
    base, _ = upload(tmp_path / "before"), upload(tmp_path / "after")
    page = tab.view(base)
    page.get_by_role("link", name="Compare").click()
    page.get_by_label("Candidate").select_option(index=1)
    operators = page.get_by_role("region", name="Operators")
    expect(operators.get_by_role("row", name="MatMul")).to_contain_text("+50.0%")
    expect(operators.get_by_role("row", name="Add")).to_contain_text("Same")
    page.get_by_role("button", name="Swap the sides").click()
    expect(operators.get_by_role("row", name="MatMul")).to_contain_text("\N{MINUS SIGN}33.3%")
    page.get_by_label("Filter operators").fill("add")
    expect(operators.locator("td.name")).to_have_text(["Add"])
    assert tab.download("Parquet").path().read_bytes().startswith(b"PAR1")


def test_hostile_names_stay_text_in_every_view(tab, upload, tmp_path):
    folder, name = tmp_path / "<b>bold<b>", HOSTILE
    work = [Kernel(name, name, operator=name, call_stack="<img src=x>")] * 2
    write_capture(folder, work, allocations=[Allocation(4096, 0, 1)], framework=True)
    plan = PlanBuilder(name)
    plan.add(f"{name} 2", at(0, 128), type=name, reads=[plan.add(name, at(0, 128), attrs={name: name})])
    write_om(folder / "<img src=x>.om", [plan.model(4096)])
    profile = upload(folder)
    views = ("", "timeline?task=0", "operators", "memory?buffer=0", "checks", "graph?node=0", "report")
    places = [*(f"#/profiles/{profile}/{view}" for view in views), f"#/compare?base={profile}&candidate={profile}"]
    for place in places:
        page = tab.open(place)
        expect(page.locator("main")).to_contain_text("<img src=x")
        assert page.locator("main img, b").count() == 0
    expect(tab.open("").get_by_role("link", name="<b>bold<b>")).to_be_visible()


def test_empty_views_say_why_and_bad_links_say_what_is_wrong(tab, upload, tmp_path):
    (tmp_path / "trace.json").write_text(json.dumps([{"ph": "X", "name": "a", "ts": 5, "dur": 9, "pid": 1, "tid": 1}]))
    profile = upload(tmp_path)
    tab.expect_refusal(404)
    for view, words in {
        "operators": "No device tasks",
        "memory": "profile_memory",
        "checks": "No compiled graph",
        "graph": "No compiled graph",
        "timeline?slice=7&window=9,x&pin=99&range=5": "no slice 7",
        "nowhere": "no such view",
    }.items():
        expect(tab.view(profile, view).locator("main")).to_contain_text(words)
    expect(tab.view("gone").get_by_role("alert")).to_contain_text("There is no profile")


def test_the_theme_follows_the_system_until_it_is_chosen(tab, demo):
    tab.page.emulate_media(color_scheme="dark")
    page = tab.view(demo, "timeline")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.get_by_role("button", name="Switch between light and dark").click()
    settle(page)
    assert tab.pixels_of("Timeline lanes", "surface") > 100_000
    tab.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "light")
