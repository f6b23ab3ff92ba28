"""The what-if and the diagnosis speak of the same mean step."""

from npuscope.demo.training import write_training_demo
from npuscope.services.diagnosis import get_diagnosis
from npuscope.services.what_if import WhatIfQuery, get_what_if
from tests.importer.test_formats import imported


def test_the_what_if_starts_from_the_step_of_the_headline(tmp_path):
    profile = imported(write_training_demo, tmp_path)
    answer = get_what_if(profile, WhatIfQuery(cause="compute", factor=1))
    assert answer["steps"] < len(profile.tables["periods"])
    assert answer["recorded_ns"] == answer["predicted_ns"] == get_diagnosis(profile)["account"]["period_ns"]
