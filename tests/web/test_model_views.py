"""The Model, Graph, Checks and Compare views on compiled models."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from scripts.browser import settle
from tests.corpus import CORPUS, needs_corpus
from tests.synthetic.graph_writer import write_om
from tests.synthetic.plan_builder import PlanBuilder, at
from tests.synthetic.plans import plan_with_namesakes, sound_plan

PLAN = "Buffers as boxes"


@pytest.fixture
def real(upload, tmp_path_factory):
    def send(*names):
        folder = tmp_path_factory.mktemp("models")
        for name in names:
            shutil.copy(CORPUS / "graphs" / name, folder)
        return upload(folder)

    return send


@pytest.fixture
def synthetic(upload, tmp_path):
    def send(model):
        write_om(tmp_path / "synthetic.om", [model])
        return upload(tmp_path)

    return send


def chosen_node(page):
    return page.get_by_role("article", name="Node").get_by_role("heading", level=2)


def selection(page):
    return page.get_by_role("region", name="Selection")


def test_the_demo_has_an_account(tab, demo, ask):
    (model,) = ask("/models")["items"]
    page = tab.view(demo, "model")
    expect(page.get_by_role("region", name=f"Account of {model['total_bytes'] / 2**20:.1f}")).to_contain_text("Weights")
    page.get_by_label("Role").select_option("Input")
    inputs = ask("/tensors", role="input", sort="-size_bytes")["items"]
    names = page.get_by_role("region", name="Tensors and weights").locator("td:first-child")
    expect(names).to_have_text([tensor["name"] for tensor in inputs])


@needs_corpus
def test_why_a_real_model_is_large_and_what_to_change(tab, real):
    page = tab.view(real("small-cnn.om"), "")
    page.get_by_role("link", name="Model size 2.91 MiB").click()
    expect(page.get_by_role("row", name=re.compile("^Inputs"))).to_contain_text("1.53 MiB")
    first = page.get_by_role("region", name="Make the arena smaller").get_by_role("listitem").first
    expect(first).to_contain_text("--input_fp16_nodes='boxes_all;scores_all'")
    first.get_by_role("link", name="Show in the plan").click()
    expect(selection(page)).to_contain_text("boxes_all:0")


@needs_corpus
def test_two_real_models_are_chosen_and_compared(tab, real):
    base, candidate = real("vanillacnn.om"), real("small-cnn.om")
    page = tab.open(f"#/compare?base={base}")
    page.get_by_label("Candidate").select_option(index=1)
    assert tab.state()["candidate"] == candidate
    expect(page.get_by_role("row", name="vanila_0 arena")).to_contain_text("+524.1%")
    expect(page.get_by_role("region", name="Tensors at the peak").get_by_role("row").nth(1)).to_contain_text(
        "boxes_all"
    )


@needs_corpus
def test_a_weight_has_one_offset_and_names_its_space(tab, real, api):
    profile = real("nanotrack-head.om")
    (weight,) = [
        one
        for one in api.get(f"/profiles/{profile}/tensors", params={"role": "weight"}).json()["items"]
        if one["offset"] == 614_912
    ]
    page = tab.view(profile, f"graph?node={weight['node']}")
    outputs = page.get_by_role("region", name="Outputs")
    expect(outputs).to_contain_text("weights + 614,912")
    outputs.get_by_role("link").first.click()
    expect(page.get_by_role("region", name="Inputs")).to_contain_text("weights + 614,912")
    expect(page.get_by_role("region", name="Inputs")).to_contain_text("arena + ")

    for width in (1024, 800):
        page.set_viewport_size({"width": width, "height": 800})
        offset = page.get_by_role("cell", name="weights + 614,912").bounding_box()
        assert offset["x"] + offset["width"] <= width


@needs_corpus
def test_a_dynamic_graph_shows_no_offsets(tab, real):
    page = tab.view(real("ge_proto_dynamic_Build.txt"), "graph")
    expect(page.get_by_role("region", name="Inputs").locator("td:nth-child(3)").first).to_have_text("\N{EN DASH}")


@needs_corpus
def test_a_layout_finding_and_a_node_are_marked_in_the_plan(tab, real):
    profile = real("faulty/concat-offset.om")
    page = tab.view(profile, "checks?code=concat-offset")
    page.get_by_role("link", name="Show in the plan").click()
    expect(selection(page)).to_contain_text("100928")
    settle(page)
    assert tab.pixels_of(PLAN, "fault") > 1000

    tab.view(profile, "graph?name=/Concat").get_by_role("link", name="Show in the plan").click()
    expect(selection(page).get_by_role("link", name="/Concat:0")).to_be_visible()
    page.get_by_role("button", name="All", exact=True).click()
    page.get_by_label("Filter buffers").fill("/Concat:0")
    expect(page.locator("tr[tabindex]")).to_have_count(1)


@needs_corpus
def test_two_models_of_one_name_are_told_apart(tab, real):
    profile = real("autoencoder.om", "faulty/overlap.om")
    for view, chooser in (("graph", "Graph"), ("checks", "Graph"), ("memory", "Memory pool"), ("model", "Model")):
        options = tab.view(profile, view).get_by_role("combobox", name=chooser).locator("option")
        expect(options).to_contain_text(["hh_om_0 (autoencoder.om)", "hh_om_0 (overlap.om)"])


@needs_corpus
def test_a_filter_keeps_the_headline_and_a_stale_link_keeps_the_view(tab, real):
    profile = real("faulty/overlap.om")
    page = tab.view(profile, "checks?code=edge-offset")
    expect(page.locator(".verdict h2 .badge.error")).to_have_text("2 findings")
    expect(tab.view(profile, "memory?finding=99").get_by_role("link", name="2 findings")).to_be_visible()
    tab.expect_refusal(404)
    expect(tab.view(profile, "checks?finding=99").get_by_text("That finding is not in this profile")).to_be_visible()
    page.get_by_role("region", name="Findings").get_by_text("edge-offset").click()
    expect(page.get_by_role("article", name="Finding")).to_contain_text("edge-offset")


@needs_corpus
def test_nodes_are_filtered_by_type(tab, real, api):
    profile = real("ss928-two-streams.om")
    convolutions = api.get(f"/profiles/{profile}/graphs/0/nodes", params={"type": "Conv2D"}).json()["total"]
    page = tab.view(profile, "graph")
    page.get_by_label("Filter by name or type").fill("conv2d")
    expect(page.locator("tr[tabindex]")).to_have_count(convolutions)
    page.locator("tr[tabindex]").first.click()
    page.get_by_role("region", name="Inputs").get_by_role("link", name="trans_TransData_1").click()
    expect(page.locator("tr[aria-current]")).to_contain_text("trans_TransData_1")


def test_a_linked_node_is_in_view_in_a_long_list(tab, synthetic):
    model = sound_plan(600)
    page = tab.view(synthetic(model), "graph?node=512")
    expect(page.locator("tr[aria-current]")).to_contain_text(model.root.nodes[512].name)
    expect(page.locator("tr[aria-current]")).to_be_in_viewport()
    page.get_by_role("button", name="Start at the top").click()
    expect(page.locator("tr[tabindex]").first).to_contain_text(model.root.nodes[0].name)


def test_links_reach_the_right_one_of_two_nodes_with_one_name(tab, synthetic):
    profile = synthetic(plan_with_namesakes())
    page = tab.view(profile, "memory?buffer=1")
    selection(page).get_by_role("link", name="b:0").click()
    expect(chosen_node(page)).to_have_text("b")
    assert (tab.state()["graph"], tab.state()["node"]) == ("1", "1")
    tab.view(profile, "memory?buffer=2")
    selection(page).get_by_role("link", name="b", exact=True).click()
    assert (tab.state()["graph"], tab.state()["node"]) == ("1", "1")
    tab.view(profile, "memory?at=5").locator(".running").get_by_role("link", name="b").click()
    assert (tab.state()["graph"], tab.state()["node"]) == ("0", "2")


def test_every_view_gives_the_same_number_of_findings(tab, synthetic):
    plan = PlanBuilder()
    last = plan.add("first", at(0, 100))
    for number in range(1498):
        last = plan.add(f"node{number}", at(0, 100), reads=[last])
    profile = synthetic(plan.model(512))
    page = tab.view(profile, "checks")
    expect(page.locator(".tabs .tally")).to_have_text("1,498")
    expect(page.locator(".verdict h2")).to_have_text("1,498 findings")
    expect(page.get_by_role("region", name="Findings")).to_contain_text("1,000 of 1,498 are listed")
    expect(tab.view(profile, "memory").get_by_role("link", name="1,498 findings, 1,000 marked")).to_be_visible()
    expect(tab.view(profile, "").get_by_role("link", name="All 1,498 findings")).to_be_visible()
