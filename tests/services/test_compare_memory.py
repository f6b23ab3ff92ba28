import json

import pytest
from click.testing import CliRunner

from npuscope.cli.compare import compare as compare_command
from npuscope.errors import BadInput
from npuscope.schema.part import Part
from npuscope.services.changes import MOST_HOLDERS, Held, breakdown
from npuscope.services.compare import CompareOptions, Comparison, compare
from npuscope.services.paging import PageQuery
from tests.client import profile_of
from tests.models import profile_of_plans
from tests.parts import EPOCH, host_slice, part_of, pool_of, task
from tests.synthetic.graph_writer import write_om
from tests.synthetic.plan_builder import PlanBuilder, at


def model(name="net", hidden=1000, weight=1000, cast="trans_Cast_0", form="om", attrs=None):
    plan = PlanBuilder(name, attrs)
    x = plan.add(cast, at(512, 100), type="Cast", reads=[plan.add("x", at(0, 100), type="Data")])
    reads = [x, plan.add(f"const_{name}", at(0, weight), type="Const")]
    plan.add("sum", at(512, 10), reads=[plan.add("dense", at(1024, hidden), reads=reads)])
    built = plan.model(1024 + hidden * 4 + 96, form)
    built.attrs["weight_size"] = weight * 4
    return built


def compared(base, candidate, fail_over=5):
    sides = (profile_of_plans(*side) if isinstance(side, list) else side for side in (base, candidate))
    reply = compare(*sides, CompareOptions(fail_over=fail_over)).page(PageQuery(sort="-change"))
    return Comparison.model_validate(reply)


def holders(comparison, title):
    (found,) = [one for one in comparison.memory_breakdowns if one.title.startswith(title)]
    return {item.name: item.change for item in found.items}


def test_two_builds_under_other_names_give_only_what_changed():
    found = compared([model()], [model("net_v2", hidden=2024, weight=1010, cast="trans_Cast_7")])
    changes = {change.name: (change.change, change.regressed) for change in found.memory}
    assert changes == {"net arena": (4096, True), "net weights": (40, False), "net peak": (4096, True)}
    assert (found.basis, found.complete, found.regressed) == ("memory", True, True)
    assert holders(found, "Tensors at the peak") == {"dense:0": 4096}
    assert holders(found, "Arena") == {"Intermediate tensors": 4096}
    assert holders(found, "Weights") == {"dense": 64}
    assert found.notes == ["The base's net is compared with the candidate's net_v2."]


def test_a_tensor_that_only_came_to_be_live_at_the_peak_is_not_called_new():
    def plan(is_held):
        built = PlanBuilder()
        early = built.add("early", at(0, 200))
        built.add("last", at(1024, 10), reads=[built.add("large", at(2048, 1000)), *([early] if is_held else [])])
        return built.model(6144)

    (item,) = compared([plan(False)], [plan(True)]).memory_breakdowns[-1].items
    assert (item.name, item.change, item.base_detail) == ("early:0", 1024, "not live at the peak")


def test_a_model_equals_itself():
    found = compared([model()], [model()])
    assert (found.regressed, found.complete, found.memory_breakdowns, found.notes) == (False, True, [], [])


def test_models_pair_by_name_and_one_without_a_partner_leaves_no_verdict():
    found = compared([model("a"), model("b", hidden=2024)], [model("b", hidden=2024)])
    assert [change.change for change in found.memory] == [0, 0, 0]
    assert (found.complete, found.base.complete, found.candidate.complete) == (False, True, False)
    assert found.notes == ["The candidate is incomplete: It has no model to compare with a."]


def test_a_dynamic_model_leaves_no_verdict():
    found = compared([model()], [model(attrs={"_graph_unknown_flag": True})])
    assert not found.complete
    assert "dynamic shapes" in found.notes[0]


def test_an_estimated_peak_is_not_held_against_a_true_one():
    found = compared([model(form="atc_json")], [model()])
    assert [change.name for change in found.memory] == ["net arena", "net weights"]
    assert "atc JSON" in found.notes[0]


def allocator(*sizes):
    blocks = [{"name": name, "size_bytes": size, "start": EPOCH + 1, "end": EPOCH + 9} for name, size in sizes]
    return profile_of(Part("run", pools=[pool_of("allocator", blocks, name="PyTorch allocator")]))


def test_two_allocators_with_no_kernels_compare_by_what_they_hold():
    found = compared(allocator(("mm", 100), ("add", 50)), allocator(("mm", 100), ("mm", 70), ("add", 50)))
    assert [(change.name, change.change) for change in found.regressions] == [("PyTorch allocator peak", 70)]
    assert holders(found, "Held at the peak") == {"mm": 70}


def test_runs_whose_device_was_not_profiled_leave_no_verdict():
    pool = pool_of("allocator", [{"name": "mm", "size_bytes": 8, "start": EPOCH + 1, "end": EPOCH + 9}])
    run = profile_of(part_of(slices=[host_slice(0, 10)], pools=[pool]))
    assert not compared(run, run).complete


def test_unlike_sides_are_refused():
    with pytest.raises(BadInput, match="no memory pool or model in common"):
        compared([model()], allocator(("mm", 100)))
    with pytest.raises(BadInput, match="candidate has no kernels"):
        compared(profile_of(part_of([task(0, 10)])), [model()])


def test_a_long_breakdown_still_adds_up():
    (found,) = breakdown("title", "tensor", {}, {str(size): Held(size) for size in range(1, 151)})
    assert (len(found["items"]), found["items"][-1]["name"]) == (MOST_HOLDERS + 1, "50 more")
    assert found["change"] == sum(range(151))


def test_the_command_gates_on_two_files(tmp_path):
    paths = [str(tmp_path / name) for name in ("a.om", "b.om")]
    write_om(tmp_path / "a.om", [model()])
    write_om(tmp_path / "b.om", [model("net_v2", hidden=2024)])
    grown = CliRunner().invoke(compare_command, [*paths, "--fail-over", "5"])
    assert grown.exit_code == 1, grown.output
    assert "Regression past 5%: net arena, net peak." in grown.output
    assert "[1000] -> Op FLOAT ND [2024]" in grown.output
    shrunk = CliRunner().invoke(compare_command, [*reversed(paths), "--fail-over", "5", "--format", "json"])
    assert (shrunk.exit_code, json.loads(shrunk.output)["memory"][0]["change"]) == (0, -4096)
