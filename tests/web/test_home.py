import re

from playwright.sync_api import expect

from npuscope.demo.capture.work import Kernel
from npuscope.demo.capture.write import write_capture
from scripts.browser import settle
from tests.live import live_server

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


def test_an_upload_that_cannot_be_read_says_why(tab):
    page = tab.open("")
    rubbish = {"name": "holiday.jpg", "mimeType": "image/jpeg", "buffer": b"\xff\xd8 not a profile"}
    page.locator("input[type=file][multiple]").set_input_files(rubbish)
    expect(page.get_by_role("list", name="Uploads").get_by_role("alert")).to_contain_text("holiday.jpg")
    page.get_by_role("link", name="holiday.jpg").click()
    expect(page.get_by_role("alert")).to_contain_text("This upload could not be decoded")


def test_tokens_sign_in_stay_out_of_addresses_and_limit_what_is_done(tab, tmp_path):
    write_capture(tmp_path / "private", WORK)
    with live_server(tmp_path / "data", env={"NPUSCOPE_TOKEN": "f+ull", "NPUSCOPE_READ_TOKEN": "reader"}) as guarded:
        tab.url, addresses = guarded.url, []
        tab.page.on("request", lambda request: addresses.append(request.url.partition("#")[0]))
        tab.expect_refusal("40[13]")
        page = tab.open("")
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("did not accept")

        tab.open("#token=f+ull")
        expect(page.get_by_text("No profiles yet")).to_be_visible()
        expect(page.get_by_text("msprof --output")).to_be_visible()
        assert "token" not in page.url
        page.locator("input[webkitdirectory]").set_input_files(tmp_path / "private")
        page.get_by_role("link", name="Operators", exact=True).click()
        page.reload()
        page.get_by_role("button", name="Sign out").click()

        page.get_by_label("Token").fill("reader")
        page.keyboard.press("Enter")
        assert "MatMul" in tab.download("CSV").path().read_text()
        page.get_by_role("link", name="npuscope").click()
        page.get_by_role("button", name="Delete private").click()
        page.get_by_role("button", name="Delete", exact=True).click()
        expect(page.get_by_role("dialog")).to_contain_text("read-only")
        settle(page)
        assert not [address for address in addresses if "ull" in address or "reader" in address]
