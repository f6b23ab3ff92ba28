import csv
import pickle

import pytest

from tests.corpus import CORPUS, needs_corpus
from tests.synthetic.snapshots import read_plain

pytestmark = needs_corpus

FILES = ["npu-train.pkl", "npu-leak.pkl", "npu-leak-expandable.pkl", "cuda-train.pickle", "cuda-legacy.pickle"]


@pytest.mark.parametrize("name", FILES)
def test_figures_and_final_state(client, name):
    with (CORPUS / "expected/snapshots.csv").open() as file:
        (row,) = (row for row in csv.DictReader(file) if row.pop("file") == name)
    profile = client.upload(CORPUS / "snapshots" / name)
    (pool,), blocks = profile.items("/memory"), profile.items("/memory/0/lifetimes")
    stacks, end = profile.get("/memory/0/stacks"), profile.get("/memory/0/segments")
    kinds, growth = (
        {one["kind"]: one["bytes"] for one in stacks["kinds"]},
        profile.items("/advice", code="memory-growth"),
    )
    by_optimizer = [block["phase"] == "optimizer" for block in blocks if block["start"]]
    found = {
        "device": pool["device_id"],
        "entries": pool["end"],
        "padding_bytes": pool["request_pad_bytes"],
        "lifetimes": len(blocks),
        "older_than_history": sum(block["start"] is None for block in blocks),
        **{name: pool[name] for name in ("peak_bytes", "peak_at", "peak_reserved_bytes")},
        "largest_free_at_peak_bytes": profile.get("/memory/0/segments", at=pool["peak_at"])["largest_free_bytes"],
        "largest_group_at_peak_bytes": stacks["items"][0]["bytes"],
        **{f"{kind}_at_peak_bytes": kinds.get(kind, 0) for kind in ("parameters", "gradients", "optimizer_state")},
        "activations_at_peak_bytes": kinds.get("activations", 0),
        "final_segments": end["total"],
        **{f"final_{name}_bytes": end[f"{name}_bytes"] for name in ("reserved", "allocated", "largest_free")},
        "steps": sum(now and not then for now, then in zip(by_optimizer, [*by_optimizer[1:], False], strict=False)),
        "growth_per_step_bytes": sum(one["evidence"]["figures"]["growth_per_step_bytes"] for one in growth),
        **{f"simulated_{name}_peak_bytes": pool[f"modelled_{name}_bytes"] for name in ("default", "expandable")},
    }
    assert found == {name: int(value) if value else None for name, value in row.items() if "vendor" not in name}
    assert len(growth) == ("leak" in name)
    assert (stacks["bytes"], "replay-mismatch" in profile.notes()) == (pool["peak_bytes"], False)
    recorded = sorted(read_plain(CORPUS / "snapshots" / name)["segments"], key=lambda segment: segment["address"])
    for ours, theirs in zip(end["items"], recorded, strict=True):
        pieces = sorted(ours["blocks"] + ours["holes"], key=lambda piece: piece["offset_bytes"])
        assert int(ours["address"], 16) == theirs["address"]
        assert [(piece["size_bytes"], "lifetime" in piece) for piece in pieces] == [
            (block["size"], block["state"] != "inactive") for block in theirs["blocks"]
        ]


@pytest.mark.parametrize(
    ("size", "device_free", "code", "saving"),
    [
        (41_943_552, 1 << 30, "oom-limit", None),
        (41_943_552, 0, "oom-fragmented", 93_190_144),
        (209_715_200, 0, "oom-held-by-others", 153_092_096),
        (1 << 30, 0, "oom-full", None),
    ],
)
def test_a_failed_request_at_the_end_of_a_real_history(client, size, device_free, code, saving):
    snapshot = read_plain(CORPUS / "snapshots/npu-leak.pkl")
    snapshot["device_traces"][0].append({"action": "oom", "size": size, "device_free": device_free, "stream": 0})
    advice = client.ready(client.send_bytes(pickle.dumps(snapshot))).items("/advice")
    (verdict,) = (one for one in advice if one["code"].startswith("oom"))
    assert (verdict["code"], verdict["saving_bytes"]) == (code, saving)
    assert verdict["evidence"]["figures"]["shortfall_bytes"] == size - device_free - 93_190_144
