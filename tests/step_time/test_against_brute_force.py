"""The searches and sweeps against plain loops, and what must hold however untidy a profile is."""

import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from npuscope.columns.arrays import numbers
from npuscope.schema import tables
from npuscope.schema.part import Part
from npuscope.schema.rows import track_with_role
from npuscope.schema.vocabulary import DEQUEUE, ENQUEUE, TASK_QUEUE, Role
from npuscope.services.account import account_table
from npuscope.services.critical_path import LineQuery, get_critical_path_line, path_table
from npuscope.services.gaps import GapFilter, list_gaps
from npuscope.services.step_graph import graph_of
from npuscope.step_time import loops
from npuscope.step_time.causes import Cause
from npuscope.step_time.replay import Change
from npuscope.step_time.segments import covered, painted, union
from npuscope.step_time.work import Finished
from tests.client import profile_of
from tests.parts import EPOCH, host_slice, table_of, task
from tests.step_time.real import rows

seeded = pytest.mark.parametrize("seed", range(25))

CALLS = ["launch", "launch", "aclrtSynchronizeStream", "aclrtMemcpy", "aclrtMalloc", "opCompile", "aten::add"]
CALLS += ["enumerate(DataLoader)#", "cudaStreamWaitEvent", "aclmdlRIExecuteAsync"]
TASKS = [("kernel", "compute")] * 4 + [("hcom_allReduce__1_0_1", "communication")]
TASKS += [(name, "other") for name in ("MEMCPY_ASYNC", "EVENT_WAIT", "Notify Wait", "SDMA")]


def intervals(draws, count):
    starts = np.array([draws.randrange(60) for _ in range(count)], np.int64)
    return starts, starts + np.array([draws.randrange(9) for _ in range(count)], np.int64)


def instants(starts, ends):
    return {at for start, end in zip(starts, ends, strict=True) for at in range(start, end)}


@seeded
def test_layers_are_painted_and_measured_like_sets_of_instants(seed):
    draws = random.Random(seed)
    layers = [(cause, *intervals(draws, draws.randrange(8))) for cause in range(3)]
    windows = intervals(draws, 20)
    own, starts, ends, causes = painted(layers, 9).split(*windows)
    for window, (first, stop) in enumerate(zip(*windows, strict=True)):
        wanted = [next((cause for cause, *spans in layers if at in instants(*spans)), 9) for at in range(first, stop)]
        assert np.repeat(causes, (ends - starts) * (own == window)).tolist() == wanted
        assert covered(*union(*layers[0][1:]), *windows)[window] == wanted.count(0)


@seeded
def test_nodes_follow_their_sources_and_only_inferred_edges_are_dropped(seed):
    draws, count = random.Random(seed), 30
    hidden_order = draws.sample(range(count), count)
    pairs = sorted((draws.randrange(count), draws.randrange(count)) for _ in range(draws.randrange(90)))
    goes_back = np.array([hidden_order[source] >= hidden_order[target] for target, source in pairs], np.bool_)
    is_inferred = goes_back | np.array([draws.random() < 0.2 for _ in pairs], np.bool_)
    targets, sources = np.array(pairs, np.int32).reshape(-1, 2).T.copy()
    firsts, order = targets.searchsorted(np.arange(count + 1)).astype(np.int32), np.empty(count, np.int32)
    scratch = firsts.copy(), np.empty(count, np.int32), np.zeros(count, np.bool_)
    assert loops.sort_nodes(firsts, sources, is_inferred, *scratch, order) == np.count_nonzero(sources < 0)
    assert sorted(order) == list(range(count))
    assert is_inferred[sources < 0].all()
    assert (np.argsort(order)[sources] < np.argsort(order)[targets])[sources >= 0].all()


def untidy_part(draws, rank):
    """Anything may overlap, take no time, or come before its own launch."""
    tracks = [track_with_role(role, f"Thread {thread}") for role in (Role.FRAMEWORK, Role.CANN) for thread in range(3)]

    def span(longest):
        return draws.randrange(300), draws.choice([0, 1, draws.randrange(longest)])

    slices = [host_slice(*span(60), draws.choice(CALLS), draws.randrange(6)) for _ in range(draws.choice([0, 5, 60]))]
    calls, flows = len(slices), []
    for _ in range(draws.choice([0, 20])):
        flows.append({"kind": TASK_QUEUE, "source": len(slices), "target": len(slices) + 1})
        slices.append(host_slice(*span(5), "Enqueue", draws.randrange(2)) | {"category": ENQUEUE})
        slices.append(host_slice(*span(15), "Dequeue", 2) | {"category": DEQUEUE})
    tasks = [
        task(
            *span(25),
            *draws.choice(TASKS),
            device_id=draws.choice([0, 0, 0, 1]),
            stream_id=draws.choice([None, 1, 1, 2]),
            launch=draws.randrange(calls) if calls and draws.random() < 0.8 else None,
            launch_lead_ns=draws.choice([None, None, draws.randrange(-9, 400)]),
            model_id=draws.choice([None] * 9 + [1]),
        )
        for _ in range(draws.choice([1, 10, 50]))
    ]
    marks = [{"step": step, "start_ns": EPOCH + 70 * step, "end_ns": EPOCH + 70 * step + 60} for step in (0, 1, 3)]
    given = {"tasks": tasks, "slices": slices, "flows": flows, "steps": marks[: draws.choice([0, 3])]}
    own = {name: table_of(getattr(tables, name.upper()), its) for name, its in given.items()}
    return Part(f"rank{rank}", rank=rank, tracks=tracks, **own)


def untidy_profile(seed):
    draws = random.Random(seed)
    return profile_of(*(untidy_part(draws, rank) for rank in range(draws.choice([1, 2]))))


@seeded
def test_the_last_work_done_is_that_of_a_plain_search(seed):
    graph, draws = graph_of(untidy_profile(seed)), random.Random(seed)
    work = graph.work
    queries = [[draws.randrange(stop) for stop in (2, 320, 320, 4)] for _ in range(40)]
    found = Finished(work, work.devices, graph.host.axis).last_done(*np.array(queries).T)
    for (device, deadline, before, stream), row in zip(queries, found, strict=True):
        fits = (work.devices == device) & (work.ends <= deadline) & (work.launched < before) & (work.streams != stream)
        assert (fits[row] and work.ends[row] == work.ends[fits].max()) if row >= 0 else not fits.any()


@pytest.mark.parametrize("seed", range(60))
def test_the_account_and_the_path_tile_every_period_and_replay_is_exact(seed):
    profile = untidy_profile(seed)
    graph, account = graph_of(profile), account_table(profile).to_pylist()
    work = graph.work
    releases = work.starts.copy()
    releases[graph.collectives.work] += graph.collectives.waits
    for period, device in zip(profile.tables["periods"].to_pylist(), graph.periods.devices, strict=True):
        place, left = (
            {key: period[key] for key in ("run", "device_id", "step")},
            set(range(period["start_ns"], period["end_ns"])),
        )
        totals = Counter({row["cause"]: row["duration_ns"] for row in account if place.items() <= row.items()})
        assert totals.total() == len(left)
        path = path_table(profile, **place).to_pylist()
        assert all(row["duration_ns"] > 0 for row in path)
        assert [at for row in path for at in range(row["start_ns"], row["start_ns"] + row["duration_ns"])] == sorted(
            left
        )
        for cause in (Cause.COMPUTE, Cause.TRANSFER, Cause.COPY, Cause.PEER_WAIT):
            own = (work.devices == device) & ((work.causes == cause) | (cause == Cause.PEER_WAIT))
            running = left & instants(
                *(
                    side[own]
                    for side in ((work.starts, releases) if cause == Cause.PEER_WAIT else (releases, work.ends))
                )
            )
            assert totals[cause.label] == len(running)
            left -= running

    gaps = rows(list_gaps(profile, GapFilter()))
    assert all(sum(gap["causes"].values()) == gap["duration_ns"] for gap in gaps)
    assert all(gap["causes"][gap["cause"]] == max(gap["causes"].values()) for gap in gaps)
    line = get_critical_path_line(profile, LineQuery(width=7))
    assert len(line["start_ns"]) <= 8
    assert all(earlier < later for earlier, later in pairwise(line["start_ns"]))

    places = [np.array([gap[key] for gap in gaps], np.int64) for key in ("run", "device_id", "start_ns", "duration_ns")]
    for factor in (1, 0, 3):
        change = Change(graph).scale_causes(list(Cause), factor).scale_gaps(*places[:3], places[2] + places[3], factor)
        change.scale_slices(numbers(profile.tables["tasks"]["slice"]), factor).scale_waits(work.tasks, factor)
        change.scale_slices(np.arange(len(profile.tables["slices"])), factor).scale_tasks(work.tasks, factor)
        assert (change.periods() == graph.periods.durations).all() if factor == 1 else (change.periods() >= 0).all()
