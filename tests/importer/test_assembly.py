import numpy as np
import pytest

from npuscope.importer.clock import DAY_NS
from npuscope.schema import tables
from npuscope.schema.part import Part
from tests.client import profile_of
from tests.parts import EPOCH, host_slice, part_of, pool_of, table_of, task


def notes(profile):
    return [(note.code, note.count) for note in profile.manifest.report.notes.values()]


@pytest.mark.parametrize("stray", [-EPOCH, -3 * DAY_NS, 400 * DAY_NS, 2**63 - 1 - EPOCH - 5])
def test_an_event_days_away_is_set_aside_and_links_stay_right(stray):
    slices = [host_slice(stray, 5, "stray"), host_slice(0, 10, "launch")]
    profile = profile_of(part_of([task(20, 30, launch=1), task(60, 40, launch=0)], slices))
    assert (profile.manifest.origin_ns, profile.manifest.duration_ns) == (EPOCH, 100)
    assert notes(profile) == [("far-off-times", 1)]
    first, second = profile.tables["tasks"]["launch"].to_pylist()
    assert (profile.tables["slices"]["name"][first].as_py(), second) == ("launch", None)


def test_an_event_from_time_zero_until_now_is_set_aside():
    profile = profile_of(part_of([task(0, 10)], [host_slice(-EPOCH, EPOCH + 5), host_slice(2, 3)]))
    assert (profile.manifest.duration_ns, notes(profile)) == (10, [("far-off-times", 1)])


def test_a_table_from_another_month_is_set_aside_however_long():
    totals = [{"at": EPOCH + 90 * DAY_NS + at, "allocated_bytes": 1} for at in range(50)]
    profile = profile_of(part_of([task(0, 10)], pools=[pool_of("allocator", [], totals)]))
    assert (profile.manifest.duration_ns, profile.pools) == (10, [])
    assert {code for code, _ in notes(profile)} == {"far-off-times"}


def test_a_capture_that_really_lasts_days_is_kept_whole():
    profile = profile_of(part_of([task(hour * DAY_NS // 24, 10) for hour in range(0, 100, 5)]))
    assert (profile.manifest.summary["counts"]["tasks"], notes(profile)) == (20, [])


def test_a_plan_alone_has_no_time_axis():
    plan = pool_of("static_plan", [{"size_bytes": 8, "start": 0, "end": 1}])
    manifest = profile_of(Part("plan", pools=[plan])).manifest
    assert (manifest.origin_ns, manifest.duration_ns) == (None, None)


@pytest.mark.parametrize("seed", range(10))
def test_waits_lanes_and_links_match_brute_force_across_ranks(seed):
    random = np.random.default_rng(seed)
    parts = []
    for rank in (3, 1):
        slices = [host_slice(int(random.integers(0, 999)), 5, f"call {rank} {n}", n % 3) for n in range(40)]
        tasks = [
            task(
                *random.integers(0, [999, 30]).tolist(),
                f"task {rank} {n}",
                str(random.choice(["compute", "communication", "other"])),
                device_id=n % 2,
                stream_id=[None, 2, 10][n % 3],
                launch=n,
            )
            for n in range(40)
        ]
        parts.append(part_of(tasks, slices, rank=rank))
    profile = profile_of(*parts)
    tasks, slices = (profile.tables[name].to_pylist() for name in ("tasks", "slices"))
    assert [row["start_ns"] for row in tasks] == sorted(row["start_ns"] for row in tasks)
    last_ends = {}
    for number, row in enumerate(tasks):
        assert slices[row["launch"]]["name"] == row["name"].replace("task", "call")
        lane = profile.tracks[slices[row["slice"]]["track"]]
        assert slices[row["slice"]]["task"] == number
        assert lane.bounds[0] <= row["slice"] < lane.bounds[-1]
        place = (lane.rank, lane.device_id, lane.stream_id)
        assert place == (int(row["name"].split()[1]), row["device_id"], row["stream_id"])
        if row["kind"] == "other":
            assert row["wait_ns"] is None
        else:
            assert row["wait_ns"] == max(0, row["start_ns"] - last_ends.get(place[:2], row["start_ns"]))
            last_ends[place[:2]] = row["start_ns"] + row["duration_ns"]


@pytest.mark.parametrize(
    ("graph", "steps"),
    [
        (lambda replay: {"model_id": 7}, [1, 2, 3]),
        (lambda replay: {"global_task_id": 0}, [1, 2, 3]),
        (lambda replay: {"global_task_id": replay}, [1, 1, 1]),
        (lambda replay: {}, [1, 1, 1]),
    ],
)
def test_replays_of_a_graph_are_in_the_steps_that_ran_them(graph, steps):
    marks = [{"step": n + 1, "start_ns": EPOCH + 100 * n, "end_ns": EPOCH + 100 * n + 90} for n in range(3)]
    kernels = [task(100 * n + 20, 10, launch=0, **graph(n)) for n in range(3)]
    part = part_of(kernels, [host_slice(5, 5)], steps=table_of(tables.STEPS, marks))
    assert profile_of(part).tables["tasks"]["step"].to_pylist() == steps


def test_a_global_task_id_that_is_reused_by_another_launch_is_no_replay():
    marks = [{"step": n, "start_ns": EPOCH + 100 * n, "end_ns": EPOCH + 100 * n + 90} for n in range(2)]
    kernels = [task(150 + n, 1, launch=n // 2, global_task_id=n % 2) for n in range(4)]
    part = part_of(kernels, [host_slice(5, 5), host_slice(105, 5)], steps=table_of(tables.STEPS, marks))
    assert profile_of(part).tables["tasks"]["step"].to_pylist() == [0, 0, 1, 1]
