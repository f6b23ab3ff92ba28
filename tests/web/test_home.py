import re
from urllib.parse import parse_qs, urlsplit

from playwright.sync_api import expect

from npuscope.demo.capture.work import Kernel
from npuscope.demo.capture.write import write_capture
from scripts.browser import settle
from tests.web.decoding import STATUS, still_decoding

WORK = [Kernel("projection", "MatMul"), Kernel("bias", "Add")]


def test_choosing_a_folder_uploads_it_and_opens_its_overview(tab, tmp_path):
    write_capture(tmp_path / "chosen", WORK, 3)
    page = tab.open("")
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a folder").click()
    chooser.value.set_files(tmp_path / "chosen")
    expect(page.get_by_role("region", name="Top operators")).to_contain_text("MatMul")
    expect(page.get_by_role("heading", level=1)).to_have_text("chosen")
    expect(page.get_by_role("region", name="Step time")).to_contain_text("Step 3")


def test_dropping_a_folder_keeps_its_paths_however_many_files_it_has(tab, api, tmp_path):
    folder = tmp_path / "dropped"
    write_capture(folder, WORK)
    for number in range(120):
        (folder / f"note{number}.md").write_text(f"note {number}")
    page = tab.open("")
    drag = {"x": 600, "y": 150, "data": {"items": [], "files": [str(folder)], "dragOperationsMask": 1}}
    session = page.context.new_cdp_session(page)
    for phase in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": phase, **drag})
    expect(page).to_have_url(re.compile("#/profiles/"))
    reported = api.get(f"/profiles/{page.url.rpartition('/')[2]}/report").json()["files"]
    sent = {str(path.relative_to(tmp_path)) for path in folder.rglob("*") if path.is_file()}
    assert {file["path"] for file in reported} == sent


def test_search_rename_and_delete(tab, api, upload, tmp_path):
    write_capture(tmp_path / "draft", WORK)
    profile = upload(tmp_path / "draft")
    page = tab.open("")
    page.get_by_label("Search profiles").fill("draft")
    expect(page.locator("tbody tr")).to_have_count(1)
    page.get_by_role("button", name="Rename draft").click()
    page.keyboard.type("second draft\n")
    page.get_by_role("button", name="Delete second draft").click()
    page.get_by_role("button", name="Cancel").click()
    assert api.get(f"/profiles/{profile}").json()["name"] == "second draft"
    page.get_by_role("button", name="Delete second draft").click()
    page.get_by_role("button", name="Delete", exact=True).click()
    expect(page.get_by_text("No profile has that in its name")).to_be_visible()
    assert api.get(f"/profiles/{profile}").status_code == 404


def test_an_upload_that_cannot_be_read_has_a_report_a_download_and_a_delete(tab, api):
    page = tab.open("")
    files = [{"name": f"holiday{day}.jpg", "mimeType": "image/jpeg", "buffer": b"\xff\xd8 no"} for day in range(9)]
    page.locator("input[type=file][multiple]").set_input_files(files)
    expect(page.get_by_role("list", name="Uploads").get_by_role("alert")).to_contain_text("holiday0.jpg")
    page.get_by_role("button", name="Cancel or dismiss").click()
    page.get_by_role("row", name="Failed").first.get_by_role("link").click()
    expect(page.get_by_role("alert")).to_contain_text("This upload could not be decoded")
    expect(page.get_by_role("region", name="Files").locator("td.name")).to_have_text([file["name"] for file in files])
    assert b"holiday8.jpg" in tab.download("The upload").path().read_bytes()
    profile = page.url.rpartition("/")[2]
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page).to_have_url(re.compile("#/$"))
    assert api.get(f"/profiles/{profile}").status_code == 404


def test_cancelling_while_it_decodes_leaves_no_profile(tab, api, tmp_path):
    write_capture(tmp_path / "unwanted", WORK)
    page = tab.open("")
    page.route(STATUS, still_decoding)
    page.locator("input[webkitdirectory]").set_input_files(tmp_path / "unwanted")
    expect(page.get_by_role("list", name="Uploads")).to_contain_text("Decoding")
    with page.expect_response(lambda reply: reply.request.method == "DELETE"):
        page.get_by_role("button", name="Cancel or dismiss").click()
    assert api.get("/profiles", params={"name": "unwanted"}).json()["total"] == 0


def test_a_link_to_a_deleted_profile_and_a_blank_name_get_plain_words(tab, api, upload, tmp_path):
    write_capture(tmp_path / "short-lived", WORK)
    profile = upload(tmp_path / "short-lived")
    page = tab.open("")
    page.get_by_role("button", name="Rename short-lived").click()
    page.keyboard.type("   \n")
    expect(page.get_by_role("alert")).to_have_text("Type a name for the profile.")
    tab.expect_refusal(404)
    for gone in ("0123456789ab", profile):
        tab.view(profile, "report")
        api.delete(f"/profiles/{gone}")
        expect(tab.view(gone).get_by_role("alert")).to_contain_text("may have been deleted")
        expect(page.locator("body")).not_to_contain_text(re.compile("short-lived|Timeline|api/v1"))


def test_back_finds_the_rows_and_the_place_in_the_list(tab, api, demo):
    """The list is made long in the replies, as 250 uploads would take a minute."""
    profile = api.get(f"/profiles/{demo}").json()

    def long_list(route):
        first = int(parse_qs(urlsplit(route.request.url).query).get("cursor", ["0"])[0])
        items = [profile | {"name": f"copy {number}"} for number in range(first, min(first + 100, 250))]
        route.fulfill(json={"items": items, "total": 250, "next": str(first + 100) if first < 200 else None})

    tab.page.route(re.compile(r"/profiles\?"), long_list)
    page = tab.open("")
    page.get_by_role("button", name="Show more").click()
    row = page.get_by_role("link", name="copy 170", exact=True)
    row.scroll_into_view_if_needed()
    place = row.bounding_box()
    row.click()
    expect(page.get_by_role("region", name="Top operators")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("200 of 250")).to_be_attached()
    settle(page)
    assert row.bounding_box() == place
