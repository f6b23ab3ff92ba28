"""Finds steps from a host slice that opens each one, such as the range that vLLM puts around a batch."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Mask, contiguous, equals, numbers, repeated_text, stacked, text, used_text
from npuscope.columns.sorting import rows_by_key, sort_order
from npuscope.importer.clock import spans
from npuscope.schema import tables
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import DECODE, MARKER, MIXED, PREFILL

_BATCH = r"^execute_.*?context_([0-9]+)\(.*\)_generation_([0-9]+)\("
_FORWARD_MODE = r"^step\[([A-Z_]+)\b"
KNOWN_MARKERS = {"execute_": _BATCH, "step[": _FORWARD_MODE, "prepare input": "^prepare input"}
"""How each begins, and its pattern: vLLM's, SGLang's and vllm-ascend's. A run uses the first that it has."""
_STEPS = tables.STORED["steps"]


def known_marker_steps(tasks: pa.Table, slices: pa.Table, tracks: list[Track], runs: set[int]) -> pa.Table:
    """The steps of those of the runs that have a known marker."""
    found, names = [_STEPS.empty_table()], contiguous(slices["name"]).dictionary
    for marker, pattern in KNOWN_MARKERS.items() if runs and len(slices) else ():
        found.append(_steps(tasks, slices, tracks, runs, marker, numbers(pc.match_substring_regex(names, pattern))))
        runs = runs - set(found[-1]["run"].unique().to_pylist())
    return stacked(found)


def marker_steps(tasks: pa.Table, slices: pa.Table, tracks: list[Track], marker: str) -> pa.Table:
    """The steps that the host slices whose names start with `marker` open."""
    is_marker = numbers(pc.starts_with(contiguous(slices["name"]).dictionary, marker))
    return _steps(tasks, slices, tracks, {track.run for track in tracks}, marker, is_marker)


def phase_of(name: str) -> str | None:
    if batch := re.match(_BATCH, name):
        prefills, decodes = (bool(count.strip("0")) for count in batch.groups())
        return MIXED if prefills and decodes else PREFILL if prefills else DECODE if decodes else None
    mode = re.match(_FORWARD_MODE, name)
    return {"DECODE": DECODE, "EXTEND": PREFILL, "MIXED": MIXED}.get(mode[1]) if mode else None


def _steps(
    tasks: pa.Table, slices: pa.Table, tracks: list[Track], runs: set[int], marker: str, is_marker: Mask
) -> pa.Table:
    """A step lasts until the next begins. The last one lasts until the run's work is done."""
    found = [_STEPS.empty_table()]
    if not is_marker.any():
        return found[0]
    marks = slices.select(["track", "name", "category", "start_ns", "duration_ns"])
    marks = marks.filter(is_marker[numbers(slices["name"])])
    on_host = np.array([one.run in runs and one.device_id is None and not one.holds_tasks for one in tracks])
    marks = marks.filter(on_host[numbers(marks["track"])] & ~equals(marks["category"], "gpu_user_annotation"))
    last_ends = np.zeros(max(runs, default=0) + 1 + numbers(tasks["run"]).max(initial=0), np.int64)
    np.maximum.at(last_ends, numbers(tasks["run"]), spans(tasks)[1])
    (starts, ends), names = spans(marks), contiguous(marks["name"])
    for run, rows in rows_by_key(np.array([track.run for track in tracks])[numbers(marks["track"])]).items():
        rows = rows[sort_order(starts[rows], -ends[rows])]
        rows = rows[np.append(True, ends[rows][1:] > np.maximum.accumulate(ends[rows])[:-1])]  # the outermost
        own = used_text(numbers(names)[rows], names.dictionary)
        columns = {
            "run": np.full(len(rows), run),
            "step": np.arange(1, len(rows) + 1),
            "start_ns": starts[rows],
            "end_ns": np.append(starts[rows[1:]], max(ends[rows[-1]], last_ends[run])),
            "found_by": repeated_text(MARKER, len(rows)),
            "marker": repeated_text(marker, len(rows)),
            "phase": text(numbers(own), [phase_of(name) for name in own.dictionary.to_pylist()]),
        }
        found.append(tables.build(_STEPS, columns))
    return stacked(found)
