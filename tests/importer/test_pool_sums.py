"""The sum of a device's framework and GE allocators."""

import csv
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from npuscope.demo.capture.files import host_ticks
from npuscope.demo.capture.work import Allocation, Kernel
from npuscope.demo.capture.write import write_capture
from npuscope.schema import tables
from npuscope.schema.part import Part
from npuscope.schema.rows import track_with_role
from npuscope.schema.vocabulary import Role
from npuscope.services.compare import CompareOptions, compare
from npuscope.services.peak import PeakQuery, get_peak
from tests.client import profile_of
from tests.corpus import CORPUS, needs_corpus
from tests.decoders.exports.uploads import decode, put, rows
from tests.parts import EPOCH, part_of, pool_of, table_of, task
from tests.synthetic.framework import ALLOCATE, Event

SUM = "PyTorch + GE allocators"
NAMES = {"PTA": "PyTorch allocator", "GE": "GE allocator", "WORKSPACE": "Workspace allocator"}


def allocator(kind, totals, lifetimes=(), device=0):
    records = [{"at": EPOCH + at, "allocated_bytes": size, "reserved_bytes": 2 * size} for at, size in totals]
    return pool_of("allocator", lifetimes, records, name=NAMES[kind], allocator=kind, device_id=device)


@pytest.mark.parametrize("seed", range(5))
def test_the_sum_matches_a_replay(seed):
    random = np.random.default_rng(seed)
    records = {kind: sorted(random.integers([40, 1000], size=(25, 2)).tolist()) for kind in ("PTA", "GE")}
    merged = sorted((at, kind == "GE", size) for kind, own in records.items() for at, size in own)
    latest, expected = [0, 0], []
    for at, is_engine, size in merged:
        latest[is_engine] = size
        expected.append((at - merged[0][0], sum(latest), 2 * sum(latest)))
    profile = profile_of(Part("run", pools=[allocator(kind, own) for kind, own in records.items()]))
    total = profile.pools[2]
    curve = profile.tables["totals"].slice(total.first_total, total.total_count)
    assert rows(curve, "at", "allocated_bytes", "reserved_bytes") == expected
    assert total.peak_bytes == max(size for _, size, _ in expected)


def test_sums_come_last_and_only_for_one_device_of_one_run():
    first = [allocator(kind, [(0, 1)]) for kind in NAMES] + [allocator("GE", [(0, 1)], device=1)]
    profile = profile_of(Part("a", rank=0, pools=first), Part("b", rank=1, pools=[allocator("PTA", [(0, 1)], (), 1)]))
    assert [(pool.counted_in, pool.is_sum) for pool in profile.pools] == [
        *[(5, False)] * 2,
        *[(None, False)] * 3,
        (None, True),
    ]
    assert (profile.pools[5].name, profile.pools[5].rank, profile.pools[5].peak_bytes) == (SUM, 0, 2)
    assert not [track.name for track in profile.tracks if "+" in track.name]


def test_the_account_of_a_sum_counts_each_byte_once():
    pools = [
        allocator("PTA", [(0, 1000)], [{"name": "aten::mm", "size_bytes": 300, "start": EPOCH}]),
        allocator("GE", [(5, 50)], [{"name": "Conv2D", "size_bytes": 50, "start": EPOCH + 5}]),
    ]
    held = {"APP": 2000.0, "GE": 100.0, "HCCL": 64.0}
    modules = [track_with_role(Role.MODULE_MEMORY, name, 0) for name in held]
    samples = [{"track": track, "at_ns": EPOCH, "value": size} for track, size in enumerate(held.values())]
    profile = profile_of(Part("run", pools=pools, tracks=modules, counters=table_of(tables.COUNTERS, samples)))
    account = get_peak(profile, 2, PeakQuery())["account"]
    assert [(one["name"], one["bytes"]) for one in account["operators"]] == [("aten::mm", 300), ("Conv2D", 50)]
    assert (account["before_capture_bytes"], account["cache_bytes"], account["total_bytes"]) == (700, 1050, 2164)
    assert len(profile.tables["lifetimes"]) == 2


@pytest.mark.parametrize("base_engine", [[], [(0, 500), (1, 0)]])
def test_the_gate_sees_a_sum_that_grew_while_neither_part_did(base_engine):
    def run(engine):
        pools = [allocator("PTA", [(2, 1000)]), *([allocator("GE", engine)] if engine else [])]
        return profile_of(part_of([task(0, 10)], pools=pools))

    found = compare(run(base_engine), run([(3, 500)]), CompareOptions(fail_over=10))
    assert [(one["name"], one["base"], one["candidate"]) for one in found.summary["regressions"]] == [
        (f"{SUM} peak", 1000, 1500)
    ]


def test_a_raw_capture_has_the_sum_too(tmp_path):
    write_capture(tmp_path, [Kernel("mm", "MatMul")], allocations=[Allocation(512, 0, None)], device=3)
    block = Event(host_ticks(100), 1, 2048, ALLOCATE, 2048, 4096, 2048)
    put(tmp_path / "FRAMEWORK/torch.memory_usage", block.encoded())
    total = profile_of(decode(tmp_path)[0]).pools[-1]
    assert (total.name, total.device_id, total.peak_bytes) == (SUM, 3, 2560)


def vendors_peak(folder):
    if path := next(folder.rglob("memory_record.csv"), None):
        with path.open() as file:
            return max(float(row[2]) for row in csv.reader(file) if row[0] == "PTA+GE") * 2**20
    query = "SELECT max(totalAllocated) FROM MEMORY_RECORD JOIN STRING_IDS ON id = component WHERE value = 'PTA+GE'"
    with closing(sqlite3.connect(f"file:{next(folder.rglob('ascend_pytorch*.db'))}?immutable=1", uri=True)) as database:
        return database.execute(query).fetchone()[0]


@needs_corpus
@pytest.mark.parametrize("form", ["db", "text"])
@pytest.mark.parametrize("run", ["two-ranks/rank0", "two-ranks/rank1", "level0/rank0"])
def test_real_sums_peak_where_the_vendors_do(form, run):
    folder = CORPUS / f"exports/torch-{form}-{run}_ascend_pt"
    (total,) = (pool for pool in profile_of(decode(folder)[0]).pools if pool.is_sum)
    assert total.peak_bytes == vendors_peak(folder)
