"""Operators, modules, lines and ranges, and comparisons by them."""

import pyarrow as pa
import pytest
from click.testing import CliRunner

from npuscope.cli.main import cli
from npuscope.demo.sample import write_demo
from npuscope.services.operators import types_in
from tests.attribution.traces import Trace
from tests.client import API

SEQUENCE = "Sequence number"


def training(kernel="gemm", duration=10, wrapper=None):
    trace = Trace()
    trace.frame("/home/ann/train.py(7): step", 0, 1000)
    if wrapper:
        trace.frame(f"nn.Module: {wrapper}", 5, 200)
    trace.frame("nn.Module: Net_0", 10, 100)
    trace.frame("/usr/lib/site-packages/nets/net.py(3): forward", 11, 98)
    trace.host("aten::empty", 12, 2, **{SEQUENCE: 4})
    trace.frame("nn.Module: Linear_0", 20, 50)
    trace.frame("torch/nn/modules/linear.py(114): forward", 21, 48)
    trace.host("aten::linear", 22, 40, **{SEQUENCE: 4})
    trace.host("aten::addmm", 24, 30, **{SEQUENCE: 4, "Input Dims": [[8], [2, 4], [4, 8], [], []]})
    trace.launch(kernel, 26, duration)
    trace.launch(f"{kernel}_bias", 30, 30)
    trace.host("backward", 300, 300, "user_annotation")
    trace.host("autograd::engine::evaluate_function: AddmmBackward0", 310, 50, thread=2)
    trace.host("AddmmBackward0", 312, 40, thread=2, **{SEQUENCE: 4})
    trace.host("aten::mm", 314, 30, thread=2)
    trace.launch(f"{kernel}_back", 316, 7, thread=2)
    trace.launch(f"{kernel}_bare", 700, 5)
    return trace


def totals(profile, by, **filters):
    return {row["name"]: row["total_ns"] // 1000 for row in profile.items("/operators", by=by, **filters)}


def test_each_grouping_adds_up_and_backward_kernels_join_by_sequence_number(client):
    profile = training().upload(client)
    assert totals(profile, "framework") == {"aten::linear": 40, "aten::mm": 7, None: 5}
    assert totals(profile, "module") == {"Net_0/Linear_0": 47, None: 5}
    assert totals(profile, "source") == {"nets/net.py(3): forward": 47, "~/train.py(7): step": 5}
    assert totals(profile, "range") == {"backward": 7, None: 45}
    assert totals(profile, "name", module="Net_0/Linear_0", is_backward=True) == {"gemm_back": 7}
    first, _, backward, _ = (profile.get(f"/tasks/{task['id']}") for task in profile.items("/tasks"))
    assert (first["operator"]["name"], first["inner_operator"]) == ("aten::linear", "aten::addmm")
    assert backward["forward"]["name"] == "aten::addmm"
    assert [task["flops"] for task in profile.items("/tasks")] == [32, 96, None, None]
    frames = {frame["name"]: frame["total_ns"] for frame in profile.get("/flame")["frames"]}
    assert (frames["aten::linear"], frames["AddmmBackward0"]) == (47_000, 7_000)


def test_an_operator_is_a_range_only_without_a_sequence_number(client):
    trace = Trace()
    trace.host("my range", 0, 100, **{SEQUENCE: -1})
    trace.host("MyFunction", 10, 80, **{SEQUENCE: 3})
    trace.host("aten::add", 20, 60)
    trace.host("inside", 30, 40)
    trace.launch("add", 40)
    trace.host("launcher", 200, 20)
    trace.launch("other", 205)
    assert totals(trace.upload(client), "range") == {"my range": 10, None: 10}


def test_sides_with_no_common_kernel_are_compared_by_framework_operator(client):
    base, candidate = training().upload(client), training("cube", 20, "DistributedDataParallel_0").upload(client)

    def compared(**options):
        return client.get(
            f"{API}/compare", params={"base": base.id, "candidate": candidate.id, "fail_over": 5} | options
        )

    usual, modules = compared().json(), compared(by="module").json()
    assert (usual["by"], usual["operators"]["items"][0]["name"]) == ("framework", "aten::linear")
    changes = {row["name"]: (row["change"], row["regressed"]) for row in modules["operators"]["items"]}
    assert changes == {"Net_0/Linear_0": (10_000, True), None: (0, False)}
    assert "no shapes" in compared(by="shape").json()["detail"]
    assert "no steps in 3-4" in compared(base_steps="3-4").json()["detail"]
    assert "names no ranks" in compared(base_rank=1).json()["detail"]


def test_modules_match_under_different_and_nested_wrappers(client):
    base, candidate = training(wrapper="DataParallel_0"), training(wrapper="DistributedDataParallel_0")
    candidate.frame("nn.Module: OptimizedModule_0", 7, 150)
    candidate.frame("nn.Module: CheckpointWrapper_3", 18, 60)
    sides = {"base": base.upload(client).id, "candidate": candidate.upload(client).id, "by": "module"}
    rows = client.get(f"{API}/compare", params=sides).json()["operators"]["items"]
    assert {row["name"]: row["change"] for row in rows} == {"Net_0/Linear_0": 0, None: 0}


def test_mindspore_names_hold_their_type():
    names = pa.array(["Default/net/conv1-Conv2d/Conv2D-op12", "Default/ReLU6-op3", "my/kernel-opt"])
    assert types_in(names).to_pylist() == ["Conv2D", "ReLU6", "my/kernel-opt"]


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    return write_demo(tmp_path_factory.mktemp("demo"))


def test_the_demo_has_every_grouping_and_flops(client, demo_folder):
    demo = client.upload(demo_folder)
    assert totals(demo, "range").keys() == {"encoder", "head"}
    assert "Encoder_0/EncoderLayer_5/MLP_5/Linear_35" in totals(demo, "module")
    (row,) = demo.items("/operators", by="name", name="layer_0/mlp/up", rank=0, step=2)
    assert (row["flops"], row["bytes"]) == (2 * 3072 * 768 * 1536, 2 * (3072 * 768 + 768 * 1536 + 3072 * 1536))
    assert row["utilisation"] == pytest.approx(row["flops_per_second"] / row["peak_flops_per_second"], abs=1e-6)
    (usual,) = demo.items("/step-times", rank=1)
    (step,) = (step for step in demo.items("/steps", rank=1) if step["period_ns"] == usual["p50_ns"])
    assert (usual["flops"], usual["utilisation"]) == (step["flops"], step["utilisation"])
    assert step["flops"] == sum(row["flops"] or 0 for row in demo.items("/operators", rank=1, step=step["step"]))
    whole = demo.get("/flame", by="host", rank=0)["total_ns"]
    assert sum(demo.get("/flame", by="host", rank=0, step=step)["total_ns"] for step in range(1, 6)) == whole


def test_the_command_compares_one_rank_with_another(demo_folder):
    scope = [
        "--by",
        "range",
        "--base-rank",
        "0",
        "--candidate-rank",
        "1",
        "--base-steps",
        "2-",
        "--candidate-steps",
        "3",
    ]
    result = CliRunner().invoke(cli, ["compare", str(demo_folder), str(demo_folder), *scope, "--fail-over", "5"])
    assert result.exit_code == 1, result.output
    assert "Regression past 5%: Kernel time, encoder." in result.output
    assert "candidate's step time rests on one step" in result.output
