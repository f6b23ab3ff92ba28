"""The account, the advice and the comparison of compiled models. No peer gives any of these."""

import sys
import time

from scripts.benchmark.bench import Bench
from scripts.benchmark.measuring import median_time, run
from scripts.benchmark.results import expect, seconds
from tests.synthetic.graph_writer import write_om
from tests.synthetic.plans import sound_plan

NODES = 10_000
READS = ("/models", "/advice?topic=model", "/tensors?sort=-size_bytes", "/memory/0/lifetimes?name=ConcatD")


def models(bench: Bench) -> None:
    nodes, paths = bench.sized(NODES), [bench.folder / name for name in ("base.om", "candidate.om")]
    plans = [sound_plan(nodes, streams=1, seed=seed) for seed in (0, 1)]
    for path, plan in zip(paths, plans, strict=True):
        write_om(path, [plan])
    with bench.server() as client:
        (base, _), (candidate, _) = map(client.upload, paths)
        reads = {read: f"/profiles/{base['id']}{read}" for read in READS}
        reads["/compare"] = f"/compare?base={base['id']}&candidate={candidate['id']}"
        for name, route in reads.items():
            began = time.perf_counter()
            client.fetch_path(route)
            bench.results.row(f"First `{name}`, {nodes:,} nodes", seconds(time.perf_counter() - began))
        (account,) = client.get(base, "/models")["items"]
    expect("the model's arena", account["arena_bytes"], plans[0].memory_size)
    command = [sys.executable, "-m", "npuscope", "compare", *map(str, paths)]
    bench.results.row("`npuscope compare` on both files", seconds(median_time(lambda: run(command), bench.runs)))
