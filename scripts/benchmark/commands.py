"""How quickly the commands start."""

import sys

from scripts.benchmark.bench import Bench
from scripts.benchmark.measuring import median_time, run
from tests.synthetic.graph_writer import write_om
from tests.synthetic.plans import sound_plan

NEEDED = {"--help": "click", "check": "click, google.protobuf.descriptor_pb2, msgspec"}


def commands(bench: Bench) -> None:
    model = bench.folder / "small.om"
    write_om(model, [sound_plan(50, streams=2)])
    for command, libraries in NEEDED.items():
        ours = [sys.executable, "-m", "npuscope", command, *[str(model)] * (command == "check")]
        bare = [sys.executable, "-c", f"import {libraries}"]
        ours_taken, bare_taken = (median_time(lambda: run(line), 5 * bench.runs) for line in (ours, bare))  # noqa: B023
        bench.results.within(f"`npuscope {command}`", ours_taken, "Python and its imports", bare_taken, 2)
