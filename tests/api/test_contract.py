"""Schemathesis against our OpenAPI document. NPUSCOPE_CONTRACT_EXAMPLES=500 makes it search for longer."""

import os
from pathlib import PurePosixPath

import hypothesis
import pytest
import schemathesis
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from npuscope.api.access import AccessRules
from npuscope.api.server import create_app
from npuscope.decoders.ge.wire import encode
from npuscope.demo.sample import write_demo
from scripts.route_tour import OF_SNAPSHOTS
from tests.client import serving
from tests.samples import trace_bytes
from tests.synthetic.snapshots import training

EXAMPLES = int(os.environ.get("NPUSCOPE_CONTRACT_EXAMPLES", "40"))
DOCUMENT = create_app(None, AccessRules(None, None, [], [])).openapi()
OPERATIONS = {
    spec["operationId"]: (path, method)
    for path, methods in DOCUMENT["paths"].items()
    for method, spec in methods.items()
}
CHANGES_THE_PROFILE = {"delete_profile", "rebuild_profile"}
BODIES = {"upload_profile": trace_bytes(), "decode_op": encode("OpDef", {"name": "a", "type": "Add", "id": 1})}

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("data")) as client:
        yield client.upload(write_demo(tmp_path_factory.mktemp("demo")))


def real_values(demo, profile_id):
    """What random values would hardly ever hit."""
    counts, end = demo.info["counts"], demo.info["duration_ns"]
    counted = {"pool": "pools", "graph": "graphs", "node": "nodes", "task": "tasks", "slice": "slices"}
    counted |= {"finding": "findings", "track": "tracks"}
    return {
        **{name: st.integers(0, counts[table] - 1) for name, table in counted.items()},
        **dict.fromkeys(("profile_id", "base", "candidate"), st.just(profile_id)),
        **dict.fromkeys(("start_ns", "end_ns", "from_ns"), st.integers(0, end)),
        **dict.fromkeys(("run", "rank", "device_id", "step", "cursor"), st.integers(0, 2)),
        **dict.fromkeys(("lifetime", "start", "end", "at"), st.integers(0, 20)),
        **dict.fromkeys(("name", "q", "op_type", "type"), st.sampled_from(["MatMulV2", "layer_1", "hcom"])),
        **dict.fromkeys(("base_rank", "candidate_rank", "frame"), st.integers(0, 1)),
        **dict.fromkeys(("base_steps", "candidate_steps"), st.sampled_from(["2", "2-4", "3-"])),
        "marker": st.just("head"),
        "phase": st.none(),
    }


def sortable(client, path, profile_id):
    """The fields that the route names when it refuses another, in both directions."""
    url = path.format(profile_id=profile_id, pool=0, graph=0, format="csv")
    required = {"search": {"q": "a"}, "compare": {"base": profile_id, "candidate": profile_id}}
    query = {"sort": "?", **required.get(PurePosixPath(url).stem, {})}
    fields = client.get(url, params=query).json()["detail"].partition("Use one of: ")[2].rstrip(".").split(", ")
    return st.sampled_from([sign + field for field in fields for sign in ("", "-")])


@pytest.mark.parametrize("name", OPERATIONS)
def test_no_request_gets_a_5xx_or_a_reply_outside_the_schema(demo, name):
    client, (path, method) = demo.client, OPERATIONS[name]
    operation = schemathesis.openapi.from_dict(DOCUMENT)[path][method]
    operation.app = client.app
    profile_id = client.ready(client.send_bytes(trace_bytes())).id if name in CHANGES_THE_PROFILE else demo.id
    profile_id = (
        client.ready(client.send_bytes(training(fails=True).pickled())).id if name in OF_SNAPSHOTS else profile_id
    )
    real = real_values(demo, profile_id) | ({"pool": st.just(0)} if name in OF_SNAPSHOTS else {})
    if any(parameter["name"] == "sort" for parameter in DOCUMENT["paths"][path][method].get("parameters", [])):
        real["sort"] = sortable(client, path, profile_id)
    statuses = set()

    @hypothesis.seed(1)
    @hypothesis.settings(
        max_examples=EXAMPLES, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
    )
    @hypothesis.given(
        st.one_of([operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]),
        st.randoms(use_true_random=True),
        st.data(),
    )
    def probe(case, random, data):
        for values, share in ((case.path_parameters, 0.9), (case.query, 0.7)):
            for key in sorted(real.keys() & (values or {}).keys()):
                if random.random() < share:
                    values[key] = data.draw(real[key])
        if name in BODIES and case.media_type == "application/octet-stream" and random.random() < 0.3:
            case.body = BODIES[name]
        if name.endswith("_sql") and isinstance(case.body, dict) and random.random() < 0.3:
            case.body["query"] = "FROM slices LIMIT 5"
        reply = case.call(base_url="http://localhost")
        statuses.add(reply.status_code)
        case.validate_response(
            reply, checks=[not_a_server_error, content_type_conformance, response_schema_conformance]
        )

    probe()
    assert min(statuses) < 300, f"no request reached the service: {statuses}"
