"""Each saving is held to the peak of the same model, built with the change made."""

import random
from dataclasses import replace

import pytest

from npuscope.advice.registry import all_rules, run_rule
from npuscope.memory_plan import savings
from npuscope.memory_plan.blocks import Arena
from npuscope.memory_plan.draft import Draft, edited
from npuscope.memory_plan.edits import EDITORS
from npuscope.memory_plan.kinds import round_up
from npuscope.memory_plan.replan import Replanner
from npuscope.memory_plan.savings import REUSE_DISABLED, find_savings
from npuscope.memory_plan.scopes import find_scopes
from npuscope.schema.graph import Tensor
from npuscope.schema.tensor_sizes import raw_size_of, usual_stored_size
from tests.corpus import needs_corpus
from tests.models import profile_of_plans, real_profile
from tests.synthetic.plan_builder import Placed, PlanBuilder
from tests.synthetic.plans import sound_plan

CODES = [*EDITORS, REUSE_DISABLED]
HALF = "DT_FLOAT16"


class Net(PlanBuilder):
    """Gives every tensor bytes of its own."""

    top = 0

    def op(self, name, kind, shape, *reads, data_type="DT_FLOAT", scratch=0, fields=None, **options):
        size = usual_stored_size(raw_size_of(shape, data_type, "ND"))
        tensor = replace(Tensor(data_type, "ND", tuple(shape), size), **(fields or {}))
        workspaces = [(self.take(scratch), scratch)] if scratch else []
        return self.add(name, Placed(tensor, self.take(size)), type=kind, reads=reads, workspaces=workspaces, **options)

    def take(self, size):
        self.top += round_up(size)
        return self.top - round_up(size)

    def done(self, *results):
        self.add("out", type="NetOutput", reads=results)
        return self.model(self.top)


def fired(model):
    profile = profile_of_plans(model)
    return {code: found[0] for code in CODES if (found := run_rule(profile, all_rules()[code]).findings)}


def peak(model):
    return profile_of_plans(model).pools[0].peak_bytes


def wide_input(is_changed, wide="DT_FLOAT", narrow=HALF):
    net = Net()
    x = net.op("x", "Data", [10_000], data_type=narrow if is_changed else wide)
    x = x if is_changed else net.op("cast", "Cast", [10_000], x, data_type=narrow)
    return net.done(net.op("sum", "Sum", [10], x))


def wide_output(is_changed):
    net = Net()
    y = net.op("grow", "Tile", [10_000], net.op("x", "Data", [10]), data_type=HALF)
    return net.done(y if is_changed else net.op("cast", "Cast", [10_000], y))


def hump(net, source):
    return net.op("narrow", "Sum", [10], net.op("broad", "Tile", [30_000], source))


def computed_too_early(is_changed):
    net = Net()
    x = net.op("x", "Data", [10])
    early = None if is_changed else net.op("mask", "Tile", [10_000], x)
    main = hump(net, x)
    return net.done(net.op("use", "Mul", [10], main, early or net.op("mask", "Tile", [10_000], x)))


def read_too_late(is_changed):
    net = Net()
    x = net.op("x", "Data", [10])
    noise = net.op("noise", "RandomUniform", [10_000], x)
    first = net.op("max", "Max", [10], noise)
    mean = net.op("mean", "Mean", [10], noise) if is_changed else None
    main = hump(net, first)
    return net.done(net.op("use", "Mul", [10], main, mean or net.op("mean", "Mean", [10], noise)))


def cleaned_early(is_changed):
    net = Net()
    x, cleaned = net.op("x", "Data", [10]), net.take(40_448)

    def clean():
        return net.add("clean", type="MemSet", workspaces=[(cleaned, 40_448)])

    cleaner = None if is_changed else clean()
    main = hump(net, x)
    total = net.op("total", "Sum", [10_000], main, after=[cleaner or clean()], attrs={"atomic_output_index": [0]})
    net.node(total).output_offsets = [cleaned]
    return net.done(net.op("last", "Sum", [10], total))


def large_workspace(is_changed):
    net = Net()
    return net.done(net.op("sort", "TopK", [10], net.op("x", "Data", [10]), scratch=51_200 if is_changed else 102_400))


def padded_image(is_changed, reader="Conv2D"):
    net = Net()
    image = net.op("image", "Data", [1, 3, 32, 32], data_type=HALF)
    blocked = {"format": "NC1HWC0", "origin_format": "NCHW", "origin_shape": (1, 3, 32, 32)}
    shape = [1, 1, 32, 32, (4 if reader == "Conv2D" else 3) if is_changed else 16]
    padded = net.op("trans", "TransData", shape, image, data_type=HALF, fields=blocked)
    return net.done(net.op("conv", reader, [10], padded))


def transposed(is_changed):
    net = Net()
    y = net.op("grow", "Tile", [100, 100], net.op("x", "Data", [10]))
    return net.done(net.op("sum", "Sum", [10], y if is_changed else net.op("flip", "Transpose", [100, 100], y)))


@pytest.mark.parametrize(
    ("code", "build", "remedy"),
    [
        ("wide-input", wide_input, "--input_fp16_nodes=x`"),
        ("wide-input", lambda is_changed: wide_input(is_changed, "DT_INT64", "DT_INT32"), "`x` as int32"),
        ("wide-output", wide_output, "--output_type=FP16"),
        ("held-tensor", computed_too_early, "Run `mask` just before `use`"),
        ("held-tensor", read_too_late, "Run `mean` as soon as `noise` is done"),
        ("early-cleaning", cleaned_early, "--atomic_clean_policy=1"),
        ("large-workspace", large_workspace, "`sort` on half"),
        ("padded-layout", padded_image, "--enable_small_channel=1"),
        ("padded-layout", lambda is_changed: padded_image(is_changed, "Pooling"), "multiple of 16"),
        ("layout-copy", transposed, "order that `flip` gives"),
    ],
)
def test_a_saving_is_what_the_changed_model_saves(code, build, remedy):
    finding = fired(build(False))[code]
    assert finding.saving_bytes == peak(build(False)) - peak(build(True))
    assert remedy in (finding.remedy or all_rules()[code].remedy)
    assert finding.saving_basis == "estimate"
    assert code == "large-workspace" or code not in fired(build(True))


def test_a_name_stays_text_in_the_option():
    model = wide_input(False)
    model.root.nodes[0].name = "$(x) y"
    assert "--input_fp16_nodes='$(x) y'`" in fired(model)["wide-input"].remedy


def test_an_input_that_is_also_read_as_it_is_must_stay_wide():
    net = Net()
    x = net.op("x", "Data", [10_000])
    half = net.op("cast", "Cast", [10_000], x, data_type=HALF)
    assert "wide-input" not in fired(net.done(net.op("sum", "Sum", [10], half, x)))


def test_a_tensor_is_not_moved_if_as_much_would_wait_in_its_place():
    net = Net()
    x = net.op("x", "Data", [10])
    skip = net.op("skip", "Relu", [10_000], net.op("noise", "RandomUniform", [10_000], x))
    assert "held-tensor" not in fired(net.done(net.op("use", "Mul", [10], hump(net, x), skip)))


def test_a_workspace_away_from_the_peak_is_no_advice():
    net = Net()
    first = net.op("sort", "TopK", [10], net.op("x", "Data", [10]), scratch=50_000)
    assert "large-workspace" not in fired(net.done(hump(net, first)))


def test_equal_peaks_are_all_lowered():
    net = Net()
    y = net.op("x", "Data", [10])
    for layer in range(30):
        y = net.op(f"sort{layer}", "TopK", [10], y, scratch=102_400)
    finding = fired(net.done(y))["large-workspace"]
    assert (finding.saving_bytes, finding.evidence.count) == (51_200, 30)


def test_disabled_reuse_is_named_only_if_the_command_says_so():
    net = Net()
    first = net.op("first", "Tile", [30_000], net.op("x", "Data", [10]))
    model = net.done(hump(net, net.op("again", "Sum", [10], first)))
    assert REUSE_DISABLED not in fired(model)
    model.attrs["atc_cmdline"] = "atc --model=m.onnx --disable_reuse_memory=1"
    assert fired(model)[REUSE_DISABLED].saving_bytes == net.top - peak(model)


def test_a_very_large_arena_says_that_it_was_not_re_planned(monkeypatch):
    monkeypatch.setattr(savings, "MOST_BLOCKS_LAID_OUT", 2)
    assert "the fall of the peak" in fired(wide_input(False))["wide-input"].message


def test_estimated_sizes_give_no_advice_and_say_why():
    result = run_rule(profile_of_plans(replace(wide_input(False), sizes_are_estimates=True)), all_rules()["wide-input"])
    assert result.outcome == "not_run"
    assert ".om" in result.reason


def live_bytes(arena: Arena):
    steps = range(arena.last_node_step + 1)
    return [sum(b.length for b in arena.blocks if b.pinned or b.first_use <= step <= b.last_use) for step in steps]


def test_savings_in_random_plans_never_exceed_the_fall_of_the_peak():
    found = 0
    for seed in range(12):
        (scope,) = find_scopes(sound_plan(80, streams=random.Random(seed).choice([1, 1, 3]), seed=seed))
        arena = scope.arenas[0]
        assert Draft(arena).live_bytes[:-1].tolist() == live_bytes(arena)
        assert Replanner(scope, arena).size_in_present_order <= arena.size
        for saving in find_savings(Replanner(scope, arena)):
            assert 0 < saving.saving_bytes <= max(live_bytes(arena)) - max(live_bytes(edited(arena, saving.edits)))
            found += 1
    assert found > 3


@needs_corpus
@pytest.mark.parametrize(
    ("name", "codes"),
    [
        ("small-cnn.om", {"wide-input", "held-tensor", "layout-copy"}),
        ("nanotrack-head.om", {"wide-input", "early-cleaning"}),
        ("vanillacnn.om", {"wide-input", "padded-layout"}),
        ("gemm-single-op.om", set()),
    ],
)
def test_real_models(name, codes):
    profile = real_profile(name)
    results = {code: run_rule(profile, all_rules()[code]) for code in CODES}
    assert {code for code, result in results.items() if result.findings} == codes
    assert all(all_rules()[code].fired_on_real_files for code in codes)
    if name == "small-cnn.om":
        (finding,) = results["wide-input"].findings
        assert "52.5%" in finding.message
        assert "--input_fp16_nodes='boxes_all;scores_all'" in finding.remedy


def test_a_change_that_misses_the_top_of_the_layout_is_neither_laid_out_nor_reported(monkeypatch):
    (scope,) = find_scopes(sound_plan(2000, streams=8))
    planner = Replanner(scope, scope.arenas[0])
    assert planner.headroom
    monkeypatch.setattr(Replanner, "_best_fit", lambda *arguments: pytest.fail("it was laid out again"))
    assert list(find_savings(planner)) == []
    monkeypatch.setattr(savings, "MOST_BLOCKS_LAID_OUT", 2)
    assert list(find_savings(planner)) == []
    monkeypatch.setattr(Replanner, "may_gain", lambda *arguments: True)
    assert "held-tensor" in {saving.code for saving in find_savings(planner)}
