"""What torch_npu and MindSpore record of memory gives the same pools from raw files, text and databases."""

import json
import random

import pytest

from npuscope.services.peak import PeakQuery, get_peak
from tests.client import profile_of
from tests.corpus import CORPUS, needs_corpus
from tests.decoders.exports.uploads import T0, counts, decode, put, rows, sql
from tests.synthetic.csv_files import microseconds
from tests.synthetic.framework import MIB, Allocators, memory_csv_files, memory_sql

REPORTED = CORPUS / "reported"
FORMS = ["raw", "text", "db", "blocks alone"]
INFO = {"config": {}, "end_info": {"collectionTimeEnd": T0 + 5, "MonotonicTimeEnd": 5}}


def written(folder, form, events, length=77):
    if form == "raw":
        raw = [event._replace(at=event.at - T0) for event in events]
        put(folder / "profiler_info.json", json.dumps(INFO))
        put(folder / "FRAMEWORK/torch.memory_usage", b"".join(event.encoded(length) for event in raw))
    elif form == "db":
        sql(folder / "ascend_pytorch_profiler.db", memory_sql(events))
    else:
        for name, content in memory_csv_files(events).items():
            if form == "text" or name == "operator_memory.csv":
                put(folder / name, content)
    return decode(folder)


def blocks(part):
    """Each pool's blocks, as MiB and whether they were freed."""
    return {
        pool.info.name: [(size / MIB, end is not None) for size, end in rows(pool.lifetimes, "size_bytes", "end")]
        for pool in part.pools
    }


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(4))
def test_each_use_of_the_workspace_is_one_freed_block(tmp_path, form, seed):
    draw, held = random.Random(seed), 4 * (seed % 2)
    device, uses = Allocators(T0, held * MIB), []
    device.allocate(1, MIB)
    for _ in range(12):
        device.allocate(2, 2 * MIB)
        size = 2 * draw.randint(1, 9)
        device.use_workspace(size * MIB)
        uses.append(held := max(held, size))
        device.free(2, 2 * MIB)
    part, report = written(tmp_path, form, device.events)
    assert blocks(part) == {
        "PyTorch allocator": [(1, False)] + [(2, True)] * 12,
        "Workspace allocator": [(size, True) for size in uses],
    }
    assert ([pool.peak_bytes for pool in profile_of(part).pools], counts(report)) == ([3 * MIB, held * MIB], {})


@pytest.mark.parametrize("form", FORMS)
def test_a_block_allocated_at_the_instant_of_a_workspace_record_stays_pytorchs(tmp_path, form):
    device = Allocators(T0, 8 * MIB)
    device.allocate(1, MIB)
    device.use_workspace(MIB)
    device.free(1, MIB)
    device.events[0] = device.events[0]._replace(at=device.events[1].at)
    part, _ = written(tmp_path, form, device.events)
    assert blocks(part) == {"PyTorch allocator": [(1, True)], "Workspace allocator": [(8, True)]}


@pytest.mark.parametrize("form", FORMS)
def test_a_workspace_that_older_releases_do_not_name_is_not_mixed_into_pytorchs_curve(tmp_path, form):
    device = Allocators(T0, labels_workspace=False)
    device.allocate(1, MIB)
    device.use_workspace(20 * MIB)
    device.use_workspace(40 * MIB)
    part, _ = written(tmp_path, form, device.events, length=76)
    # These releases record only the block that the allocator holds, and it does hold the last one.
    assert blocks(part) == {"PyTorch allocator": [(1, False)], "Workspace allocator": [(20, True), (40, False)]}
    assert rows(part.pools[0].totals, "allocated_bytes", "reserved_bytes") == [(MIB, 64 * MIB)]
    assert rows(part.pools[1].totals, "allocated_bytes", "reserved_bytes")[-1] == (40 * MIB, None)


@pytest.mark.parametrize(("form", "known", "unknown"), [("raw", 9, 0), ("text", 1, 8), ("db", 1, 8)])
def test_external_blocks_count_and_are_never_called_older_than_the_capture(tmp_path, form, known, unknown):
    device = Allocators(T0)
    device.allocate(1, MIB)
    device.allocate(2, 8 * MIB, is_external=True)
    device.free(2, 8 * MIB, is_external=True)
    peak = get_peak(profile_of(written(tmp_path, form, device.events)[0]), 0, PeakQuery())
    parts = [peak["account"][f"{name}_bytes"] for name in ("known", "before_capture", "unknown")]
    assert (peak["bytes"], parts) == (9 * MIB, [known * MIB, 0, unknown * MIB])
    assert ("external" in (peak["account"]["unknown_reason"] or "")) == (unknown > 0)


def test_totals_alone_leave_the_owners_unknown_and_name_the_file_that_tells(tmp_path, client):
    device = Allocators(T0)
    device.allocate(1, 3 * MIB)
    profile = client.upload(put(tmp_path / "memory_record.csv", memory_csv_files(device.events)["memory_record.csv"]))
    account = profile.get("/memory/0/peak")["account"]
    assert (account["before_capture_bytes"], account["unknown_bytes"]) == (None, 3 * MIB)
    assert account["total_bytes"] == 64 * MIB
    assert "operator_memory.csv" in account["unknown_reason"]
    assert "operator_memory.csv" in profile.notes()["no-lifetimes"]["message"]


MINDSPORE_HEADER = "Component,Timestamp(us),Total Allocated(MB),Total Reserved(MB),Total Active(MB),Device Type\n"


def test_mindspore_records_have_their_own_megabyte_and_name_the_rank(tmp_path):
    lines = [("MindSpore", 2, 9), ("MindSpore+GE", 2, 9), ("GE", 1, 5), ("MindSpore+GE", 3, 9), ("APP", 7, 9)]
    records = "".join(f"{name},{microseconds(T0 + 1)},{size},{size},0,NPU:{npu}\n" for name, size, npu in lines)
    put(tmp_path / "memory_record.csv", MINDSPORE_HEADER + records)
    part, _ = decode(tmp_path)
    assert (part.rank, [device.id for device in part.devices]) == (9, [5])
    assert [(pool.name, pool.device_id, pool.peak_bytes) for pool in profile_of(part).pools] == [
        ("MindSpore allocator", 5, 2_048_000),
        ("GE allocator", 5, 1_024_000),
        ("MindSpore + GE allocators", 5, 3_072_000),
    ]
    assert ([track.device_id for track in part.tracks], rows(part.counters, "value")) == ([5], [(7_168_000,)])


@pytest.mark.parametrize("with_records", [False, True])
def test_mindspore_blocks_name_the_device(tmp_path, with_records):
    header = "Name,Size(KB),Allocation Time(us),Release Time(us),Active Release Time(us),Allocation Total Allocated(MB)"
    at = microseconds(T0 + 1)
    put(tmp_path / "operator_memory.csv", f"{header},Device Type\nAdd-op0,1024,{at},N/A,N/A,1,NPU:2\n")
    if with_records:
        put(tmp_path / "memory_record.csv", f"{MINDSPORE_HEADER}MindSpore,{at},1.024,2,1.024,NPU:10\n")
    (pool,) = profile_of(decode(tmp_path)[0]).pools
    assert (pool.name, pool.device_id, pool.peak_bytes, pool.lifetime_count) == ("MindSpore allocator", 2, MIB, 1)


@needs_corpus
@pytest.mark.parametrize("form", ["raw", "text", "db"])
def test_the_reported_workspace(form):
    part, report = decode(REPORTED / f"workspace-{form}")
    assert blocks(part) == {
        "PyTorch allocator": [(1, True), (1, False)],
        "Workspace allocator": [(20, True), (40, True), (60, True)],
    }
    assert [name for (name,) in rows(part.slices, "name") if name.startswith("Enqueue")] == ["Enqueue@aclnnMm"]
    assert counts(report) == {}


@needs_corpus
def test_the_reported_external_block():
    part, report = decode(REPORTED / "external-block")
    assert ([pool.peak_bytes for pool in profile_of(part).pools], counts(report)) == ([4097 * MIB], {})


@needs_corpus
def test_the_reported_mindspore_memory(client):
    profile = client.upload(REPORTED / "mindspore")
    assert [(device["rank"], device["id"]) for device in profile.info["devices"]] == [(11, 3)]
    assert [(pool["device_id"], pool["peak_bytes"]) for pool in profile.items("/memory")] == [(3, 10_737_418_240)]
