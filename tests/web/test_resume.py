"""The page's uploads through a proxy that cuts their connections."""

import os
import re
import threading

import pytest
from playwright.sync_api import expect

from npuscope.limits import MIB
from tests.proxy import proxy_to
from tests.reliability.watching import until
from tests.samples import padded_trace

SIZE = 32 * MIB
CONTENT = padded_trace(SIZE)


@pytest.fixture
def proxy(tab, server, api):
    for unfinished in api.get("/uploads").json()["uploads"]:
        api.delete(f"/uploads/{unfinished['key']}")
    with proxy_to(server.url) as started:
        tab.url = started.url
        tab.expect_refusal("(net::ERR_|409)")
        tab.open("")
        yield started


@pytest.fixture
def file(tmp_path):
    (tmp_path / "trace.json").write_bytes(CONTENT)
    return tmp_path / "trace.json"


def choose(tab, file):
    tab.page.locator("input[type=file][multiple]").set_input_files(file)


def stored(tab, api):
    expect(tab.page).to_have_url(re.compile("#/profiles/"))
    return api.get(f"/profiles/{tab.page.url.rpartition('/')[2]}/upload").content


def held(api):
    return sum(unfinished["offset"] for unfinished in api.get("/uploads").json()["uploads"])


def stall_halfway(tab, proxy, file):
    """Starts an upload. Its connection hangs until the event that this returns is set."""
    cut = threading.Event()
    proxy.cuts, proxy.on_cut = [proxy.sent + SIZE // 2], lambda: cut.wait(60)
    choose(tab, file)
    until(lambda: not proxy.cuts)
    return cut


def test_an_upload_goes_on_after_each_cut_and_a_lost_reply_makes_no_second_profile(tab, api, proxy, file):
    proxy.cuts, proxy.replies_to_lose = [SIZE // 4, SIZE // 2, SIZE * 9 // 10], 1
    before = api.get("/profiles").json()["total"]
    choose(tab, file)
    assert stored(tab, api) == CONTENT
    assert (proxy.cuts, proxy.replies_to_lose, proxy.sent < SIZE * 1.4) == ([], 0, True)
    assert api.get("/profiles").json()["total"] == before + 1


@pytest.mark.parametrize("changed", [False, True])
def test_choosing_the_file_in_a_new_tab_resumes_unless_it_changed(tab, api, proxy, file, changed):
    cut, context = stall_halfway(tab, proxy, file), tab.page.context
    tab.page.close()
    cut.set()
    until(lambda: held(api) > SIZE * 0.4)
    times, content = file.stat(), padded_trace(SIZE, seed=int(changed))
    file.write_bytes(content)
    os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
    tab.page, proxy.sent = context.new_page(), 0
    tab.open("")
    choose(tab, file)
    assert stored(tab, api) == content
    assert proxy.sent > SIZE if changed else proxy.sent < SIZE * 0.6


def test_a_file_that_changes_during_the_upload_is_named(tab, proxy, file):
    cut = stall_halfway(tab, proxy, file)
    file.write_bytes(padded_trace(SIZE, seed=1))
    os.utime(file, (1, 1))
    cut.set()
    expect(tab.page.get_by_role("alert")).to_contain_text("trace.json changed")


def test_cancelling_removes_the_upload_from_the_server(tab, api, proxy, file):
    cut = stall_halfway(tab, proxy, file)
    until(lambda: api.get("/uploads").json()["uploads"])
    tab.page.get_by_role("button", name="Cancel or dismiss").click()
    until(lambda: not api.get("/uploads").json()["uploads"])
    cut.set()
