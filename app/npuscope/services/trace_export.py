"""Streams a window as a Chrome JSON trace.

Times count from the profile's origin. Viewers read them as floats, which would round a Unix time by up to 125 ns.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, contiguous, equals, joined_text, json_members, numbers
from npuscope.columns.batches import text_sizes
from npuscope.schema.json_values import Row
from npuscope.schema.rows import Track
from npuscope.schema.vocabulary import CALL_STACK, COMMUNICATION, COMPUTE
from npuscope.services.slices import WindowFilter, layers, samples, stack_texts
from npuscope.services.table_export import BATCH_ROWS, batches, table_text_sizes
from npuscope.storage.profile import Profile

_FIRST_TID = 10**9
"""Readers would mistake a small tid for a stream's id."""
_FLOW_CATEGORIES = {"launch": "HostToDevice", "operator": "async_npu"}
_TASK_ARGS = {
    "Physic Stream Id": "stream_id",
    "Task Id": "task_id",
    "Subtask Id": "context_id",
    "Model Id": "model_id",
    "Step Id": "step",
    "OP Type": "op_type",
    "Input Shapes": "input_shapes",
    "Output Shapes": "output_shapes",
}


class Lanes:
    """Gives each track a process and threads, named as in the vendor's traces.

    Perfetto drops a slice that crosses another on its thread, so such slices get extra threads with the same name.
    """

    def __init__(self, profile: Profile, wanted: WindowFilter) -> None:
        self._profile = profile
        self._pids: dict[tuple[int, str, int | None], int] = {}
        self._lanes: dict[tuple[int, int], int] = {}
        self.metadata: list[Row] = []
        self.places = [""]
        """The `pid` and `tid` members of each lane's events."""
        self.of_slice = np.zeros(len(profile.tables["slices"]), np.int32)
        """0 for a slice that is left out."""
        starts, durations = (profile.numbers("slices", name) for name in ("start_ns", "duration_ns"))
        above = slice(0, 0)
        for track, depth, rows in layers(profile, wanted):
            # A slice stays on its track's main thread if it lies within a slice of the row above that is there too.
            main = self._lane(track, track.range_depths)
            around = starts[above].searchsorted(starts[rows], "right") - 1
            ends = np.where(self.of_slice[above] == main, starts[above] + durations[above], -1)
            nests = (np.append(ends, -1)[around] >= starts[rows] + durations[rows]) | (depth == track.range_depths)
            self.of_slice[rows] = np.where(nests, main, 0 if nests.all() else self._lane(track, depth))
            above = rows

    def pid(self, track: Track, process: str) -> int:
        key = (track.run, process, device := track.device_id)
        if key not in self._pids:
            pid = self._pids[key] = len(self._pids) + 1
            name = process if track.holds_tasks else process + self._rank_suffix(track)
            self.metadata.append(_metadata("process_name", pid, name=name))
            if device is not None:
                self.metadata.append(_metadata("process_labels", pid, labels=f"NPU {device}"))
        return self._pids[key]

    def _lane(self, track: Track, depth: int) -> int:
        if (track.id, depth) not in self._lanes:
            process, thread = self._names(track)
            pid, tid = self.pid(track, process), _FIRST_TID + len(self.places)
            self.metadata.append(_metadata("thread_name", pid, name=thread) | {"tid": tid})
            self._lanes[track.id, depth] = len(self.places)
            self.places.append(f'"pid":{pid},"tid":{tid}')
        return self._lanes[track.id, depth]

    def _names(self, track: Track) -> tuple[str, str]:
        if not track.holds_tasks:
            return track.process, track.name
        if track.stream_id is not None:
            return "Ascend Hardware", track.name + self._rank_suffix(track)
        tasks, task = self._profile.tables["tasks"], self._profile.tables["slices"]["task"][track.bounds[0]].as_py()
        if tasks["kind"][task].as_py() != COMMUNICATION:
            return "Ascend Hardware", f"Stream unknown: {track.name}{self._rank_suffix(track)}"
        group = tasks["group"][task].as_py()
        return "Communication", (f"Group {group} Communication" if group else "Communication") + self._rank_suffix(
            track
        )

    def _rank_suffix(self, track: Track) -> str:
        owner = f"run {track.run}" if track.rank is None else f"rank {track.rank}"
        return f" ({owner})" if len(self._profile.runs) > 1 else ""


def stream_trace(profile: Profile, wanted: WindowFilter) -> Iterator[bytes | memoryview]:
    """Slices that reach into the window are kept whole, with the arrows between them."""
    lanes = Lanes(profile, wanted)
    counters = [
        (track, lanes.pid(track, track.process), rows)
        for track, rows in samples(profile, wanted)
        if rows.stop > rows.start
    ]
    origin = profile.manifest.origin_ns
    about = _metadata("trace_origin", 0, origin_ns=None if origin is None else str(origin))
    return chain(
        [b'{"displayTimeUnit":"ns","traceEvents":' + orjson.dumps([about, *lanes.metadata])[:-1]],
        _slices(profile, lanes),
        _flows(profile, lanes),
        _counters(profile, counters),
        [b"\n]}\n"],
    )


def _metadata(event: str, pid: int, **args: str | None) -> Row:
    return {"ph": "M", "name": event, "pid": pid, "args": args}


def _slices(profile: Profile, lanes: Lanes) -> Iterator[memoryview]:
    places = pa.array(lanes.places)
    for first in range(0, len(lanes.of_slice), BATCH_ROWS):
        shown = first + np.flatnonzero(lanes.of_slice[first : first + BATCH_ROWS])
        for rows in batches(shown, lambda some: _slice_sizes(profile, some)):
            slices = profile.tables["slices"].take(rows)
            yield _events(
                *(
                    '"ph":"X",',
                    places.take(lanes.of_slice[rows]),
                    ",",
                    json_members({"name": slices["name"], "cat": slices["category"]}),
                ),
                *(',"ts":', _microseconds(slices["start_ns"]), ',"dur":', _microseconds(slices["duration_ns"])),
                *(',"args":', _args(profile, slices)),
            )


def _slice_sizes(profile: Profile, rows: Ints) -> Ints:
    """The bytes of users' text in each slice's event."""

    def stack_sizes() -> Ints:
        frames = contiguous(profile.tables["stacks"]["frames"])
        totals = np.cumsum(np.append(0, text_sizes(profile.tables["frames"]["name"], numbers(frames.values))))
        return np.append(np.diff(totals[numbers(frames.offsets)]), 0) if len(frames) else np.zeros(1, np.int64)

    slices = profile.tables["slices"]
    args, stacks, tasks = (numbers(slices[name].take(rows)) for name in ("args", "stack", "task"))
    sizes = table_text_sizes(slices, rows) + table_text_sizes(
        profile.tables["tasks"].select(list(_TASK_ARGS.values())), tasks
    )
    sizes += profile.args.sizes(args) + profile.remember("stack sizes", stack_sizes)[stacks]
    return sizes


def _args(profile: Profile, slices: pa.Table) -> pa.Array:
    """A task's own arguments go under `source`, since other sources use our keys with other meanings."""
    own = profile.args.take(numbers(slices["args"]))
    stacks = contiguous(slices["stack"]).dictionary_encode()
    if len(stacks.dictionary):
        member = json_members({CALL_STACK: stack_texts(profile, stacks.dictionary)}).take(stacks.indices)
        others = pc.binary_replace_slice(own, 0, 1, "")
        comma = pc.if_else(pc.match_substring_regex(others, r"^\s*}"), "", ",")
        has_stack = pc.match_substring(own, f'"{CALL_STACK}"')
        own = pc.if_else(has_stack, own, pc.coalesce(joined_text("{", member, comma, others), own))
    is_task = contiguous(slices["task"]).is_valid()
    if not is_task.true_count:
        return own
    tasks = profile.tables["tasks"].select([*_TASK_ARGS.values(), "kind", "task_type", "runtime_type"])
    tasks = tasks.take(contiguous(slices["task"]).fill_null(0))
    is_kernel = equals(tasks["kind"], COMPUTE)
    core, launch_kind = (tasks[name].cast(pa.string()) for name in ("task_type", "runtime_type"))
    facts = {key: tasks[name] for key, name in _TASK_ARGS.items()}
    facts["Task Type"] = pc.if_else(is_kernel, core.fill_null("KERNEL_UNKNOWN"), launch_kind).fill_null("UNKNOWN")
    return pc.if_else(is_task, joined_text("{", json_members(facts), ',"source":', own, "}"), own)


def _flows(profile: Profile, lanes: Lanes) -> Iterator[memoryview]:
    places, flows = pa.array(lanes.places), profile.tables["flows"]
    starts, durations = profile.numbers("slices", "start_ns"), profile.numbers("slices", "duration_ns")
    kinds = contiguous(flows["kind"])
    categories = pa.array([_FLOW_CATEGORIES.get(kind, kind) for kind in kinds.dictionary.to_pylist()], pa.string())
    for first in range(0, len(flows), BATCH_ROWS):
        sources, targets = (numbers(flows[end].slice(first, BATCH_ROWS)) for end in ("source", "target"))
        kept = np.flatnonzero((lanes.of_slice[sources] > 0) & (lanes.of_slice[targets] > 0))
        if not len(kept):
            continue
        rows, sources, targets = first + kept, sources[kept], targets[kept]
        names = {"name": kinds.take(rows), "cat": categories.take(kinds.indices.take(rows))}
        shared = json_members(names | {"id": pa.array(rows + 1)})
        # By the device's clock a task can start before its launch. Perfetto drops an arrow that points back in time.
        arrivals = starts[targets] + np.clip(
            starts[sources] - starts[targets], 0, np.maximum(durations[targets] - 1, 0)
        )
        for phase, ends, times in (('"ph":"s",', sources, starts[sources]), ('"ph":"f","bp":"e",', targets, arrivals)):
            yield _events(
                phase, places.take(lanes.of_slice[ends]), ",", shared, ',"ts":', _microseconds(pa.array(times))
            )


def _counters(profile: Profile, counters: list[tuple[Track, int, slice]]) -> Iterator[memoryview]:
    """A batch spans tracks, because a trace may have many thousands of short ones."""
    if not counters:
        return
    tracks, pids, spans = zip(*counters, strict=True)
    heads = json_members({"pid": pa.array(pids), "name": pa.array([track.name for track in tracks])})
    keys = pa.array(
        [orjson.dumps("value" if track.unit is None else f"value({track.unit})").decode() for track in tracks]
    )
    ends = np.cumsum([span.stop - span.start for span in spans])
    shifts = np.array([span.stop for span in spans]) - ends
    sizes = numbers(pc.binary_length(heads)) + numbers(pc.binary_length(keys))
    for first in range(0, ends[-1], BATCH_ROWS):
        positions = np.arange(first, min(first + BATCH_ROWS, ends[-1]))
        for batch in batches(positions, lambda some: sizes[ends.searchsorted(some, "right")]):
            owners = ends.searchsorted(batch, "right")
            values = profile.tables["counters"].take(batch + shifts[owners])
            yield _events(
                *('"ph":"C",', heads.take(owners), ',"ts":', _microseconds(values["at_ns"])),
                *(',"args":{', keys.take(owners), ":", contiguous(values["value"]), "}"),
            )


def _microseconds(nanoseconds: pa.Array | pa.ChunkedArray) -> pa.Array:
    digits = pc.ascii_lpad(contiguous(nanoseconds).cast(pa.string()), 4, "0")
    return pc.binary_replace_slice(digits, -3, -3, ".")


def _events(*members: pa.Array | str) -> memoryview:
    lines = joined_text(",\n{", *members, "}")
    assert not lines.null_count
    return memoryview(lines.buffers()[2][: pc.sum(pc.binary_length(lines), min_count=0).as_py()])
