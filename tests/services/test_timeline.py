from collections import defaultdict

import numpy as np
import pytest

from npuscope.errors import BadRequest
from npuscope.limits import Limits
from npuscope.schema import tables
from npuscope.schema.part import Part
from npuscope.schema.rows import Track
from npuscope.services.timeline import TimelineQuery, get_timeline
from tests.client import profile_of
from tests.parts import EPOCH, host_slice, part_of


def windows(random, span):
    for _ in range(15):
        start = int(random.integers(-span // 10, span))
        yield start, start + int(random.integers(1, span)), int(random.choice([1, 7, 100, 5000]))


@pytest.mark.parametrize(("seed", "q"), list(enumerate([None] * 8 + ["N1", "7", "n149", "n", "absent"])))
def test_each_pixel_gives_its_longest_slice_and_its_count(seed, q):
    random = np.random.default_rng(seed)
    starts, durations = random.integers(0, 100_000, 3000).tolist(), random.integers(0, 150, 3000).tolist()
    profile = profile_of(
        part_of(slices=[host_slice(*item, f"n{item[1]}") for item in zip(starts, durations, strict=True)])
    )
    stored = [row for row in profile.tables["slices"].to_pylist() if (q or "").lower() in row["name"]]
    for start, end, width in windows(random, 100_000):
        pixels = defaultdict(list)
        for row in stored:
            if start <= row["start_ns"] < end or row["start_ns"] < start < row["start_ns"] + row["duration_ns"]:
                pixels[row["depth"], max(row["start_ns"] - start, 0) * width // (end - start)].append(row)
        longest = [(max(rows, key=lambda row: row["duration_ns"]), len(rows)) for _, rows in sorted(pixels.items())]
        (lane,) = get_timeline(profile, TimelineQuery(start_ns=start, end_ns=end, width=width, q=q), Limits())["tracks"]
        names = [lane["names"][code] for code in lane["name"]]
        assert list(zip(lane["depth"], lane["start_ns"], names, lane["count"], strict=True)) == [
            (row["depth"], row["start_ns"], row["name"], count) for row, count in longest
        ]


@pytest.mark.parametrize("seed", range(8))
def test_each_pixel_gives_a_counters_extremes(seed):
    random = np.random.default_rng(seed)
    times, values = np.append(0, random.integers(0, 100_000, 2999)), random.normal(size=3000)
    samples = tables.build(tables.COUNTERS, {"track": np.zeros(3000, int), "at_ns": times + EPOCH, "value": values})
    profile = profile_of(Part("run", tracks=[Track("HBM", "Read", "counter")], counters=samples))
    for start, end, width in windows(random, 100_000):
        pixels = defaultdict(list)
        for time, value in sorted(zip(times.tolist(), values, strict=True), key=lambda sample: sample[0]):
            if time < start:
                pixels[-1] = [value]
            elif time < end:
                pixels[(time - start) * width // (end - start)].append(value)
        (lane,) = get_timeline(profile, TimelineQuery(start_ns=start, end_ns=end, width=width), Limits())["tracks"]
        assert list(zip(lane["min"], lane["max"], lane["last"], strict=True)) == [
            (min(found), max(found), found[-1]) for found in pixels.values()
        ]


def test_a_costly_window_is_refused():
    profile = profile_of(part_of(slices=[host_slice(start, 1) for start in range(100)]))
    with pytest.raises(BadRequest, match="NPUSCOPE_MAX_TIMELINE_CELLS"):
        get_timeline(profile, TimelineQuery(width=100), Limits(timeline_cells=99))
