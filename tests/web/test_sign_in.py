import httpx
import pytest
from playwright.sync_api import expect

from tests.samples import trace_bytes

RUBBISH = {"name": "secret.jpg", "mimeType": "image/jpeg", "buffer": b"\xff\xd8 not a profile"}


@pytest.fixture(scope="module")
def private(guarded):
    url, headers = f"{guarded.url}/api/v1/profiles?wait=true&name=private", {"Authorization": "Bearer f+ull"}
    return httpx.post(url, content=trace_bytes(), headers=headers, timeout=60, trust_env=False).json()["id"]


@pytest.fixture
def page(tab, guarded, private):
    """It starts at the form. No token may appear in any address that it asks for."""
    tab.url, addresses = guarded.url, []
    tab.page.on("request", lambda request: addresses.append(request.url.partition("#")[0]))
    tab.expect_refusal(401)
    yield tab.open("")
    assert not [address for address in addresses if "ull" in address or "reader" in address]


def sign_in(page, text):
    page.get_by_label("Token").fill(text)
    page.keyboard.press("Enter")


def test_the_form_refuses_a_wrong_token_and_takes_a_pasted_link(page, guarded):
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("did not accept")
    sign_in(page, f" {guarded.url}/#token=f+ull ")
    expect(page.get_by_role("button", name="Delete private")).to_be_visible()


def test_a_stale_link_keeps_the_working_token_and_a_good_one_replaces_it(tab, page):
    tab.open("#token=f+ull")
    assert "token" not in page.url
    tab.open("#token=stale")
    expect(page.get_by_role("alert")).to_contain_text("did not accept that sign-in link")
    page.reload()
    expect(page.get_by_role("button", name="Delete private")).to_be_visible()
    expect(tab.open("#token=reader").get_by_text("read-only access")).to_be_visible()


def test_a_reader_is_offered_only_what_it_may_do(tab, page, private):
    sign_in(page, "reader")
    expect(page.get_by_role("link", name="private")).to_be_visible()
    for name in ("Choose", "Rename", "Delete"):
        expect(page.get_by_role("button", name=name)).to_have_count(0)
    expect(tab.view(private, "report").get_by_role("region", name="Files")).to_be_visible()
    expect(page.get_by_role("button", name="The upload")).to_have_count(0)
    tab.view(private, "timeline")
    assert "traceEvents" in tab.download("Trace of this window").path().read_text()


def test_upload_rows_end_with_the_session(tab, page):
    sign_in(page, "f+ull")
    page.locator("input[type=file][multiple]").set_input_files(RUBBISH)
    expect(page.locator(".uploads").get_by_role("alert")).to_contain_text("secret.jpg")
    page.get_by_role("button", name="Sign out").click()
    sign_in(page, "f+ull")
    expect(page.get_by_role("link", name="secret.jpg")).to_be_visible()
    expect(page.locator(".uploads li")).to_have_count(0)
