"""The advice on simulated jobs: it names a planted fault, and does not promote one that other work hides."""

import pytest

from npuscope.services.advice import AdviceFilter, list_advice
from tests.step_time.planted import in_each_capture, recorded
from tests.step_time.real import rows


@in_each_capture
def test_the_first_advice_names_the_fault_and_what_it_costs(planted, capture):
    (_, clean_ns), (faulty, faulty_ns) = (recorded(planted.delays, capture, one) for one in (None, planted.fault))
    advice = list_advice(faulty, AdviceFilter())
    if planted.rule == "slow-link" and capture.level == 0:  # which records no links
        assert planted.rule in [rule["code"] for rule in advice.page_fields["not_run"]]
        return
    first = rows(advice)[0]
    print(first["code"], f"{(faulty_ns - first['saving_ns']) / clean_ns - 1:+.2%}")
    assert first["code"] == planted.rule
    assert faulty_ns - first["saving_ns"] == pytest.approx(clean_ns, rel=0.05 if planted.changes_sides else 0.02)


@in_each_capture
def test_a_hidden_fault_is_not_promoted(planted, capture):
    (clean, clean_ns), (faulty, _) = (recorded(planted.hides, capture, one) for one in (None, planted.fault))
    before, after = (
        sum(row["saving_ns"] or 0 for row in rows(list_advice(profile, AdviceFilter(code=planted.rule))))
        for profile in (clean, faulty)
    )
    assert after - before < 0.01 * clean_ns
