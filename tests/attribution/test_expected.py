"""Real captures, against reference tables and the vendor's own figures."""

import csv
import functools
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

import npuscope
from npuscope.columns.arrays import numbers
from npuscope.columns.forests import Forest
from npuscope.importer.chains import chains_of
from npuscope.importer.flops.operators import flops_of_operator
from npuscope.importer.repetition import repeating_steps
from npuscope.services.flame import FlameFilter, FlameQuery, get_flame, list_functions
from npuscope.services.operators import OperatorFilter, list_operators
from npuscope.services.steps import StepFilter, list_steps
from tests.corpus import CORPUS, needs_corpus

pytestmark = needs_corpus
CNN, LLM = "exports/torch-text-two-ranks/rank0_ascend_pt", "exports/llm-csv-only/rank_0_ascend_pt"


@functools.cache
def opened(path):
    return npuscope.open(CORPUS / path).stored


def rows_of(path):
    with (CORPUS / path).open() as stream:
        return list(csv.DictReader(stream))


def operators(path, **filters):
    return list_operators(opened(path), OperatorFilter(**filters)).table.to_pylist()


def test_groups():
    expected = rows_of("expected/attribution/groups.csv")
    for run, by in dict.fromkeys((row["run"], row["by"]) for row in expected):
        if by == "innermost":
            tasks = [task for task in opened(f"exports/{run}").tables["tasks"].to_pylist() if task["kind"] == "compute"]
            found = {}
            for task in tasks:
                own = [1, task["duration_ns"], task["duration_ns"] * task["is_backward"]]
                found[task["inner_operator"]] = np.add(found.get(task["inner_operator"], 0), own)
        else:
            rows = operators(f"exports/{run}", by=by)
            found = {row["name"]: [row["count"], row["total_ns"], row["backward_ns"]] for row in rows}
        for row in (row for row in expected if (row["run"], row["by"]) == (run, by)):
            count, *times = found.pop(row["name"] or None)
            assert count == int(row["count"])
            assert times == pytest.approx([int(row["total_ns"]), int(row["backward_ns"])], abs=2 * int(count))
        assert not found


@pytest.mark.parametrize("run", [CNN, CNN.replace("rank0", "rank1"), "exports/torch-text-level0/rank0_ascend_pt"])
def test_device_times_equal_the_vendors(run):
    profile, expected = opened(run), rows_of(f"{run}/ASCEND_PROFILER_OUTPUT/operator_details.csv")
    tasks, slices = profile.tables["tasks"], profile.tables["slices"]
    tasks = tasks.filter(tasks["operator"].is_valid())
    chains = chains_of(slices, profile.tracks, numbers(tasks["link"]))
    own, total, parents = Counter(), Counter(), Forest(chains.parents).parents
    for node, duration in zip(chains.ends, numbers(tasks["duration_ns"]), strict=True):
        own[chains.slices[node]] += duration
        while node >= 0:
            total[chains.slices[node]] += duration
            node = parents[node]
    ours = sorted(
        (row["name"], total[place] / 1000, own[place] / 1000)
        for place, row in enumerate(slices.to_pylist())
        if row["category"] == "cpu_op" and not row["name"].startswith("ProfilerStep#")
    )
    columns = ("Device Total Duration(us)", "Device Self Duration(us)")
    theirs = sorted((row["Name"], *(float(row[name]) for name in columns)) for row in expected)
    assert [row[0] for row in ours] == [row[0] for row in theirs]
    assert np.array([row[1:] for row in ours]) == pytest.approx(np.array([row[1:] for row in theirs]), abs=0.02)


def test_self_times():
    for row in rows_of("expected/attribution/self-times.csv"):
        profile = opened(f"exports/{row['run']}")
        main = max((track for track in profile.tracks if track.role == "framework"), key=lambda track: track.count)
        view = profile.with_tables()
        view.tracks = [one if one is main else type(one)(one.process, one.name, "counter") for one in profile.tracks]
        name = row["name"].split(" at 0x")[0].split("#")[0]
        rows = list_functions(view, FlameFilter(by="host")).table.to_pylist()
        (found,) = (
            one
            for one in rows
            if one["name"].split("#")[0].rstrip(">") == name.rstrip(">") and one["count"] == int(row["count"])
        )
        assert found["self_ns"] == pytest.approx(int(row["self_ns"]), abs=2 * found["count"])


def test_flops():
    for row in rows_of("expected/attribution/flops.csv"):
        tasks = opened(f"exports/{row['run']}").tables["tasks"]
        columns = {"op_type": "type", "input_shapes": "input_shapes", "output_shapes": "output_shapes"}
        own = [
            task
            for task in tasks.select([*columns, "flops", "tensor_bytes", "utilisation", "duration_ns"]).to_pylist()
            if all(task[ours] == row[theirs] for ours, theirs in columns.items())
        ]
        each = (int(row["flops_each"]), int(row["bytes_each"]))
        assert [(task["flops"], task["tensor_bytes"]) for task in own] == [each] * int(row["count"])
        share = np.average([task["utilisation"] for task in own], weights=[task["duration_ns"] for task in own])
        assert share == pytest.approx(float(row["utilisation"]), abs=1e-4)
    (step,) = list_steps(opened(LLM), StepFilter()).table.to_pylist()
    assert (step["flops"], round(step["utilisation"], 3)) == (17_557_826_306_048, 0.080)
    for row in rows_of("expected/attribution/kineto-flops.csv"):
        assert flops_of_operator(row["name"], row["input_dims"], row["concrete_inputs"]) == int(row["flops"])


def test_level_0_names_the_same_types_and_the_flame_adds_up():
    level_0, level_1 = (
        {row["name"]: row["count"] for row in operators(run)} for run in ("exports/torch-text-level0", CNN)
    )
    assert level_0 == level_1
    assert get_flame(opened(CNN), FlameQuery())["total_ns"] == sum(row["total_ns"] for row in operators(CNN))


def kernels(path):
    """Names as codes, and the idle time before each kernel."""
    tasks = opened(path).tables["tasks"]
    tasks = tasks.filter(tasks["is_computing"])
    starts, ends = numbers(tasks["start_ns"]), numbers(tasks["start_ns"]) + numbers(tasks["duration_ns"])
    idle = np.append(0, np.maximum(starts[1:] - np.maximum.accumulate(ends)[:-1], 0))
    return numbers(tasks["name"]), idle, numbers(tasks["step"])


@pytest.mark.parametrize(("name", "count", "apart"), [("vllm", 425, 2 * 10**6), ("sglang", 555, 10**9)])
def test_decode_steps(name, count, apart):
    path = f"inference/{name}-decode.json.gz"
    (step,) = list_steps(opened(path), StepFilter()).table.to_pylist()
    assert (step["found_by"], step["phase"], step["kernel_count"]) == ("marker", "decode", count)
    names, idle, _ = kernels(path)
    idle[0] = apart
    assert [repeating_steps(np.tile(names, copies), np.tile(idle, copies)) for copies in (1, 2)] == [None, None]
    cuts = repeating_steps(np.tile(names, 8)[100:], np.tile(idle, 8)[100:])
    assert cuts.firsts.tolist() == [count * step - 100 for step in range(1, 8)]


def test_repetition_on_real_kernels():
    assert [repeating_steps(*kernels(path)[:2]) for path in (CNN, LLM)] == [None, None]
    steps = list_steps(opened("raw/910b-torch-add"), StepFilter(single_kernel=True)).table
    assert (steps["found_by"].cast(pa.string()).to_pylist(), set(numbers(steps["kernel_count"]))) == (
        ["repetition"] * 2100,
        {1},
    )
    for path in ("gpu/resnet-full-queue.json.gz", "gpu/resnet50-workers-4.json.gz"):
        names, idle, marked = kernels(path)
        assert repeating_steps(names, idle).firsts.tolist() == np.flatnonzero(np.diff(marked, prepend=-9)).tolist()
