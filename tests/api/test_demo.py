import pytest

from npuscope.demo.encoder_graph import OVERWRITES, OVERWRITTEN
from npuscope.demo.sample import LOADING_NS, STEPS, write_demo
from scripts.route_tour import OF_SNAPSHOTS, tour
from tests.synthetic.snapshots import training


@pytest.fixture(scope="module")
def demo(client, tmp_path_factory):
    return client.upload(write_demo(tmp_path_factory.mktemp("demo")))


def test_the_demo_has_exactly_its_planted_fault(demo):
    (finding,) = demo.items("/findings")
    assert (finding["code"], finding["severity"]) == ("overlap", "error")
    assert OVERWRITES in finding["message"]
    assert OVERWRITTEN in finding["message"]
    assert {note["severity"] for note in demo.notes().values()} <= {"info"}


def test_the_demo_has_tasks_of_two_ranks_and_every_kind_of_pool(demo):
    assert demo.info["ranks"] == [0, 1]
    tasks = demo.items("/tasks", name=OVERWRITES, rank=1)
    assert [(task["op_type"], task["input_shapes"]) for task in tasks] == [
        ("MatMulV2", [[3072, 1536], [1536, 768]])
    ] * STEPS
    assert {pool["kind"] for pool in demo.items("/memory")} == {"static_plan", "arena", "allocator"}


def test_every_route_answers_on_the_demo(client, demo):
    snapshot = client.ready(client.send_bytes(training().pickled()))
    requests = [*tour(client, demo.id), *(one for one in tour(client, snapshot.id) if one[0] in OF_SNAPSHOTS)]
    answered = {name for name, path, query in requests if client.get(path, params=query).status_code == 200}
    paths = client.get("/openapi.json").json()["paths"].values()
    assert answered == {operations["get"]["operationId"] for operations in paths if "get" in operations}


@pytest.mark.parametrize(
    ("short", "field", "value"),
    [("device", "device_id", 1), ("stream", "stream_id", 2), ("type", "op_type", "MatMulV2")],
)
def test_tasks_are_filtered_by_device_stream_and_type(demo, short, field, value):
    wanted = [task for task in demo.items("/tasks") if task[field] == value]
    assert 0 < len(wanted) < demo.info["counts"]["tasks"]
    assert demo.items("/tasks", **{short: value}) == wanted


def test_only_track_may_be_repeated(client, demo):
    reply = client.get(f"{demo.url}/tasks?rank=0&rank=1")
    assert (reply.status_code, "'rank' 2 times" in reply.text) == (400, True)
    assert len(demo.get("/timeline", track=[0, 1])["tracks"]) == 2


def test_a_backward_curve_is_refused_with_the_numbers_given(client, demo):
    assert "ends at 8, which is before its start at 9" in client.get(f"{demo.url}/memory/1/curve?start=9&end=8").text


def test_the_diagnosis_finds_the_planted_slowdown(demo):
    diagnosis = demo.get("/diagnosis")
    first = diagnosis["advice"][0]
    assert (first["code"], first["evidence"]["ranks"], first["source"]) == ("data-loader", [1], "serve.py(109): main")
    assert first["saving_ns"] == pytest.approx(max(LOADING_NS), rel=0.02)
    assert diagnosis["headline"].startswith("The device waits for the DataLoader")
    assert diagnosis["stragglers"]["ranks"] == [1]
