"""The diagnosis of a compiled model starts from all that the model needs, not from its arena alone."""

from dataclasses import replace

from npuscope.advice.text import as_text
from npuscope.checks import check
from npuscope.services.diagnosis import get_diagnosis
from npuscope.services.models import accounts_of
from tests.advice.test_model_rules import wide_input
from tests.checks.test_large_plans import chains
from tests.corpus import needs_corpus
from tests.models import profile_of_plans, real_profile


def with_weights(size):
    model = wide_input(False)
    return replace(model, attrs={**model.attrs, "weight_size": size})


def test_a_fix_leads_only_if_it_saves_much_of_the_whole_model():
    light, heavy = (get_diagnosis(profile_of_plans(with_weights(size))) for size in (512, 50 << 20))
    assert light["headline"].startswith("The input `x`")
    assert "of the model's" in light["headline"]
    assert "50.00 MiB of weights and an arena of" in heavy["headline"]
    assert "the best fix found, `wide-input`" in heavy["headline"]
    assert "512 B of weights" in as_text(light)


def test_the_largest_of_many_models_come_first():
    found = get_diagnosis(profile_of_plans(*(with_weights(size << 20) for size in (1, 7, 2, 3, 4, 5, 6))))
    assert [model["total_bytes"] >> 20 for model in found["models"]] == [7, 6, 5, 4, 3]
    assert "(one of 7 models)" in found["headline"]
    assert "2 more models" in as_text(found)


def test_findings_that_are_only_counted_are_named(monkeypatch):
    monkeypatch.setattr(check, "LISTED_FINDINGS", 4)
    found = get_diagnosis(profile_of_plans(chains(5, 1, lambda chain, link: chain).model()))
    assert found["headline"].endswith("4 errors and 6 more findings.")


@needs_corpus
def test_real_models():
    resnet = get_diagnosis(real_profile("ge_proto_static_Build.txt"))
    assert resnet["headline"] == "ResNet-50_0 needs 53.12 MiB: 48.81 MiB of weights and an arena of 4.31 MiB."
    dynamic = get_diagnosis(real_profile("ge_proto_partitioned_Build.txt"))
    assert "unknown, apart from 128 B of weights and 352 B of variables: the graph has dynamic" in dynamic["headline"]


@needs_corpus
def test_the_weights_of_a_subgraph_that_is_also_a_model_count_once():
    assert accounts_of(real_profile("multi-model.om"))["weight_bytes"].to_pylist() == [0, 16, 16]
