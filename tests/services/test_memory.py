import numpy as np
import pytest

from npuscope.schema import tables
from npuscope.schema.part import Part
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import Role
from npuscope.services.memory import CurveQuery, LifetimeFilter, get_curve, list_lifetimes
from npuscope.services.paging import PageQuery
from npuscope.services.peak import PeakQuery, get_peak
from tests.client import profile_of
from tests.parts import EPOCH, pool_of, table_of


@pytest.mark.parametrize("kind", ["static_plan", "allocator"])
@pytest.mark.parametrize("seed", range(10))
def test_curve_peak_and_filters_match_brute_force(seed, kind):
    random = np.random.default_rng(seed)
    origin, inclusive = (0, 1) if kind == "static_plan" else (EPOCH, 0)
    buffers = [(0, 1, 7)]
    for start in random.integers(0, 200, 120).tolist():
        end = None if random.random() < 0.1 else start + int(random.integers(0, 40))
        buffers.append((start, end, int(random.integers(1, 10**9))))
    rows = [
        {"start": origin + start, "end": None if end is None else origin + end, "size_bytes": size}
        for start, end, size in buffers
    ]
    profile = profile_of(Part("run", pools=[pool_of(kind, rows)]))
    (pool,) = profile.pools

    def live(first, last):
        return sorted(
            size for start, end, size in buffers if start <= last and (end is None or first < end + inclusive)
        )

    in_use = [sum(live(point, point)) for point in range(250)]
    assert (pool.peak_bytes, pool.peak_at) == (max(in_use), in_use.index(max(in_use)))
    for width in (1, 9, 2000):
        drawn = get_curve(profile, 0, CurveQuery(width=width))
        assert max(drawn["bytes"]) == pool.peak_bytes
        assert drawn["bytes"] == [in_use[point] for point in drawn["at"]]
    for point in random.integers(0, 240, 10).tolist():
        found = get_peak(profile, 0, PeakQuery(at=point, limit=1000))
        assert (found["bytes"], [item["size_bytes"] for item in found["items"]]) == (
            in_use[point],
            live(point, point)[::-1],
        )
        found = list_lifetimes(profile, 0, LifetimeFilter(start=point, end=point + 9))
        page = found.page(PageQuery(sort="size_bytes", limit=1000))
        assert [item["size_bytes"] for item in page["items"]] == live(point, point + 9)


def test_the_account_of_a_peak_comes_from_the_totals_and_adds_up():
    lifetimes = [
        {"name": "aten::mm", "size_bytes": 300, "start": EPOCH + 10, "end": EPOCH + 30},
        {"name": "aten::mm", "size_bytes": 100, "start": EPOCH, "end": None},
        {"name": None, "size_bytes": 50, "start": None, "end": EPOCH + 40},
    ]
    totals = [
        {"at": EPOCH + at, "allocated_bytes": size, "reserved_bytes": 2000}
        for at, size in ((10, 1400), (0, 1100), (30, 1100))
    ]
    modules = [Track("Module memory", name, "counter", 0, "bytes", Role.MODULE_MEMORY) for name in ("APP", "HCCL")]
    samples = table_of(
        tables.COUNTERS, [{"track": track, "at_ns": EPOCH, "value": size} for track, size in enumerate((2000.0, 64.0))]
    )
    pool = pool_of("allocator", lifetimes, totals, name="PTA", device_id=0)
    profile = profile_of(Part("run", pools=[pool], tracks=modules, counters=samples))
    found = get_peak(profile, 0, PeakQuery())
    assert (found["at"], found["bytes"], found["total"]) == (10, 1400, 3)
    assert (
        found["account"].items()
        >= {
            "known_bytes": 400,
            "before_capture_bytes": 1000,
            "cache_bytes": 600,
            "other_modules_bytes": 64,
            "total_bytes": 2064,
        }.items()
    )
    assert found["account"]["operators"] == [{"name": "aten::mm", "kind": None, "bytes": 400, "count": 2}]


def test_impossible_sizes_are_set_aside_and_counted():
    rows = [{"size_bytes": size, "start": 1, "end": 2} for size in (10, -5, 2**62)]
    profile = profile_of(Part("run", pools=[pool_of("static_plan", rows)]))
    assert profile.pools[0].peak_bytes == 10
    assert [(note.code, note.count) for note in profile.manifest.report.notes.values()] == [("bad-memory-record", 2)]
