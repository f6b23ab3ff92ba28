"""Operators, steps, gaps and collectives, against brute force and worked examples."""

import math
import random
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest

from npuscope.columns import batches
from npuscope.columns.groups import group_by
from npuscope.schema import tables
from npuscope.services.collectives import CollectiveFilter, list_collectives
from npuscope.services.gaps import GapFilter, list_gaps
from npuscope.services.operators import OperatorFilter, list_operators
from npuscope.services.paging import PageQuery
from npuscope.services.steps import StepFilter, list_steps
from npuscope.services.tasks import sorted_groups
from tests.client import profile_of
from tests.decoders.exports.uploads import decode
from tests.parts import EPOCH, host_slice, part_of, table_of, task
from tests.synthetic.captures import write_large_capture

MS = 10**6
KINDS = ("compute", "compute", "communication", "other")


def random_tasks(seed):
    rng = random.Random(seed)
    return [task(0, 0, kind="other", step=0)] + [
        task(
            *(rng.randrange(400), rng.randrange(30), f"k{rng.randrange(4)}", rng.choice(KINDS)),
            device_id=rng.randrange(2),
            step=rng.randrange(3),
            stream_id=rng.randrange(3),
            op_type=rng.choice(["Add", "Mul", None]),
            task_type=rng.choice(["AI_CORE", "MIX_AIC"]),
        )
        for _ in range(rng.randrange(1, 90))
    ]


def span(row):
    return row["start_ns"] - EPOCH, row["start_ns"] - EPOCH + row["duration_ns"]


def instants(rows, *kinds):
    return {at for row in rows if row["kind"] in kinds for at in range(*span(row))}


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups


@pytest.mark.parametrize("seed", range(20))
def test_operators_match_brute_force(seed):
    tasks = random_tasks(seed)
    kernels = [row for row in tasks if row["kind"] == "compute"]
    expected = grouped(kernels, lambda row: (row["op_type"] or row["name"], row["task_type"]))
    found = list_operators(profile_of(part_of(tasks)), OperatorFilter()).page(PageQuery())["items"]
    assert sorted((row["name"], row["task_type"]) for row in found) == sorted(expected)
    for row in found:
        times = sorted(one["duration_ns"] for one in expected[row["name"], row["task_type"]])
        assert (row["count"], row["total_ns"], row["min_ns"]) == (len(times), sum(times), times[0])
        for level, name in ((50, "p50_ns"), (90, "p90_ns"), (99, "p99_ns"), (100, "max_ns")):
            assert row[name] == times[math.ceil(len(times) * level / 100) - 1]
        assert row["share"] == pytest.approx(sum(times) / sum(one["duration_ns"] for one in kernels))


def test_groups_take_keys_and_values_of_any_size():
    rng = np.random.default_rng(0)
    keys, values = rng.choice([-(1 << 62), 0, 1 << 62], (3, 500)), rng.integers(0, 1 << 62, 500)
    groups = group_by(*keys)
    assert len(groups.sizes) == len(set(zip(groups.of_row, *keys, strict=True))) == 27
    assert groups.ascending(values).tolist() == values[np.lexsort((values, groups.of_row))].tolist()


def test_the_limiting_pipe_is_the_one_that_limits_most_of_the_time():
    rows = [task(0, 10, **{"pmu:aic_mac_ratio": 0.9, "pmu:aic_mte2_ratio": 0.1})] * 2
    rows += [task(20, 100, **{"pmu:aic_mac_ratio": 0.2, "pmu:aic_mte2_ratio": 0.8}), task(0, 1, "plain")]
    measured, plain = list_operators(profile_of(part_of(rows)), OperatorFilter()).page(PageQuery())["items"]
    assert (measured["limiting_pipe"], measured["pipe_ratio"]) == ("aic_mte2", 0.8)
    assert (plain["limiting_pipe"], plain["pipe_ratio"]) == (None, None)


@pytest.mark.parametrize("window", ["kernels", "tasks"])
@pytest.mark.parametrize("seed", range(15))
def test_steps_match_brute_force(seed, window):
    tasks = random_tasks(seed)
    counted = [row for row in tasks if window == "tasks" or row["kind"] != "other"]
    expected = grouped(counted, lambda row: (row["step"], row["device_id"]))
    found = list_steps(profile_of(part_of(tasks)), StepFilter(window=window)).page(PageQuery())["items"]
    assert [(row["step"], row["device_id"]) for row in found] == sorted(expected)
    for row in found:
        its = expected[row["step"], row["device_id"]]
        start, end = min(span(one)[0] for one in its), max(span(one)[1] for one in its)
        computing, talking = instants(its, "compute"), instants(its, "communication")
        assert (row["start_ns"], row["end_ns"]) == (start, end)
        assert (row["computing_ns"], row["communication_ns"]) == (len(computing), len(talking))
        assert (row["overlap_ns"], row["free_ns"]) == (len(computing & talking), end - start - len(computing | talking))


@pytest.mark.parametrize("seed", range(15))
def test_gaps_match_brute_force(seed):
    tasks = random_tasks(seed)
    gaps = list_gaps(profile_of(part_of(tasks)), GapFilter()).page(PageQuery(limit=1000))["items"]
    assert [gap["duration_ns"] for gap in gaps] == sorted((gap["duration_ns"] for gap in gaps), reverse=True)
    assert all(gap["task"]["start_ns"] == gap["start_ns"] + gap["duration_ns"] for gap in gaps)
    for device, its in grouped((row for row in tasks if row["kind"] != "other"), lambda row: row["device_id"]).items():
        window = range(min(span(row)[0] for row in its), max(span(row)[1] for row in its))
        spans = [(gap["start_ns"], gap["duration_ns"]) for gap in gaps if gap["device_id"] == device]
        idle = sorted(at for start, length in spans for at in range(start, start + length))
        assert idle == sorted(set(window) - instants(its, *KINDS[:3]))


def test_a_task_belongs_to_the_step_that_launched_it():
    slices = [host_slice(at, 5) for at in (0, 90, 110, 120)]
    marks = [{"step": step, "start_ns": EPOCH + at, "end_ns": EPOCH + at + 90} for step, at in ((7, 10), (8, 105))]
    tasks = [task(20, 5, launch=0), task(130, 20, operator=1, launch=2), task(140, 5), task(160, 5, launch=3)]
    tasks += [task(170, 5), task(300, 5), task(310, 5, step=9)]
    profile = profile_of(part_of(tasks, slices, steps=table_of(tables.STEPS, marks)))
    assert profile.tables["tasks"]["step"].to_pylist() == [None, 7, 7, 8, 8, None, 9]
    steps = list_steps(profile, StepFilter(window="until_next_step")).page(PageQuery())["items"]
    assert [(row["step"], row["free_ns"], row["preparing_ns"]) for row in steps] == [
        (7, 10, 120),
        (8, 140, 55),
        (9, 0, None),
    ]


def rank(number, clock, sequence, computing, calls=2):
    tasks = []
    for call in range(calls):
        at, name = clock + call * 100 * MS, f"hcom_allReduce__586_{sequence + call}_1"
        tasks += [task(at, computing * MS), task(at + computing * MS, (100 - computing) * MS, name, "communication")]
    return part_of(tasks, rank=number)


def test_the_slowest_rank_is_found_despite_clocks_and_sequence_numbers():
    profile = profile_of(rank(0, 0, 0, 30), rank(1, 300 * 10**9, 5, 20), rank(2, -(10**9), 1, 90))
    steps = list_steps(profile, StepFilter()).page(PageQuery())["items"]
    assert [(row["step"], row["slowest"], row["wait_ns"], row["caused_wait_ns"]) for row in steps] == [
        (None, False, 120 * MS, 0),
        (None, False, 140 * MS, 0),
        (None, True, 0, 260 * MS),
    ]
    collectives = list_collectives(profile, CollectiveFilter()).page(PageQuery())["items"]
    assert [(row["last_rank"], row["wait_ns"], row["device_count"]) for row in collectives] == [(2, 130 * MS, 3)] * 2


def test_collectives_are_not_paired_by_guesswork():
    reply = list_collectives(profile_of(rank(0, 0, 0, 30), rank(1, 0, 0, 20, calls=3)), CollectiveFilter()).page(
        PageQuery()
    )
    assert (reply["total"], reply["unmatched"]) == (0, 5)


@pytest.mark.parametrize("seed", range(6))
def test_sorted_groups_match_a_plain_sort(seed):
    rng = np.random.default_rng(seed)
    columns = {name: np.repeat(rng.integers(-1, 3, 20), rng.multinomial(60, [0.05] * 20)) for name in ("run", "step")}
    wanted = rng.random(60) < seed / 5
    rows, firsts = sorted_groups(SimpleNamespace(numbers=lambda _, name: columns[name]), wanted, list(columns))
    plain = sorted((columns["run"][row], columns["step"][row], row) for row in np.flatnonzero(wanted))
    assert rows.tolist() == [row for *_, row in plain]
    assert firsts.tolist() == [at for at, one in enumerate(plain) if not at or one[:2] != plain[at - 1][:2]]


def test_operators_are_the_same_in_batches_of_any_size(tmp_path, monkeypatch):
    profile = profile_of(decode(write_large_capture(tmp_path, 300, seed=1))[0])
    whole = list_operators(profile.with_tables(), OperatorFilter(stream=2)).table
    monkeypatch.setattr(batches, "_CACHED_ROWS", 7)
    assert whole["pipe_ratio"].null_count < len(whole)
    assert list_operators(profile.with_tables(), OperatorFilter(stream=2)).table.equals(whole)
