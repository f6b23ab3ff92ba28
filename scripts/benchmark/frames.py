"""How long the page's scripts take for each frame while panning and zooming."""

import numpy as np

from scripts.benchmark.bench import Bench
from scripts.benchmark.page import View, frame_times
from scripts.benchmark.workloads import write_allocations
from scripts.browser import find_chromium
from tests.synthetic.captures import write_large_capture

FRAME_SECONDS = 0.016
COUNTED: dict[View, str] = {"timeline": "slices", "memory": "lifetimes"}


def frames(bench: Bench) -> None:
    if not find_chromium():
        bench.results.row("The page", "skipped: no Chromium")
        return
    for rank in range(8):
        write_large_capture(bench.folder / f"timeline/rank{rank}", bench.sized(420_000), seed=rank, rank=rank)
    write_allocations(bench.folder / "memory", bench.sized(1_000_000, 1000))
    with bench.server() as client:
        for view, counted in COUNTED.items():
            profile, _ = client.upload(bench.folder / view)
            taken = float(np.percentile(frame_times(client.live.url, profile["id"], view), 95)) / 1000
            bench.results.under(
                f"Script time of a frame, {profile['counts'][counted]:,} {counted}, 95th percentile",
                taken,
                FRAME_SECONDS,
            )
