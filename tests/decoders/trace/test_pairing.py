import numpy as np
import pytest

from npuscope.columns.joins import distinct_rows, pair_begins_with_ends
from npuscope.decoders.trace.pairing import bind_to_slices, flow_sources

seeds = pytest.mark.parametrize("seed", range(40))


@seeds
def test_begins_and_ends_pair_as_a_stack_would(seed):
    random = np.random.default_rng(seed)
    count = int(random.integers(200))
    group, at, is_begin = random.integers(3, size=count), random.integers(40, size=count), random.random(count) < 0.5
    expected, stacks = set(), {}
    for row in sorted(range(count), key=lambda row: at[row]):
        stack = stacks.setdefault(group[row], [])
        if is_begin[row]:
            stack.append(row)
        elif stack:
            expected.add((stack.pop(), row))
    assert set(zip(*pair_begins_with_ends(group, at, is_begin), strict=True)) == expected


@seeds
def test_points_bind_as_a_scan_would(seed):
    random = np.random.default_rng(seed)
    count = int(random.integers(300))
    lane, start = random.integers(3, size=count), random.integers(500, size=count)
    duration = (random.random(count) ** (1 + seed) * 300).astype(np.int64)
    point_lane, at, to_next = random.integers(4, size=200), random.integers(-5, 600, 200), random.random(200) < 0.2

    def inwards(row):
        return start[row], duration[row] > 0, -duration[row], row

    expected = []
    for key, time, following in zip(point_lane, at, to_next, strict=True):
        mine = np.flatnonzero(lane == key)
        if following:
            expected.append(min(mine[start[mine] >= time], key=inwards, default=-1))
        else:
            holds = (start[mine] <= time) & (time <= start[mine] + duration[mine])
            expected.append(max(mine[holds], key=inwards, default=-1))
    assert bind_to_slices(lane, start, duration, point_lane, at, to_next).tolist() == expected


@seeds
def test_flow_points_find_their_sources_as_a_scan_would(seed):
    random = np.random.default_rng(seed)
    count = int(random.integers(120))
    flow, at = random.integers(25, size=count), random.permutation(count)
    is_start = random.random(count) < 0.35
    is_step = ~is_start & (random.random(count) < 0.3) & bool(seed % 2)
    found = flow_sources(flow, at, is_start, is_step)
    for row in range(count):
        starts = [other for other in range(count) if flow[other] == flow[row] and is_start[other]]
        steps = [other for other in range(count) if flow[other] == flow[row] and is_step[other]]
        first = min((at[other] for other in starts), default=-1)

        def place(point, first=first):
            return max(at[point], first), not is_start[point], point

        earlier = [other for other in starts + steps if place(other) < place(row)]
        assert found[row] == (-1 if is_start[row] else max(earlier, key=place, default=-1))


@seeds
def test_rows_get_equal_codes_only_when_equal(seed):
    random = np.random.default_rng(seed)
    values = np.array([-(2**63), -1, 0, 1, 2**31, 2**63 - 1]) if seed % 2 else np.arange(-1, 3)
    columns = random.choice(values, (4, 300))
    codes, examples = distinct_rows(*columns)
    assert (columns[:, examples[codes]] == columns).all()
    assert len(examples) == len(set(zip(*columns, strict=True)))
