"""Each pairing, nesting and batch rule against a brute-force version."""

import numpy as np
import pyarrow as pa
import pytest

from npuscope.columns import joins
from npuscope.decoders.allocations import allocation_lifetimes
from npuscope.decoders.msprof.items import chained_items
from npuscope.decoders.msprof.layouts import TORCH_ITEM_HEAD
from npuscope.decoders.msprof.matching import Flips, batches, match_runs
from npuscope.decoders.static_plan import static_plan_pools
from npuscope.schema.report import Report


@pytest.fixture(params=range(25))
def draw(request):
    """Draws equally long columns, each below its limit."""
    rng = np.random.default_rng(request.param)

    def columns(*limits, most=60):
        length = rng.integers(most)
        return [rng.integers(limit, size=length) for limit in limits]

    return columns


def test_keys_sort_as_tuples_do(draw):
    small, wide, hashes = draw(3, 1 << 62, 4)
    columns = (small, wide - (1 << 61), hashes.astype(np.uint64) << 62, small[::-1])
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    assert np.argsort(joins.key(*columns), kind="stable").tolist() == sorted(range(len(rows)), key=rows.__getitem__)


def test_innermost_span(draw):
    (groups, begins, lengths), queries = draw(2, 100, 40, most=150), draw(3, 140)
    ends = begins + lengths**2 // 30
    for group, time, found in zip(*queries, joins.innermost(groups, begins, ends, *queries), strict=True):
        holding = np.flatnonzero((groups == group) & (begins < time) & (time <= ends))
        assert found == max(holding, key=lambda row: (begins[row], -ends[row], row), default=-1)


def test_latest_and_find(draw):
    (groups, times), queries = draw(3, 20), draw(4, 20)
    answers = joins.latest(groups, times, *queries), joins.find((groups, times), queries)
    for group, time, latest, found in zip(*queries, *answers, strict=True):
        earlier = np.flatnonzero((groups == group) & (times <= time))
        assert latest == max(earlier, key=lambda row: (times[row], row), default=-1)
        assert found == max(earlier[times[earlier] == time], default=-1)


def test_starts_pair_with_the_end_that_follows(draw):
    groups, times, is_end = draw(3, 30, 2)
    pairs, opened = set(), {}
    for row in sorted(range(len(times)), key=lambda row: (times[row], is_end[row])):
        if not is_end[row]:
            opened[groups[row]] = row
        elif groups[row] in opened:
            pairs.add((opened.pop(groups[row]), row))
    assert set(zip(*joins.adjacent_pairs(groups, times, is_end == 1), strict=True)) == pairs


def test_batches_with_late_flips(draw):
    (streams, ticks, tasks), (flip_streams, flip_ticks, destroyed, late) = draw(3, 99, 6), draw(4, 99, 2, 6, most=9)
    wanted = np.zeros(len(ticks), int)
    for stream in range(3):
        rows, previous = sorted(np.flatnonzero(streams == stream), key=ticks.__getitem__), 0
        for flip in sorted(np.flatnonzero(flip_streams == stream), key=flip_ticks.__getitem__):
            place = logged = sum(ticks[row] <= flip_ticks[flip] for row in rows)
            while not destroyed[flip] and place > previous and tasks[rows[place - 1]] < late[flip]:
                place -= 1
            wanted[rows[place:]] += 1
            previous = logged
    flips = Flips(flip_streams, flip_ticks, destroyed * 0xFFFF, late)
    assert batches(streams, ticks, tasks, flips).tolist() == wanted.tolist()


@pytest.mark.parametrize("by_time", [False, True])
def test_runs_find_their_host_tasks(draw, by_time):
    (keys, launched, repeats), (run_keys, contexts, started) = draw(8, 99, 2, most=16), draw(9, 2, 99, most=30)
    launched, started = np.sort(launched), np.sort(started)
    for run, found in enumerate(match_runs(keys, launched, repeats == 1, run_keys, contexts, started, by_time)):
        tasks = np.flatnonzero(keys == run_keys[run]).tolist()
        series = np.flatnonzero((run_keys == run_keys[run]) & (contexts == contexts[run])).tolist()
        if len(tasks) == 1 and repeats[tasks[0]]:
            assert found == tasks[0]
        elif by_time and len(tasks) != len(series):
            assert found == max((task for task in tasks if launched[task] <= started[run]), default=-1)
        else:
            assert found == dict(enumerate(tasks)).get(series.index(run), -1)


def test_items_chain_past_lookalikes(draw):
    (lengths,), (filler,) = draw(12), draw(2)
    items = [b"\1\0" + int(n).to_bytes(4, "little") + np.resize(filler, n).astype("u1").tobytes() for n in lengths]
    _, ends = chained_items(np.frombuffer(b"".join(items)[:-1], np.uint8), TORCH_ITEM_HEAD)
    assert ends.tolist() == np.cumsum([len(item) for item in items])[:-1].tolist()


def test_blocks_pair_by_address(draw):
    addresses, times, allocates = draw(4, 30, 2)
    blocks, live = [], {}
    for row in np.argsort(times, kind="stable"):
        if addresses[row] in live:
            live.pop(addresses[row])["end"] = times[row]
        elif not allocates[row]:
            blocks.append({"name": None, "start": None, "end": times[row]})
        if allocates[row]:
            blocks.append(live.setdefault(addresses[row], {"name": str(row), "start": times[row], "end": None}))
    names = pa.array(map(str, range(len(times))), pa.string())
    found = allocation_lifetimes(names, addresses, times, allocates * 16 - 8, Report())
    assert found.select(["name", "start", "end"]).to_pylist() == blocks


def test_a_row_after_a_total_begins_a_new_plan(draw):
    graphs, parents, kinds, sizes = draw(2, 2, 4, 99)
    plans, current = [], {}
    for group, is_total, size in zip(zip(graphs, parents, strict=True), kinds == 0, sizes, strict=True):
        if group not in current or (current[group][1] and not is_total):
            current[group] = ([], [])
            plans.append(current[group])
        current[group][int(is_total)].append(size)
    names = pa.array(["parent" if parent else None for parent in parents], pa.string())
    pools = static_plan_pools(names, names, graphs, sizes, sizes, sizes, kinds == 0)
    found = [(pool.lifetimes["size_bytes"].to_pylist(), pool.info.total_bytes) for pool in pools]
    assert found == [(buffers, sum(totals) if totals else None) for buffers, totals in plans]
