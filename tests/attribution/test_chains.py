"""Forests, chains and the flame graph, against brute force."""

from collections import Counter

import numpy as np
import pytest

from npuscope.columns.forests import Forest, with_ancestors
from npuscope.importer.chains import chains_of
from npuscope.schema.rows import track_with_role
from npuscope.schema.vocabulary import Role
from npuscope.services.flame import FlameFilter, FlameQuery, get_flame, list_functions
from tests.client import profile_of
from tests.parts import host_slice, part_of, task


def line_of(parents, node):
    return [] if node < 0 else [*line_of(parents, parents[node]), int(node)]


@pytest.mark.parametrize("seed", range(20))
def test_forests(seed):
    random = np.random.default_rng(seed)
    count = int(random.integers(1, 60))
    order, parents = random.permutation(count), np.empty(count, np.int64)
    parents[order] = [order[above] if (above := random.integers(-1, place)) >= 0 else -1 for place in range(count)]
    values, forest = random.integers(-1, 3, count), Forest(parents)
    lines = [[values[one] for one in line_of(parents, node) if values[one] >= 0] for node in range(count)]
    assert forest.innermost(values).tolist() == [*(line[-1] if line else -1 for line in lines), -1]
    assert forest.outermost(values).tolist() == [*(line[0] if line else -1 for line in lines), -1]
    paths, of_node = forest.paths(values)
    assert [paths.labels[line_of(paths.parents, path)].tolist() for path in of_node[:-1]] == lines
    assert len(paths.labels) == len(set(map(tuple, lines)) - {()})
    wanted = random.integers(-1, count, 5)
    assert set(np.flatnonzero(with_ancestors(parents, wanted))) == {a for one in wanted for a in line_of(parents, one)}


def random_profile(seed):
    """Slices that nest and cross freely, each with a name of its own, and a kernel for each of some."""
    random = np.random.default_rng(seed)
    starts, ends = np.sort(random.choice(400, (40, 2), replace=False), axis=1).T
    ends = np.where(random.random(40) < 0.6, np.minimum(ends, starts + 9), ends)
    slices = [
        host_slice(int(start), int(end - start), f"f{place % 5}", place % 2) | {"category": "python_function"}
        for place, (start, end) in enumerate(zip(starts, ends, strict=True))
    ]
    tasks = [task(500 + 50 * place, place + 1, f"k{place}", operator=place) for place in range(0, 40, 3)]
    part = part_of(tasks, slices)
    part.tracks = [track_with_role(Role.FRAMEWORK, track.name) for track in part.tracks]
    return profile_of(part)


def enclosing(rows, own):
    end = own["start_ns"] + own["duration_ns"]
    around = [
        place
        for place, row in enumerate(rows)
        if row["track"] == own["track"]
        and row["start_ns"] <= own["start_ns"]
        and row["start_ns"] + row["duration_ns"] >= end
    ]
    return sorted(around, key=lambda place: rows[place]["start_ns"])


@pytest.mark.parametrize("seed", range(25))
def test_a_chain_holds_every_enclosing_slice_also_where_they_cross(seed):
    profile = random_profile(seed)
    rows = profile.tables["slices"].to_pylist()
    chains = chains_of(profile.tables["slices"], profile.tracks, np.arange(len(rows)))
    found = [chains.slices[line_of(chains.parents, node)].tolist() for node in chains.ends]
    assert found == [enclosing(rows, row) for row in rows]


def self_times(flame):
    paths = {None: ()}
    for frame in flame["frames"]:
        paths[frame["id"]] = (*paths[frame["parent"]], frame["name"])
    return {paths[frame["id"]][1:]: frame["self_ns"] for frame in flame["frames"] if frame["self_ns"]}


@pytest.mark.parametrize("seed", range(8))
def test_flame_graphs(seed):
    profile = random_profile(seed)
    rows, by_device, by_host = profile.tables["slices"].to_pylist(), Counter(), Counter()
    for one in profile.tables["tasks"].to_pylist():
        chain = enclosing(rows, rows[one["operator"]])
        by_device[(*(rows[place]["name"] for place in chain), one["name"])] += one["duration_ns"]
    parents = [-1 if row["parent"] is None else row["parent"] for row in rows]
    for track, instant in np.ndindex(2, 400):
        open_ = [
            place
            for place, row in enumerate(rows)
            if row["track"] == track and 0 <= instant - row["start_ns"] < row["duration_ns"]
        ]
        if open_:
            last = max(open_, key=lambda place: rows[place]["start_ns"])
            by_host[tuple(rows[place]["name"] for place in line_of(parents, last))] += 1
    for by, expected in (("device", by_device), ("host", by_host)):
        flame = get_flame(profile, FlameQuery(by=by, width=10_000, q="F1"))
        assert self_times(flame) == expected
        assert flame["total_ns"] == expected.total()
        assert flame["frames"][0]["matched_ns"] == sum(time for path, time in expected.items() if "f1" in path)
        assert all(rows[frame["slice"]]["name"] == frame["name"] for frame in flame["frames"][1:])
        for row in list_functions(profile, FlameFilter(by=by)).table.to_pylist():
            assert row["total_ns"] == sum(time for path, time in expected.items() if row["name"] in path)
            assert row["self_ns"] == sum(time for path, time in expected.items() if row["name"] == path[-1])


def test_a_reply_follows_the_width_and_zooming_reveals_the_rest():
    slices = [host_slice(0, 10**6, "main"), host_slice(0, 1000, "small")]
    profile = profile_of(part_of([], slices + [host_slice(place * 10, 10, f"leaf{place}") for place in range(100)]))
    whole = get_flame(profile, FlameQuery(by="host", width=1000))
    assert ([frame["name"] for frame in whole["frames"]], whole["omitted"]) == (["All", "main", "small"], 100)
    zoomed = get_flame(profile, FlameQuery(by="host", width=1000, frame=whole["frames"][2]["id"]))
    assert (len(zoomed["frames"]), zoomed["omitted"]) == (103, 0)
