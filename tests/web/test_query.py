"""The Query view."""

from playwright.sync_api import expect


def run(page, query):
    page.get_by_role("textbox", name="SQL").fill(query)
    page.keyboard.press("Control+Enter")


def test_a_recipe_leads_to_the_timeline_and_back(tab, demo, ask):
    page = tab.view(demo, "query")
    result = page.get_by_role("region", name="Result")
    expect(result).to_contain_text(ask("/operators")["items"][0]["op_type"])
    page.get_by_role("combobox", name="Recipes").select_option(label="The slowest kernels, with their shapes")
    expect(result).to_contain_text("20 rows")
    assert len(tab.download("CSV").path().read_text().splitlines()) == 21
    assert "ORDER BY duration_ns" in tab.state()["q"]
    result.get_by_role("link").first.click()
    (slowest,) = ask("/tasks", kind="compute", sort="-duration_ns", limit=1)["items"]
    assert tab.state()["slice"] == str(slowest["slice"])
    page.go_back()
    expect(result).to_contain_text("20 rows")


def test_mistakes_markup_and_long_results(tab, demo):
    page = tab.view(demo, "query")
    tab.expect_refusal(400)
    run(page, "SELECT nmae FROM tasks")
    expect(page.get_by_role("alert")).to_contain_text("LINE 1: SELECT nmae")
    run(page, "SELECT '<img src=x>' AS \"<b>\" FROM range(5000)")
    result = page.get_by_role("region", name="Result")
    expect(result).to_contain_text("The first 1,000 rows")
    expect(result.locator("td").first).to_have_text("<img src=x>")
    run(page, "SELECT sum(hash(range)) FROM range(1000000000000000)")
    page.get_by_role("button", name="Stop").click()
    expect(page.get_by_text("The query was stopped")).to_be_visible()


def test_a_table_shows_its_columns_and_rows(tab, demo, ask):
    page = tab.view(demo, "query")
    tables = page.get_by_role("region", name="Tables")
    tables.get_by_text("operators", exact=True).click()
    expect(tables).to_contain_text("p99_ns")
    tables.get_by_role("button", name="Show its first rows").click()
    expect(page.get_by_role("region", name="Result")).to_contain_text("longest_task")
