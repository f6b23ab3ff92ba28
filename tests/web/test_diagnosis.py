from playwright.sync_api import expect

from npuscope.advice.wording import duration


def test_the_overview_leads_from_the_headline_to_the_evidence(tab, demo, ask):
    diagnosis = ask("/diagnosis")
    first = diagnosis["advice"][0]
    page = tab.view(demo)
    expect(page.locator(".headline")).to_have_text(diagnosis["headline"].replace("`", ""))
    expect(page.locator(".account li")).to_have_count(2)
    shown = [one for one in diagnosis["advice"] if not one["is_minor"]][:5]
    expect(page.locator(".advice > li:visible")).to_have_count(len(shown))
    page.get_by_role("link", name=first["title"]).click()
    expect(page.get_by_role("region", name="Selection")).to_contain_text(first["evidence"]["cases"][0]["name"])


def test_dragging_a_factor_shows_the_predicted_step(tab, demo, ask):
    page = tab.view(demo)
    page.get_by_label("Cause", exact=True).select_option(label="Computing")
    for percent in (20, 150):
        page.get_by_role("slider").fill(str(percent))
        predicted = ask("/what-if", cause="compute", factor=percent / 100)["predicted_ns"]
        expect(page.get_by_label("Predicted step").locator("strong")).to_have_text(duration(predicted))
    tab.reload()
    expect(page.get_by_role("slider")).to_have_value("150")


def test_a_whole_share_does_not_touch_its_time(tab, demo):
    share = tab.view(demo).get_by_role("region", name="Step time").locator(".share").first
    gap = """share => {
      share.textContent = "100.0%";
      const [time, text] = [share.previousSibling, share.firstChild].map((node) => {
        const range = document.createRange();
        range.selectNode(node);
        return range.getBoundingClientRect();
      });
      return text.left - time.right;
    }"""
    assert share.evaluate(gap) >= 6
