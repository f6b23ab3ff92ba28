"""The small demos show what the manual says that they show."""

from npuscope.demo import training
from npuscope.demo.baseline import SLOW_ON_THE_NPU, write_baseline_demo
from npuscope.demo.sample import write_demo
from tests.client import API


def test_the_gpu_baseline_shows_the_operator_and_the_layers_that_are_slower(client, tmp_path):
    gpu, npu = client.upload(write_baseline_demo(tmp_path / "gpu")), client.upload(write_demo(tmp_path / "npu"))
    sides = {"base": gpu.id, "candidate": npu.id, "candidate_rank": 0}
    usual, modules = (client.get(f"{API}/compare", params=sides | more).json() for more in ({}, {"by": "module"}))
    assert (usual["by"], usual["operators"]["items"][0]["name"]) == ("framework", SLOW_ON_THE_NPU)
    assert {row["name"].split("/")[-1][:-2] for row in modules["operators"]["items"][:6]} == {"Attention"}
    for by in ("framework", "module", "range"):
        ours, theirs = (side.items("/operators", by=by, step=2, run=0) for side in (gpu, npu))
        assert {row["name"]: row["count"] for row in ours} == {row["name"]: row["count"] for row in theirs}
    assert {note["severity"] for note in gpu.notes().values()} <= {"info"}


def test_the_training_demo_has_a_backward_pass_compiled_names_and_steps_by_repetition(client, tmp_path):
    demo = client.upload(training.write_training_demo(tmp_path))
    modules = {
        row["name"]: (row["total_ns"], row["backward_ns"]) for row in demo.items("/operators", by="module", step=2)
    }
    assert modules["Net_0/Conv2d_1"] == (4_200_000, 2_800_000)
    assert {row["name"]: row["count"] for row in demo.items("/operators", step=2)}["Conv2D"] == 2
    assert [step["found_by"] for step in demo.items("/steps")] == ["repetition"] * training.STEPS
