"""The call tree with equal paths merged, weighted by device time or by host time."""

from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from npuscope.columns.arrays import Ints, Mask, contiguous, equals, null_where, numbers, text, used_text, within
from npuscope.columns.forests import Forest, Paths
from npuscope.columns.groups import Groups
from npuscope.columns.joins import lookup
from npuscope.columns.sorting import inverse, ranked, sort_order
from npuscope.importer.backward import join_backward
from npuscope.importer.chains import chains_of
from npuscope.schema.json_values import Row
from npuscope.schema.vocabulary import FRAMEWORK_OPERATOR, PYTHON_FRAME, Role
from npuscope.services.declarations import listing, question
from npuscope.services.operators import labels
from npuscope.services.paging import Filter, Integer, NameFragment, Page, Selection, containing, records, rows_where
from npuscope.services.tasks import Kind
from npuscope.storage.profile import Profile, require_row

MOST_FRAMES = 5000

_ADDRESS = r" at 0x[0-9A-Fa-f]+"
_STEP_NUMBER = r"(ProfilerStep)#[0-9]+$"


class FlameFilter(Filter):
    by: Literal["device", "host"] = Field(
        "device",
        description="`device` puts each kernel under the calls that launched it, and a backward kernel under its "
        "forward operator. `host` gives each host slice its self time.",
    )
    run: Integer | None = None
    rank: Integer | None = None
    step: Integer | None = Field(None, description="By host time, what lies within the host's range of this step.")
    kind: Kind = Field("compute", description="The tasks that device time counts.")
    frame: int = Field(0, ge=0, le=1 << 53, description="The frame to zoom into. Ids hold while `by` and `kind` do.")
    q: NameFragment = None


class FlameQuery(FlameFilter):
    width: int = Field(2000, ge=1, le=10_000, description="In pixels. Frames narrower than one are left out.")


class _Totals(BaseModel):
    id: int
    name: str
    total_ns: int | None = Field(description="Null only if it is too large for JSON.")
    self_ns: int | None
    count: int = Field(description="By device time, the kernels under it. By host time, its own slices.")
    slice: int | None = Field(description="Its longest slice. By device time, the one behind its longest kernel.")


class Frame(_Totals):
    parent: int | None
    matched_ns: int | None = Field(description="The part of `total_ns` in or under frames whose names hold `q`.")


class Flame(BaseModel):
    total_ns: int | None
    frames: list[Frame] = Field(
        description="The root, the path to `frame`, and up to 5,000 frames under it. Parents come first, and the "
        "wider of two siblings."
    )
    omitted: int = Field(description="How many frames under `frame` were left out. Zoom in to get them.")


class Function(_Totals):
    """All frames of one name. Its total counts a recursive call once."""


class _Tree(NamedTuple):
    """Path 0 is the root."""

    paths: Paths
    names: pa.Array
    path_of_item: Ints
    items: Ints
    """Tasks, or host slices."""
    node_of_item: Ints
    node_parents: Ints
    node_slices: Ints


class _Weights(NamedTuple):
    own: Ints
    totals: Ints
    counts: Ints
    longest: Ints
    """Each path's longest item, as a place in the tree's items, or -1."""


@question("/flame", Flame, tag="analysis")
def get_flame(profile: Profile, query: FlameQuery) -> Row:
    """The merged call tree, by device time or host time. The reply grows with `width`, not with the capture."""
    tree, weights = _weighed(profile, query)
    paths, totals = tree.paths, weights.totals
    is_inside = _under(paths, query.frame) & (totals > 0)
    wide = np.flatnonzero(is_inside & (totals >= totals[query.frame] / query.width))
    wide = wide[ranked(-totals[wide], 0, MOST_FRAMES)]  # A parent is no narrower than its child, and comes before it.
    above = [query.frame]
    while above[-1]:
        above.append(int(paths.parents[above[-1]]))
    shown = np.append(np.array(above[::-1]), wide[wide != query.frame])
    is_match = containing(text(paths.labels, tree.names), query.q or "")
    matched = paths.totals(weights.own * paths.in_or_under(is_match))[shown] if query.q else np.full(len(shown), -1)
    table = _described(profile, query, tree, weights, shown)
    table = table.append_column("parent", within(paths.parents[shown])).append_column("matched_ns", within(matched))
    frames = [row | {"id": id_} for row, id_ in zip(records(table, range(len(shown))), shown.tolist(), strict=True)]
    return {"total_ns": frames[0]["total_ns"], "frames": frames, "omitted": int(is_inside.sum()) - len(wide)}


@listing("/functions", Page[Function], tag="analysis")
def list_functions(profile: Profile, query: FlameFilter) -> Selection:
    """The flame graph from the bottom up: the frames under `frame` by name, the largest self time first."""
    tree, weights = _weighed(profile, query)
    paths = tree.paths
    rows = np.flatnonzero(_under(paths, query.frame)[1:] & (weights.totals[1:] > 0)) + 1
    used, of_row = np.unique(paths.labels[rows], return_inverse=True)
    names = Groups(of_row, np.bincount(of_row, minlength=len(used)))
    is_outermost, totals = _outermost_of_their_name(paths, rows), weights.totals[rows]
    table = _described(profile, query, tree, weights, rows[names.rows_holding(totals, names.maxima(totals))])
    sums = {
        "total_ns": names.sums(totals * is_outermost),
        "self_ns": names.sums(weights.own[rows]),
        "count": names.sums(weights.counts[rows] * (is_outermost | (query.by == "host"))),
    }
    table = pa.table({"name": table["name"], **sums, "slice": table["slice"]})
    return Selection(table, [containing(table["name"], query.q or "")], default_sort="-self_ns")


def _under(paths: Paths, frame: int) -> Mask:
    require_row(len(paths.parents), frame, "frame")
    return paths.in_or_under(np.arange(len(paths.parents)) == frame)


def _outermost_of_their_name(paths: Paths, rows: Ints) -> Mask:
    """With the tree laid out from left to right, a path lies within the extent of each of its ancestors."""
    sizes = paths.totals(np.ones(len(paths.parents), np.int64))
    lefts = np.zeros(len(sizes), np.int64)
    for first, stop in pairwise(paths.bounds[1:]):
        level = first + sort_order(paths.parents[first:stop])
        before, parents = np.cumsum(sizes[level]) - sizes[level], paths.parents[level]
        lefts[level] = lefts[parents] + 1 + before - before[parents.searchsorted(parents)]
    firsts = paths.labels[rows] * len(sizes) + lefts[rows]
    order, is_outermost = sort_order(firsts), np.ones(len(rows), np.bool_)
    is_outermost[order[1:]] = firsts[order[1:]] >= np.maximum.accumulate((firsts + sizes[rows])[order])[:-1]
    return is_outermost


def _described(profile: Profile, query: FlameFilter, tree: _Tree, weights: _Weights, rows: Ints) -> pa.Table:
    longest = weights.longest[rows]
    if query.by == "host":
        slices = lookup(tree.items, longest)
    else:  # From the kernel up to the frame's own level.
        depths = np.searchsorted(tree.paths.bounds, [rows, lookup(tree.path_of_item, longest)], "right")
        nodes, climbs = lookup(tree.node_of_item, longest), depths[1] - depths[0]
        for climbed in range(climbs.max(initial=0)):
            nodes = np.where(climbs > climbed, tree.node_parents[nodes], nodes)
        slices = lookup(tree.node_slices, nodes)
    return pa.table(
        {
            "name": tree.names.take(tree.paths.labels[rows]),
            "total_ns": weights.totals[rows],
            "self_ns": weights.own[rows],
            "count": weights.counts[rows],
            "slice": null_where(slices, (slices < 0) | (rows == 0)),
        }
    )


def _weighed(profile: Profile, query: FlameFilter) -> tuple[_Tree, _Weights]:
    if query.by == "host":
        tree = profile.remember("host tree", lambda: _host_tree(profile))
    else:
        tree = profile.remember(("device tree", query.kind), lambda: _device_tree(profile, query.kind))
    key = ("flame", query.by, query.kind, query.run, query.rank, query.step)
    return tree, profile.remember(key, lambda: _weights(profile, query, tree))


def _weights(profile: Profile, query: FlameFilter, tree: _Tree) -> _Weights:
    places, lengths, times = (_host_times if query.by == "host" else _device_times)(profile, query, tree.items)
    of_item = tree.path_of_item[places]
    paths = Groups(of_item, np.bincount(of_item, minlength=len(tree.paths.parents)))
    own, counts = paths.sums(times), paths.sizes
    highest = np.maximum(paths.maxima(lengths), -1)
    longest = lookup(places, np.where(counts > 0, paths.rows_holding(lengths, highest), -1))
    if query.by == "device":
        counts, longest = tree.paths.totals(counts), tree.paths.leaders(highest, longest)
    return _Weights(own, tree.paths.totals(own), counts, longest)


def _device_times(profile: Profile, query: FlameFilter, tasks: Ints) -> tuple[Ints, Ints, Ints]:
    wanted = query.conditions(profile.tables["tasks"], skip=["by", "kind", "frame", "q", "width"])
    places = rows_where(len(tasks), *(passes[tasks] for passes in wanted))
    durations = profile.numbers("tasks", "duration_ns")[tasks[places]]
    return places, durations, durations


def _host_times(profile: Profile, query: FlameFilter, slices: Ints) -> tuple[Ints, Ints, Ints]:
    """The places of the slices that count, their durations and their self times."""
    track_of, uncrossed = (profile.numbers("slices", name) for name in ("track", "uncrossed_ns"))
    windows = np.zeros((len(profile.runs), 2), np.int64)
    for run in (run for run in profile.runs if query.run in (None, run.id) and query.rank in (None, run.rank)):
        windows[run.id] = (0, 1 << 62) if query.step is None else _step_window(profile, run.id, query.step)
    places = np.arange(len(slices))
    if (windows != (0, 1 << 62)).any():
        starts = profile.numbers("slices", "start_ns")[slices]
        firsts, lasts = windows[[track.run for track in profile.tracks]].T[:, track_of[slices]]
        inside = np.minimum(starts + uncrossed[slices], lasts) - np.maximum(starts, firsts)
        places = np.flatnonzero((inside >= 0) & (starts < lasts))
        slices, inside = slices[places], inside[places]
    else:
        inside = uncrossed[slices]
    # With each slice cut short where another crosses its end, all of them nest.
    children = np.zeros(len(uncrossed) + 1, np.int64)
    np.add.at(children, profile.numbers("slices", "parent")[slices], inside)
    return places, inside, inside - children[slices]


def _step_window(profile: Profile, run: int, step: int) -> tuple[int, int]:
    """The host's range, or else the time in which the run's devices were in the step."""
    marks = profile.tables["steps"].filter(profile.tables["steps"]["device_id"].is_null())
    for table in (marks, profile.tables["periods"]):
        if len(own := table.filter((numbers(table["run"]) == run) & (numbers(table["step"]) == step))):
            return numbers(own["start_ns"]).min(), numbers(own["end_ns"]).max()
    return 0, 0


def _host_tree(profile: Profile) -> _Tree:
    """Of the threads that run the program. CANN's calls lie within those, and would count their time again."""
    slices = profile.tables["slices"]
    on_host = [one for one in profile.tracks if one.kind == "slices" and not one.holds_tasks and one.device_id is None]
    runs_code = equals(slices["category"], FRAMEWORK_OPERATOR, PYTHON_FRAME)
    threads = [one for one in on_host if one.role == Role.FRAMEWORK or runs_code[one.bounds[0] : one.bounds[-1]].any()]
    framework_runs = {track.run for track in threads}
    threads += [one for one in on_host if one.run not in framework_runs and one.role in (Role.CANN, None)]
    rows = np.concatenate([np.arange(0), *(np.arange(one.bounds[0], one.bounds[-1]) for one in threads)])
    parents = inverse(rows, len(slices) + 1)[profile.numbers("slices", "parent")[rows]]
    names = used_text(profile.numbers("slices", "name")[rows], contiguous(slices["name"]).dictionary)
    paths, path_of_node, merged = _merged(parents, numbers(names), names.dictionary)
    return _Tree(paths, merged, path_of_node, rows, *np.empty((3, 0), np.int64))


def _device_tree(profile: Profile, kind: Kind) -> _Tree:
    tables, tasks = profile.tables, np.flatnonzero(equals(profile.tables["tasks"]["kind"], kind))
    links, forwards = (profile.numbers("tasks", name)[tasks] for name in ("link", "forward"))
    joined = np.flatnonzero(forwards >= 0)
    chains = chains_of(tables["slices"], profile.tracks, np.append(links, forwards[joined]))
    own, parents = chains.ends[: len(tasks)], chains.parents.copy()
    if len(joined):  # Each backward node moves under its forward operator.
        places = join_backward(tables["slices"], tables["flows"], profile.tracks, profile.args).place_of(chains.slices)
        nodes = Forest(parents).innermost(np.where(places >= 0, np.arange(len(places)), -1))
        parents[nodes[own[joined]]] = chains.ends[len(tasks) :]
    calls = used_text(profile.numbers("slices", "name")[chains.slices], contiguous(tables["slices"]["name"]).dictionary)
    kernels = labels(profile, "type")
    codes = np.append(numbers(calls), numbers(kernels)[tasks] + len(calls.dictionary))
    parents = np.append(parents, own)
    paths, path_of_node, names = _merged(parents, codes, pa.concat_arrays([calls.dictionary, kernels.dictionary]))
    leaves, slices = np.arange(len(chains.slices), len(parents)), profile.numbers("tasks", "slice")[tasks]
    return _Tree(
        paths, names, path_of_node[leaves], tasks, leaves, np.append(parents, -1), np.append(chains.slices, slices)
    )


def _merged(parents: Ints, codes: Ints, names: pa.Array) -> tuple[Paths, Ints, pa.Array]:
    """The paths under one root, each node's path, and the paths' labels. Addresses and step numbers are dropped."""
    plain = pc.replace_substring_regex(pc.replace_substring_regex(names, _ADDRESS, ""), _STEP_NUMBER, r"\1")
    merged = plain.dictionary_encode()
    paths, of_node = Forest(parents).paths(numbers(merged)[codes])
    rooted = Paths(
        np.append(-1, paths.parents + 1), np.append(len(merged.dictionary), paths.labels), [0, *np.add(paths.bounds, 1)]
    )
    return rooted, of_node[:-1] + 1, pa.concat_arrays([merged.dictionary, pa.array(["All"])])
