"""Real profiles, against values that another program computed from the same rules."""

from collections import Counter, defaultdict

import pytest

from npuscope.services.account import AccountFilter, list_account
from npuscope.services.critical_path import PathFilter, list_critical_path
from npuscope.services.what_if import WhatIfQuery, get_what_if
from tests.corpus import needs_corpus
from tests.step_time.real import expected, rows, sample

pytestmark = needs_corpus


@pytest.mark.parametrize(
    ("name", "ask", "query"),
    [("account", list_account, AccountFilter), ("critical-path", list_critical_path, PathFilter)],
)
def test_each_cause_takes_its_expected_time(name, ask, query):
    steps = defaultdict(Counter)
    for row in expected(name):
        steps[row["sample"], row["rank"], row["step"]][row["cause"]] = row["duration_ns"]
    assert len(steps) > 20
    for (path, rank, step), wanted in steps.items():
        found = Counter()
        for row in rows(ask(sample(path), query(rank=rank, step=step))):
            found[row["cause"]] += row["duration_ns"]
        assert found.total() == pytest.approx(wanted.total(), abs=1000), (path, rank, step)
        assert max(((found - wanted) | (wanted - found)).values(), default=0) < 0.005 * wanted.total(), (path, step)


@pytest.mark.parametrize("row", expected("what-if"), ids=lambda row: "{sample} {value} {factor}".format(**row))
def test_predictions(row):
    answer = get_what_if(sample(row["sample"]), WhatIfQuery(factor=row["factor"], **{row["selector"]: row["value"]}))
    assert answer["recorded_ns"] == pytest.approx(row["recorded_ns"], abs=1000)
    assert answer["predicted_ns"] == pytest.approx(row["predicted_ns"], rel=0.01)
    assert answer["selected"] > 0
    assert answer["dropped_dependencies"] == 0


def test_the_longest_row_of_the_path_is_the_wait_for_a_rank_that_is_absent():
    path = rows(list_critical_path(sample("exports/torch-db-two-ranks"), PathFilter(rank=0, step=50)))
    longest = max(path, key=lambda row: row["duration_ns"])
    assert (longest["cause"], longest["name"]) == ("peer-wait", "hcom_allReduce__210_0_1")
    assert (round(longest["duration_ns"], -3), round(longest["start_ns"] - path[0]["start_ns"], -3)) == (
        88_457_000,
        45_222_000,
    )
