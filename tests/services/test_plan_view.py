from itertools import combinations

import numpy as np
import pytest

from npuscope.errors import BadRequest, NotFound
from npuscope.schema.part import Part
from npuscope.services.plan import PlanQuery, get_lifetime, get_plan
from tests.client import profile_of
from tests.parts import EPOCH, pool_of

SIDES = ("left", "right", "bottom", "top")


def rectangles(columns):
    return list(zip(*(columns[side].tolist() for side in SIDES), strict=True))


def cells(rectangle):
    left, right, bottom, top = rectangle
    return {(x, y) for x in range(left, right) for y in range(bottom, top)}


def opened(kind, rows):
    profile = profile_of(Part("run", pools=[pool_of(kind, rows)]))
    return profile, 0


@pytest.mark.parametrize("seed", range(10))
def test_a_window_lists_the_largest_boxes_and_covers_the_rest(seed):
    random = np.random.default_rng(seed)
    drawn = random.integers(1, (60, 15, 100, 12), (80, 4)).tolist()
    rows = [{"start": a, "end": a + length, "offset": offset, "size_bytes": size} for a, length, offset, size in drawn]
    window = cells((10, 41, 20, 90))
    seen = [cells((a, a + length + 1, offset, offset + size)) & window for a, length, offset, size in drawn]
    reply = get_plan(*opened("arena", rows), PlanQuery(start=10, end=40, low=20, high=90, limit=7))
    listed = reply["boxes"]["lifetime"].tolist()
    assert [len(seen[row]) for row in listed] == sorted(map(len, seen), reverse=True)[:7]
    assert [cells(box) & window for box in rectangles(reply["boxes"])] == [seen[row] for row in listed]
    others = [area for row, area in enumerate(seen) if area and row not in listed]
    assert reply["omitted"] == len(others)
    assert set().union(*map(cells, rectangles(reply["rest"]))) == set().union(*others)
    assert reply["bands"] is None


@pytest.mark.parametrize("kind", ["static_plan", "allocator"])
@pytest.mark.parametrize("seed", range(5))
def test_buffers_without_offsets_are_stacked_by_size_and_never_overlap(kind, seed):
    origin = EPOCH if kind == "allocator" else 0
    drawn = np.random.default_rng(seed).integers(0, (1000, 300, 5000), (120, 3)).tolist()
    rows = [
        {"start": origin + start, "end": origin + start + length if length % 9 else None, "size_bytes": size + 1}
        for start, length, size in drawn
    ]
    profile, pool = opened(kind, rows)
    reply = get_plan(profile, pool, PlanQuery())
    boxes = rectangles(reply["boxes"])
    assert sorted(top - bottom for *_, bottom, top in boxes) == sorted(row["size_bytes"] for row in rows)
    for one, other in combinations(boxes, 2):
        assert one[1] <= other[0] or other[1] <= one[0] or one[3] <= other[2] or other[3] <= one[2]
    for lifetime, box in zip(reply["boxes"]["lifetime"].tolist(), boxes, strict=True):
        placed = get_lifetime(profile, pool, lifetime)
        assert tuple(placed[side] for side in SIDES) == box
        (band,) = (band for band in reply["bands"] if band["bottom"] <= box[2] and box[3] <= band["top"])
        assert band["largest_bytes"] / 2 <= placed["size_bytes"] <= band["largest_bytes"]

    coarse = get_plan(profile, pool, PlanQuery(limit=1))
    rest = rectangles(coarse["rest"])
    for left, right, bottom, top in boxes[1:]:
        for x, y in ((left, bottom), (right - 1, top - 1)):
            assert any(cell[0] <= x < cell[1] and cell[2] <= y < cell[3] for cell in rest)


def test_a_pool_of_totals_alone_has_no_boxes_and_an_empty_window_is_refused():
    profile = profile_of(Part("run", pools=[pool_of("allocator", [], [{"at": EPOCH, "allocated_bytes": 5}])]))
    pool = 0
    assert rectangles(get_plan(profile, pool, PlanQuery())["boxes"]) == []
    with pytest.raises(BadRequest, match="window is empty"):
        get_plan(profile, pool, PlanQuery(low=5, high=5))
    with pytest.raises(NotFound):
        get_lifetime(profile, pool, 0)
