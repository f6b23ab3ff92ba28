"""Inputs that only the benchmark needs."""

import gzip
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.demo.capture.work import Allocation, Kernel
from npuscope.demo.capture.write import write_capture

EPOCH_US = 1_767_225_600_000_000
SHIFT_SECONDS = 10


def write_lanes(path: Path, lanes: int, slices_each: int) -> None:
    """A synthetic trace of busy lanes, with thousands of names and lengths from nanoseconds to milliseconds."""
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(b'[{"ph":"M","name":"process_name","pid":1,"args":{"name":"Lanes"}}')
        for lane in range(lanes):
            lengths = random.lognormal(2, 1.5, slices_each).astype(np.int64) + 1
            starts = EPOCH_US + np.cumsum(lengths + random.integers(0, 9, slices_each)) - lengths
            name, start, length = (
                pa.array(values).cast(pa.string())
                for values in (random.integers(0, 4000, slices_each), starts, lengths)
            )
            head = f', {{"ph":"X","pid":1,"tid":{lane},"name":"op_'
            events = pc.binary_join_element_wise(head, name, '","ts":', start, ',"dur":', length, "}", "")
            file.write(events.buffers()[2][: pc.sum(pc.binary_length(events)).as_py()])
        file.write(b"]")


def write_allocations(folder: Path, lifetimes: int) -> int:
    """A synthetic capture with about that many operator memory lifetimes. Returns their number."""
    random = np.random.default_rng(0)
    work = [
        Kernel(f"layer_{number // 20}/op_{number}", "Add", "AI_VECTOR_CORE")
        for number in range(min(lifetimes // 10, 2000))
    ]
    firsts = random.integers(0, len(work), 10 * len(work))
    lasts = np.minimum(firsts + random.geometric(0.05, len(firsts)), len(work) - 1)
    sizes = 512 * (random.lognormal(5, 2, len(firsts)).astype(np.int64) + 1)
    allocations = [Allocation(*block) for block in zip(sizes.tolist(), firsts.tolist(), lasts.tolist(), strict=True)]
    iterations = lifetimes // len(allocations)
    write_capture(folder, work, iterations, allocations=allocations)
    return iterations * len(allocations)


def repeat_trace(original: Path, path: Path, size_bytes: int) -> int:
    """A real trace over and over, each copy later than the last and with its own ids. Returns the number of copies."""
    content = gzip.decompress(original.read_bytes()) if original.suffix == ".gz" else original.read_bytes()
    start = content.index(b"[", max(content.find(b'"traceEvents"'), 0))
    end = json.JSONDecoder().raw_decode(content.decode("latin-1"), start)[1] - 1
    events = content[start + 1 : end]
    pieces = re.split(rb'("ts": "?\d{10}|"id": "?|"(?:c\w+_id|correlation|External id)": (?=\d))', events)
    copies = max(size_bytes // len(events), 1)
    with path.open("wb") as file:
        for copy in range(copies):
            changed = {marker: _changed(marker, copy) for marker in set(pieces[1::2])}
            copied = list(pieces)
            copied[1::2] = [changed[marker] for marker in pieces[1::2]]
            file.write((b", " if copy else content[: start + 1]) + b"".join(copied))
        file.write(content[end:])
    return copies


def gzipped(path: Path) -> Path:
    """A copy at the level that the gzip command uses."""
    packed = path.with_name(f"{path.name}.gz")
    with path.open("rb") as source, gzip.open(packed, "wb", compresslevel=6) as target:
        shutil.copyfileobj(source, target)
    return packed


def _changed(marker: bytes, copy: int) -> bytes:
    if marker.startswith(b'"ts"'):
        return marker[:-10] + b"%d" % (int(marker[-10:]) + copy * SHIFT_SECONDS)
    return marker + b"%d" % (1000 + copy)
