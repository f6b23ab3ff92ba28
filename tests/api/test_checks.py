import pytest

from npuscope.checks.registry import CHECKS
from npuscope.schema.part import Part
from npuscope.services import findings
from npuscope.services.paging import PageQuery
from tests.checks.test_rules import plan_with
from tests.client import profile_of
from tests.synthetic.graph_writer import write_om
from tests.synthetic.plan_builder import PlanBuilder, at


@pytest.fixture(scope="module")
def api(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plans")
    write_om(folder / "a.om", [plan_with("concat-offset"), plan_with("edge-offset")])
    plan, body, peer = PlanBuilder("two_spaces"), PlanBuilder("body"), {"_output_memory_type": [0x11]}
    body.add("second", at(256, 100), reads=[body.add("first", at(0, 100), attrs=peer)], attrs=peer)
    plan.add("call", at(0, 100), type="PartitionedCall", subgraphs=[body])
    write_om(folder / "b.om", [plan.model(512)])
    return client.upload(folder)


def test_every_graph_has_an_outcome_for_every_code(api):
    assert [(c["graph"], c["code"]) for c in api.items("/checks")] == [(g, code) for g in range(4) for code in CHECKS]
    failed = [(check["graph"], check["code"]) for check in api.items("/checks", outcome="failed")]
    assert failed == [(0, "concat-offset"), (1, "edge-offset"), (3, "overlap")]
    (skipped,) = api.items("/checks", graph=0, code="concat-size")
    assert (skipped["outcome"], skipped["reason"]) == ("not_run", "concat failed concat-offset")


@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ({"limit": 1}, [0, 1, 2]),
        ({"severity": "warning"}, [1]),
        ({"graph": 3}, [2]),
        ({"code": "concat-offset"}, [0]),
        ({"node": "second"}, [2]),
        ({"sort": "-code"}, [2, 1, 0]),
    ],
)
def test_findings_filter_and_sort(api, filters, ids):
    assert [finding["id"] for finding in api.items("/findings", **filters)] == ids


def test_a_finding_carries_its_table(api):
    finding = api.get("/findings/0")
    assert finding == api.items("/findings")[0]
    assert (finding["node"], finding["expected"], finding["actual"]) == ("concat", 4196, 4200)
    assert [(row["producer"], row["offset"]) for row in finding["tables"][0]["rows"]] == [("a", 4096), ("b", 4200)]


def test_every_finding_names_its_file_and_graph_and_the_bytes_it_is_off(api):
    paths = [entry["path"] for entry in api.get("/report")["files"]]
    assert [(found["file"], found["graph_name"], found["off_by_bytes"]) for found in api.items("/findings")] == [
        (paths[0], "synthetic_plan", 4),
        (paths[0], "synthetic_plan", 32),
        (paths[1], "body", 192),
    ]


def test_an_edge_offset_table_shows_where_the_node_reads(api):
    rows = api.get("/findings/1")["tables"][0]["rows"]
    assert [(row["offset"], row["producer_offset"]) for row in rows] == [(8192, 8192), (8736, 8704)]


def test_an_overlap_leads_to_its_pool_and_lifetimes(api):
    finding = api.get("/findings/2")
    assert api.get(f"/memory/{finding['pool']}")["name"] == "two_spaces (peer-to-peer)"
    lifetimes = api.items(f"/memory/{finding['pool']}/lifetimes")
    assert [lifetimes[block["lifetime"]]["name"] for block in finding["blocks"]] == ["first:0", "second:0"]
    assert finding["shared"] == {"start": 256, "end": 448}


@pytest.mark.parametrize(("path", "cause"), [("/findings/3", "no finding 3"), ("/checks?code=overlaps", "no check")])
def test_bad_requests_name_the_cause(api, path, cause):
    reply = api.client.get(api.url + path)
    assert reply.is_client_error
    assert cause in reply.json()["detail"]


def test_a_profile_without_graphs_has_empty_lists():
    profile, empty = profile_of(Part("run")), {"items": [], "total": 0, "next": None}
    assert findings.list_checks(profile, findings.CheckFilter(code="overlap")).page(PageQuery(sort="code")) == empty
    assert findings.list_findings(profile, findings.FindingFilter(severity="error", graph=0)).page(PageQuery()) == empty
