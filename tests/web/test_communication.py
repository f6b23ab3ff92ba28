"""The Communication view, and the timeline on one clock."""

import json

import pytest
from playwright.sync_api import expect

from scripts.browser import settle
from tests.communication.test_uploads import nccl_trace, step_times_alone
from tests.synthetic.distributed import MS, Job
from tests.synthetic.distributed_files import write_rank


@pytest.fixture
def job(upload, tmp_path):
    simulated = Job(slow_ranks={6: 2}, slow_links={(1, 4): 3})
    for rank in range(4):
        write_rank(tmp_path, simulated, rank, "summary" if rank > 1 else "pieces", rank * 9000 * MS)
    return upload(tmp_path)


def test_the_verdict_leads_to_a_collective_on_an_aligned_timeline(tab, job):
    page = tab.view(job, "communication")
    verdict = page.get_by_role("region", name="Verdict")
    for words in ("Rank 6 arrived last in 6 of 6 collectives.", "1 link is slow. Rank 1 to 4", "4 to 7 are missing"):
        expect(verdict).to_contain_text(words)
    assert min(tab.pixels_of(name, "fault") for name in ("Ranks by step", "Link matrix")) > 100

    members = page.get_by_role("region", name="hcom_allReduce")
    expect(members.get_by_role("row").nth(1)).to_contain_text("Rank 6not uploadedLast")
    members.get_by_role("link", name="Rank 3").click()
    expect(page.get_by_role("region", name="Selection")).to_contain_text("hcom_allReduce")
    settle(page)
    start, end = tab.window()
    assert (tab.state()["clocks"], end < 100 * MS) == ("aligned", True)

    page.get_by_role("button", name="As recorded").click()
    expect(page.get_by_role("button", name="As recorded")).to_have_attribute("aria-pressed", "true")
    settle(page)
    assert tab.window() == pytest.approx((start + 27_000 * MS, end + 27_000 * MS), abs=MS)


def test_the_overview_of_summaries_does_not_ask_for_step_marks(tab, upload, tmp_path):
    simulated = Job(2)
    for rank in range(2):
        write_rank(tmp_path, simulated, rank, "summary")
    page = tab.view(upload(tmp_path), "")
    expect(page.get_by_role("region", name="Step time")).to_contain_text("Rank 1")
    expect(page.get_by_role("region", name="From step to step")).to_have_count(0)


def test_a_merged_trace_of_two_hosts_opens_on_one_clock(tab, upload, tmp_path):
    traces = [json.loads(nccl_trace(rank, [1000] * 3))["traceEvents"] for rank in range(2)]
    events = [one | {"ts": one["ts"] + rank * 9_000_000} for rank, own in enumerate(traces) for one in own]
    (tmp_path / "merged.json").write_text(json.dumps({"traceEvents": events}))
    page = tab.view(upload(tmp_path), "")
    page.get_by_role("region", name="Step time").get_by_role("link", name="NPU 1").click()
    expect(page.get_by_role("button", name="One clock")).to_have_attribute("aria-pressed", "true")
    settle(page)
    assert tab.window() == pytest.approx((0, 101 * MS), abs=10 * MS)


def test_step_times_alone_do_not_say_that_there_were_no_collectives(tab, upload, tmp_path):
    step_times_alone(300.0)(tmp_path)
    expect(tab.view(upload(tmp_path), "communication").get_by_text("The collectives are not listed")).to_be_visible()
