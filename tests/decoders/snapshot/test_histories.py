"""Synthetic histories, against the states that the allocator really went through."""

import gzip
import pickle
import random

import pytest

from npuscope.demo.capture.work import Kernel
from npuscope.demo.capture.write import write_capture
from tests.synthetic.snapshots import MIB, Allocator, training


def random_history(seed, **options):
    """Also gives the allocator's state after each call, by the number of entries."""
    rng, allocator, live, pending, states = random.Random(seed), Allocator(**options), [], [], {}
    allocator.allocate(512, "run.py(9): f")  # This shows the pad.
    for _ in range(250):
        choice = rng.random()
        if choice < 0.5 or not live:
            size = rng.choice([rng.randrange(1, MIB), MIB, rng.randrange(MIB, 30 * MIB), rng.randrange(1, 21) * MIB])
            live.append(allocator.allocate(size, f"run.py({rng.randrange(5)}): f", stream=rng.choice([0, 0, 7])))
        elif choice < 0.8:
            allocator.free(live.pop(rng.randrange(len(live))))
        elif choice < 0.88:
            pending.append(live.pop(rng.randrange(len(live))))
            allocator.request_free(pending[-1])
        elif choice < 0.95 and pending:
            allocator.free(pending.pop(0))
        else:
            allocator.empty_cache()
        states[len(allocator.entries)] = allocator.snapshot()["segments"]
    return allocator, states


def upload(client, content):
    return client.ready(client.send_bytes(content if isinstance(content, bytes) else pickle.dumps(content)))


def total(segments, *states):
    return sum(block["size"] for segment in segments for block in segment["blocks"] if block["state"] in states)


@pytest.mark.parametrize(("seed", "pad", "expandable"), [(0, 32, False), (1, 0, False), (2, 32, True), (3, 0, True)])
def test_each_point_has_the_segments_blocks_and_holes_that_the_allocator_had(client, seed, pad, expandable):
    allocator, states = random_history(seed, pad=pad, expandable=expandable)
    profile = upload(client, allocator.pickled())
    (pool,) = profile.items("/memory")
    assert (profile.notes(), pool["request_pad_bytes"], pool["end"]) == ({}, pad, len(allocator.entries))
    assert pool["peak_bytes"] == max(total(segments, "active_allocated") for segments in states.values())
    for at in list(states)[::-12]:
        found, wanted = profile.get("/memory/0/segments", at=at), sorted(states[at], key=lambda one: one["address"])
        assert found["allocated_bytes"] == total(wanted, "active_allocated")
        assert found["allocated_bytes"] == profile.get("/memory/0/stacks", at=at)["bytes"]
        assert found["free_bytes"] == total(wanted, "inactive")
        for ours, theirs in zip(found["items"], wanted, strict=True):
            assert (ours["size_bytes"], ours["stream"]) == (theirs["total_size"], theirs["stream"])
            pieces = [(one, "inactive") for one in ours["holes"]]
            pieces += [(one, "active_pending_free" if one["pending"] else "active_allocated") for one in ours["blocks"]]
            assert sorted((int(one["address"], 16), one["size_bytes"], state) for one, state in pieces) == [
                (one["address"], one["size"], one["state"]) for one in theirs["blocks"]
            ]
        merged = profile.get("/memory/0/segments", at=at, resolution_bytes=MIB)["items"]
        for coarse, fine in zip(merged, found["items"], strict=True):
            assert sum(block["count"] for block in coarse["blocks"]) == len(fine["blocks"])


@pytest.mark.parametrize("expandable", [False, True])
def test_a_cut_history_keeps_the_reserved_bytes_and_its_end(client, expandable):
    allocator, states = random_history(5, expandable=expandable)
    cut = list(states)[120]
    del allocator.entries[:cut]
    profile = upload(client, allocator.pickled())
    assert profile.notes().keys() == {"older-than-history"}
    for at in [cut, *list(states)[:120:-20]]:
        found = profile.get("/memory/0/segments", at=at - cut)
        assert found["reserved_bytes"] == sum(segment["total_size"] for segment in states[at])
        assert found["allocated_bytes"] == pytest.approx(total(states[at], "active_allocated"), abs=2 * MIB)
    older = [block for block in profile.items("/memory/0/lifetimes") if block["start"] is None]
    assert len(older) == sum(block["state"] != "inactive" for segment in states[cut] for block in segment["blocks"])
    assert {(bool(block["call_stack"]), block["active_end"] is None) for block in older} == {
        (True, True),
        (False, False),
    }


@pytest.mark.parametrize("seed", range(4))
def test_the_model_reserves_what_the_allocator_does_under_both_settings(client, seed):
    recorded = random_history(seed)[0]
    peaks = []
    for expandable in (False, True):
        allocator, blocks = Allocator(expandable=expandable), {}
        for entry in recorded.entries:
            if entry["action"] == "alloc":
                blocks[entry["addr"]] = allocator.allocate(entry["size"], stream=entry["stream"])
            elif entry["action"] == "free_completed":
                allocator.free(blocks[entry["addr"]])
        peaks.append(sum(segment.size for segment in allocator.segments))
    (pool,) = upload(client, recorded.pickled()).items("/memory")
    assert [pool["modelled_default_bytes"], pool["modelled_expandable_bytes"]] == peaks


@pytest.mark.parametrize("action", ["alloc", "free_completed", "segment_alloc"])
def test_a_history_that_does_not_add_up_gets_a_warning_and_no_estimate(client, action):
    allocator = training(1, 2)
    next(entry for entry in allocator.entries if entry["action"] == action)["addr"] += 512
    profile = upload(client, allocator.pickled())
    assert profile.notes()["replay-mismatch"]["severity"] == "warning"
    assert profile.items("/memory")[0]["modelled_default_bytes"] is None


def test_stacks_give_names_and_kinds(client):
    profile = upload(client, training(leak_bytes=0).pickled())
    assert {(block["name"], block["kind"]) for block in profile.items("/memory/0/lifetimes")} == {
        ("train.py(64): main", "parameters"),
        *((f"model.py({line}): forward", "activations") for line in (21, 24, 27)),
        ("gradients", "gradients"),
        ("temporary", "temporary"),
        ("train.py(46): train_step", "optimizer_state"),
        ("train.py(46): train_step", "temporary"),
    }


@pytest.mark.parametrize("optim", ["torch/optim/adam.py", r"torch\optim\adam.py"])
def test_what_a_closure_allocates_is_not_the_optimizers(client, optim):
    allocator, step = Allocator(), f"{optim}(1): step"
    allocator.allocate(1, "net.py(1): forward", "module.py(1): _call_impl", step)
    allocator.allocate(1, "net.py(9): training_step", "closure.py(1): closure", step)
    allocator.allocate(1, "_tensor.py(1): backward", step)
    allocator.allocate(1, step)
    allocator.allocate(1, step, "_tensor.py(1): backward")
    phases = [block["phase"] for block in upload(client, allocator.pickled()).items("/memory/0/lifetimes")]
    assert phases == ["forward", None, "backward", "optimizer", "optimizer"]


def test_python_frames_are_preferred_and_home_folders_are_hidden(client):
    allocator, native = Allocator(), ["??(0): torch::unwind::unwind()", "Blas.cpp(3): at::native::mm()"]
    allocator.allocate(1, *native, "/home/ann/a.py(1): f")
    allocator.allocate(1, *native)
    allocator.allocate(1)
    found = upload(client, allocator.pickled()).items("/memory/0/lifetimes")
    assert [(block["call_stack"], block["kind"]) for block in found] == [
        (["~/a.py(1): f"], "other"),
        (native[1:], "other"),
        ([], "unknown"),
    ]


def test_a_bare_list_in_the_legacy_layout(client):
    history = [{"addr": 4096, "real_size": 1000, "frames": [{"filename": "a.py", "line": 2, "name": "f"}]}]
    blocks = [{"size": 512, "state": "inactive"}, {"size": 1024, "state": "active_allocated", "history": history}]
    profile = upload(client, [{"device": 3, "address": 4096, "total_size": 1536, "blocks": blocks}])
    (block,) = profile.items("/memory/0/lifetimes")
    assert (block["address"], block["padding_bytes"], block["name"]) == (hex(4608), 24, "a.py(2): f")
    assert (profile.items("/memory")[0]["device_id"], profile.notes().keys()) == (3, {"no-history"})


def test_workspaces_are_no_events_and_odd_entries_are_counted(client):
    allocator = Allocator()
    block = allocator.allocate(512)
    snapshot, workspace = allocator.snapshot(), {"addr": 1 << 30, "size": 4 * MIB, "stream": 0}
    blocks = [{"size": 4 * MIB, "requested_size": 4 * MIB, "state": "active_allocated"}]
    snapshot["segments"].append({"device": 0, "address": 1 << 30, "total_size": 4 * MIB, "blocks": blocks})
    allocator.entries[:0] = [{"action": name} | workspace for name in ("workspace_snapshot", "segment_alloc", "alloc")]
    allocator.entries += [{"action": "new"}, 7, {"action": "alloc", "addr": block.address, "size": "big"}]
    profile = upload(client, snapshot)
    (pool,) = profile.items("/memory")
    assert [pool[name] for name in ("workspace_bytes", "peak_reserved_bytes", "peak_at")] == [4 * MIB, 2 * MIB, 2]
    counts = {code: note["count"] for code, note in profile.notes().items()}
    assert counts == {"unknown-action": 2, "bad-memory-record": 1}


def test_snapshots_beside_a_profile_are_runs_of_their_own_and_no_lost_ranks(client, tmp_path):
    write_capture(tmp_path / "rank0_ascend_pt", [Kernel("mm", "MatMul")], framework=True, rank=0)
    (tmp_path / "rank0_ascend_pt/rank0.pickle").write_bytes(training(1, 1).pickled())
    (tmp_path / "rank1.pickle.gz").write_bytes(gzip.compress(training(1, 1).pickled()))
    profile = client.upload(tmp_path)
    assert (profile.info["complete"], profile.info["counts"]["tasks"] > 0) == (True, True)
    assert [pool["rank"] for pool in profile.items("/memory") if pool["axis"] == "event"] == [0, 1]
