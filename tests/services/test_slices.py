"""Search, range statistics, parents and launches."""

import random
from collections import Counter

import pyarrow as pa
import pytest

from npuscope.schema import tables
from npuscope.schema.args import pack_args
from npuscope.schema.part import Part
from npuscope.schema.rows import track_with_role
from npuscope.schema.vocabulary import Role
from npuscope.services.alignment import ClockChoice
from npuscope.services.launches import get_callers
from npuscope.services.paging import PageQuery
from npuscope.services.ranges import get_range
from npuscope.services.search import SearchQuery, search_slices
from npuscope.services.slices import WindowFilter, get_slice, slice_records
from npuscope.services.tasks import get_task
from tests.client import profile_of
from tests.parts import host_slice, part_of, table_of, task


def random_profile(seed):
    """Slices that nest and cross at random. Each one's `args` is its place in the file."""
    rng = random.Random(seed)
    names = ["MatMul", "BatchMatMul", "Add", "a.d"]
    slices = [
        host_slice(rng.randrange(200), rng.randrange(40), rng.choice(names), n % 3)
        | {"args": n, "category": rng.choice(["python_function", "cpu_op"]) if seed % 2 else None}
        for n in range(120)
    ]
    profile = profile_of(part_of(slices=slices, args=pack_args(pa.array(["{}"] * 120))))
    return rng, profile, slice_records(profile, range(120))


def end(row):
    return row["start_ns"] + row["duration_ns"]


def order(profile, row):
    """By start, then longest first, then as in the file."""
    return row["start_ns"], -row["duration_ns"], profile.tables["slices"]["args"][row["id"]].as_py()


@pytest.mark.parametrize("seed", range(15))
def test_search_matches_brute_force(seed):
    rng, profile, slices = random_profile(seed)
    q, tracks, at = rng.choice(["matm", "A.D", "add", "none"]), rng.sample(range(3), seed % 3), rng.randrange(200)
    hits = [row for row in slices if q.lower() in row["name"].lower() and row["track"] in (tracks or range(3))]
    for sign, sort in ((1, None), (-1, "-start_ns")):
        ordered = sorted(hits, key=lambda row: sign * row["start_ns"])
        assert search_slices(profile, SearchQuery(q=q, track=tracks, sort=sort, limit=500))["items"] == ordered
        later = [row for row in ordered if sign * row["start_ns"] >= sign * at]
        reply = search_slices(profile, SearchQuery(q=q, track=tracks, sort=sort, from_ns=at, limit=2))
        assert (reply["items"], reply["first"], reply["total"]) == (later[:2], len(hits) - len(later), len(hits))


@pytest.mark.parametrize("seed", range(15))
def test_range_statistics_match_brute_force(seed):
    rng, profile, slices = random_profile(seed)
    low, high = sorted(rng.sample(range(240), 2))
    inside = [row for row in slices if row["track"] < 2 and row["start_ns"] < high]
    inside = [row for row in inside if end(row) > low or row["start_ns"] >= low]
    counts, totals, selves = Counter(), Counter(), Counter()
    for row in inside:
        own = set(range(max(row["start_ns"], low), min(end(row), high)))
        counts[row["name"]] += 1
        totals[row["name"]] += len(own)
        for other in inside:
            if other["track"] == row["track"] and order(profile, other) > order(profile, row):
                own -= set(range(other["start_ns"], end(other)))
        selves[row["name"]] += len(own)
    page = get_range(profile, WindowFilter(track=[0, 1], start_ns=low, end_ns=high)).page(PageQuery())
    found, cut = page["items"], Counter(row["name"] for row in inside if row["start_ns"] < low or end(row) > high)
    assert (page["busy_ns"], page["cut_count"]) == (selves.total(), cut.total())
    durations = {row["id"]: row["duration_ns"] for row in inside}
    for row in found:
        assert (row["cut_count"], row["longest_uncut_ns"]) == (cut[row["name"]], durations[row["longest_slice"]])
    assert {row["name"]: (row["count"], row["total_ns"], row["self_ns"]) for row in found} == {
        name: (counts[name], totals[name], selves[name]) for name in counts
    }


@pytest.mark.parametrize("seed", range(6))
def test_parents_match_brute_force(seed):
    _, profile, slices = random_profile(seed)
    slices.sort(key=lambda row: order(profile, row))
    for place, row in enumerate(slices):
        around = [other["id"] for other in slices[:place] if other["track"] == row["track"] and end(other) >= end(row)]
        assert row["parent"] == (around[-1] if around else None)
        if row["duration_ns"]:
            assert [parent["id"] for parent in get_slice(profile, row["id"], ClockChoice())["parents"]] == around[::-1]


@pytest.mark.parametrize("seed", range(6))
def test_nesting_in_batches_changes_nothing(seed, monkeypatch):
    _, profile, slices = random_profile(seed)
    monkeypatch.setattr("npuscope.importer.lanes.BATCH_ROWS", 1 + seed * len(slices) // 8)
    _, batched, its_slices = random_profile(seed)
    assert (its_slices, batched.tracks) == (slices, profile.tracks)


def test_frames_lie_under_their_callers_and_ranges_that_cross_them_lie_on_top():
    frames = {"train": (0, 100), "__enter__": (5, 10), "forward": (20, 50), "linear": (25, 10), "__exit__": (80, 10)}
    others = {"ProfilerStep#1": (10, 75), "aten::mm": (27, 5)}
    slices = [host_slice(*span, name) | {"category": "python_function"} for name, span in frames.items()]
    profile = profile_of(part_of(slices=slices + [host_slice(*span, name) for name, span in others.items()]))
    assert {row["name"]: row["depth"] for row in slice_records(profile, range(7))} == {
        "ProfilerStep#1": 0, "train": 1, "__enter__": 2, "forward": 2, "__exit__": 2, "linear": 3, "aten::mm": 4,
    }  # fmt: skip
    found = {row["name"]: row["self_ns"] for row in get_range(profile, WindowFilter()).page(PageQuery())["items"]}
    assert (sum(found.values()), found["ProfilerStep#1"], found["train"]) == (100, 20, 15)


def test_a_kernel_leads_back_to_its_operator_across_threads():
    args = '{"big":123456789012345678901234,"deep":[{"x":1e999}],"ok":1.5}'
    slices = [
        host_slice(0, 20, "aten::add") | {"category": "cpu_op", "args": 0, "call_stack": "a.py(1): f;\r\nb.py(2): g"},
        host_slice(5, 2, "Enqueue"),
        host_slice(30, 20, "Dequeue", track=1),
        host_slice(35, 5, "launch", track=2),
    ]
    part = Part(
        "run",
        tracks=[
            track_with_role(*thread) for thread in ((Role.FRAMEWORK, "1"), (Role.FRAMEWORK, "2"), (Role.CANN, "2"))
        ],
        tasks=table_of(tables.TASKS, [task(60, 5, launch=3)]),
        slices=table_of(tables.SLICES, slices),
        args=pack_args(pa.array([args])),
        flows=table_of(tables.FLOWS, [{"kind": "queue", "source": 1, "target": 2}]),
    )
    profile = profile_of(part)
    details = get_task(profile, 0)
    assert [call["name"] for call in details["host_calls"]] == ["launch", "Dequeue", "Enqueue", "aten::add"]
    assert details["call_stack"] == ["a.py(1): f", "b.py(2): g"]
    for place, call in enumerate(details["host_calls"][:-1], 1):
        rest = {"host_calls": details["host_calls"][place:]} | {key: details[key] for key in ("operator", "call_stack")}
        assert get_callers(profile, call["id"]) == rest
    assert get_callers(profile, details["operator"]["id"]) == {"host_calls": [], "operator": None, "call_stack": []}
    served = get_slice(profile, details["operator"]["id"], ClockChoice())["args"]
    assert (served["big"], served["deep"], served["ok"]) == ("123456789012345678901234", [{"x": "1e999"}], 1.5)
    assert served["Call stack"] == "a.py(1): f;\r\nb.py(2): g"
    (arrow,) = get_slice(profile, details["host_calls"][0]["id"], ClockChoice())["outgoing"]
    assert (arrow["kind"], arrow["slice"]["task"]) == ("launch", 0)
