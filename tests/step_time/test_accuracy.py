"""Predictions against real steps, a real fix and another tool. With `-s`, it prints the manual's figures."""

import itertools
import statistics
from collections import Counter

import numpy as np
import pytest

from npuscope.services.critical_path import PathFilter, list_critical_path
from npuscope.services.steps import StepFilter, list_steps
from npuscope.services.what_if import WhatIfQuery, get_what_if
from tests.corpus import needs_corpus
from tests.step_time.real import expected, rows, sample
from tests.step_time.transplants import predicted, steps_of

pytestmark = needs_corpus

WORKERS_0, WORKERS_4, FULL_QUEUE = (
    f"gpu/{name}.json.gz" for name in ("resnet50-workers-0", "resnet50-workers-4", "resnet-full-queue")
)


def ascend_ranks():
    names = [f"exports/torch-{name}" for name in ("db-two-ranks", "text-two-ranks", "db-level0")]
    steps = [(name, step) for name in names for step in steps_of(sample(name))]
    for (name, own), (_, other) in itertools.permutations(steps, 2):
        yield own, other, predicted(sample(name), [own], [other])[0]


def in_sequence(profile, others):
    """A period also depends on the step before it, so it is judged only where that step is the true one too."""
    steps = steps_of(profile)
    outcomes = list(zip(steps, others, predicted(profile, steps, others), strict=True))
    return [one for before, one in itertools.pairwise(outcomes) if one[1].period == before[1].period + 1]


def across_the_fix():
    for own, other in itertools.permutations([WORKERS_0, WORKERS_4]):
        yield from in_sequence(sample(own), steps_of(sample(other)))


def rotated(profile):
    steps = steps_of(profile)
    for turn in range(1, len(steps)):
        yield from in_sequence(profile, steps[turn:] + steps[:turn])


@pytest.mark.parametrize(
    ("experiments", "count", "mean", "worst"),
    [
        (ascend_ranks, 20, 1, 2),
        (across_the_fix, 10, 1, 2),
        (lambda: rotated(sample(WORKERS_4)), 20, 0.5, 1),
        (lambda: rotated(sample(FULL_QUEUE)), 12, 0.5, 1),
    ],
    ids=["five Ascend ranks", "before and after a fix", "rotated steps", "rotated steps with a full queue"],
)
def test_one_step_is_predicted_from_the_graph_of_another(experiments, count, mean, worst):
    guesses = []
    for own, other, period in experiments():
        added = other.durations.sum() + other.waits.sum() - own.durations.sum() - own.waits.sum()
        guesses.append(np.array([period, own.period_ns + added, own.period_ns]) / other.period_ns)
    errors = 100 * np.abs(np.array(guesses) - 1)
    print(
        "replay, added device time, no change:", *(f"{one.mean():.2f} / {one.max():.2f}" for one in errors.T), sep="  "
    )
    assert len(errors) == count
    assert errors[:, 0].mean() <= mean
    assert errors[:, 0].max() <= worst


def test_a_real_fix_of_the_data_loader_is_predicted():
    """Four workers cut the time in the DataLoader to 0.02 of what it was."""
    answer = get_what_if(sample(WORKERS_0), WhatIfQuery(cause="data-loading", factor=0.02))
    after = [step["period_ns"] for step in rows(list_steps(sample(WORKERS_4), StepFilter()))]
    print(answer, statistics.median(after), statistics.mean(after))
    assert answer["predicted_ns"] == pytest.approx(statistics.median(after), rel=0.08)


@pytest.mark.parametrize("name", ["resnet-full-queue", "alexnet", "Qwen"])
def test_the_path_agrees_with_holistic_trace_analysis(name):
    """That tool works in whole microseconds, so kernels and the gaps between them are compared together."""
    theirs = [row for row in expected("peer-critical-path") if name in row["sample"]]
    profile, window = sample(theirs[0]["sample"]), theirs[0]["window"]
    if window.startswith("ProfilerStep#"):
        path = rows(list_critical_path(profile, PathFilter(step=int(window.partition("#")[2]))))
        first, last = 0, 1 << 62
    else:
        path = rows(list_critical_path(profile, PathFilter()))
        ranges = [one for one in profile.tables["slices"].to_pylist() if "measure|forward" in one["name"]]
        second = sorted(ranges, key=lambda one: one["start_ns"])[1]
        first, last = second["start_ns"], second["start_ns"] + second["duration_ns"]
    ours = Counter()
    for row in path:
        side = "device" if row["cause"] in ("compute", "copy", "device-latency") else "host"
        ours[side] += max(min(row["start_ns"] + row["duration_ns"], last) - max(row["start_ns"], first), 0)
    on_device = sum(row["duration_ns"] for row in theirs if row["hta_bound_by"].startswith("gpu"))
    print(dict(ours), on_device, sum(row["duration_ns"] for row in theirs) - on_device)
    assert ours["device"] == pytest.approx(on_device, rel=0.005)
