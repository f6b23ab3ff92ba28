from tests.client import API
from tests.synthetic.snapshots import MIB, Allocator


def test_two_snapshots_compare_by_stack_although_lines_and_folders_moved(client):
    base, candidate = Allocator(pad=0), Allocator(pad=0)
    for allocator, folder, moved, size in ((base, "/old", 0, 4), (candidate, "/new", 3, 6)):
        main = f"{folder}/run.py(9): main"
        allocator.allocate(2 * MIB, f"{folder}/net.py({10 + moved}): build", main)
        allocator.allocate(size * MIB, f"{folder}/net.py({20 + moved}): forward", main)
        allocator.allocate(512, f"{folder}/data.py(1): load", main)
    candidate.allocate(1024, "/new/data.py(2): load", "/new/run.py(9): main")
    ids = [client.ready(client.send_bytes(allocator.pickled())).id for allocator in (base, candidate)]
    reply = client.get(f"{API}/compare", params={"base": ids[0], "candidate": ids[1], "fail_over": 5}).json()
    (breakdown,) = reply["memory_breakdowns"]
    assert (reply["regressed"], breakdown["holder"], breakdown["change"]) == (True, "stack", 2 * MIB + 1024)
    assert [(item["name"], item["base"], item["candidate"]) for item in breakdown["items"]] == [
        ("net.py(23): forward (activations)", 4 * MIB, 6 * MIB),
        ("data.py(2): load", 0, 1024),
    ]
