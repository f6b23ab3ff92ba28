"""Decodes Chrome trace JSON: torch_npu's trace_view.json, msprof's timeline, and Kineto's and others' traces."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from npuscope.columns.arrays import Ints, null_where, numbers, text
from npuscope.decoders.trace.args import Mapper
from npuscope.decoders.trace.batch import Spans
from npuscope.decoders.trace.calls import OPERATOR_CATEGORIES, complete_links
from npuscope.decoders.trace.counters import counter_track
from npuscope.decoders.trace.durations import whole_spans
from npuscope.decoders.trace.events import Trace
from npuscope.decoders.trace.flows import link
from npuscope.decoders.trace.gather import gather
from npuscope.decoders.trace.lanes import Lanes, Role
from npuscope.decoders.trace.tasks import TaskReader
from npuscope.errors import BadInput
from npuscope.limits import MIB
from npuscope.runtime.processes import process_pool
from npuscope.schema import tables
from npuscope.schema.part import Device, Part, Track
from npuscope.schema.upload import DecodeContext, UploadedFile
from npuscope.schema.vocabulary import MEMORY, SCOPE_NAMES

POOL_FROM_BYTES = 24 * MIB
"""Below this, starting processes costs more than they save."""
_VENDOR_MEMORY = "NPU MEM"


def decode_trace(files: Sequence[UploadedFile], context: DecodeContext) -> Part:
    """One trace, or the files that it was sliced into."""
    with _mapper(sum(file.size for file in files), context.cores) as mapper:
        trace = gather(files, context, mapper)
        spans = trace.spans = whole_spans(trace, context.report)
        lanes = Lanes(trace, files[0].path)
        roles = trace.per_signature(lanes.role, np.int8)[spans.signature]
        tasks = TaskReader(trace, spans, lanes, mapper).read(roles)
        slice_spans = np.flatnonzero(roles == Role.SLICE)
        links = link(trace, spans, slice_spans, tasks.spans, context.report)
        slices = Spans(*(column[slice_spans] for column in spans))
        complete_links(trace, slices, lanes, tasks, links, mapper)

    context.report.note(
        "derived-intervals",
        "info",
        "The trace's Overlap Analysis lanes are not shown as slices. They are not work, and steps are computed anew.",
        int((roles == Role.DERIVED).sum()),
    )
    context.report.note(
        "repeated-pieces",
        "info",
        "Pieces of collectives that the trace shows on both a stream and a plane are listed once.",
        tasks.repeated,
    )
    task_table = tasks.table
    for name, rows in (("launch", links.launch), ("operator", links.operator)):
        field = tables.TASKS.field(name)
        task_table = task_table.set_column(tables.TASKS.get_field_index(name), field, _rows(rows))
    tracks: dict[Track, int] = {}
    part = Part(
        name=files[0].name,
        rank=trace.rank,
        tasks=task_table,
        slices=_slices(trace, slices, lanes, tracks),
        args=trace.args.blocks,
        flows=links.flows,
        counters=_counters(trace, lanes, tracks),
        steps=_steps(trace, slices, lanes),
        tracks=list(tracks),
        devices=[Device(device_id) for device_id in sorted(pc.unique(task_table["device_id"]).drop_null().to_pylist())],
    )
    if part.is_empty:
        raise BadInput(f"{files[0].name} holds no slice, task or counter. Check that the profiler was active.")
    return part


@contextmanager
def _mapper(size: int, cores: int) -> Iterator[Mapper]:
    if cores < 2 or size < POOL_FROM_BYTES:
        yield map
    else:
        pool = process_pool(cores)
        try:
            yield pool.map
        finally:
            pool.shutdown(cancel_futures=True)


def _rows(rows: Ints) -> pa.Array:
    return null_where(rows.astype(np.int32, copy=False), rows < 0)


def _slices(trace: Trace, slices: Spans, lanes: Lanes, tracks: dict[Track, int]) -> pa.Table:
    track_of = np.zeros(len(trace.signatures), np.int32)
    for code in np.flatnonzero(np.bincount(slices.signature)).tolist():
        track_of[code] = tracks.setdefault(lanes.track(trace.signatures[code]), len(tracks))
    categories = [
        tables.FRAMEWORK_OPERATOR if one.category in OPERATOR_CATEGORIES else one.category or None
        for one in trace.signatures
    ]
    columns = {
        "track": track_of[slices.signature],
        "name": trace.named(slices.name),
        "start_ns": slices.start,
        "duration_ns": slices.duration,
        "category": text(slices.signature, categories),
        "args": _rows(slices.args),
    }
    return tables.build(tables.SLICES, columns)


def _counters(trace: Trace, lanes: Lanes, tracks: dict[Track, int]) -> pa.Table:
    series, code, at, value = trace.samples
    track_of, factor = np.zeros(len(series), np.int32), np.ones(len(series))
    for index, (signature, name, key) in enumerate(series):
        process = lanes.processes[trace.signatures[signature].pid]
        track, factor[index] = counter_track(process.name, process.device_id, name, key)
        if track.process == _VENDOR_MEMORY:
            track = replace(track, process=MEMORY, name=SCOPE_NAMES.get(track.role, track.name))
        track_of[index] = tracks.setdefault(track, len(tracks))
    scaled = np.flatnonzero((factor != 1)[code])
    value[scaled] = np.rint(value[scaled] * factor[code[scaled]])
    return tables.build(tables.COUNTERS, {"track": track_of[code], "at_ns": at, "value": value})


def _steps(trace: Trace, slices: Spans, lanes: Lanes) -> pa.Table:
    """Kineto repeats each step's slice on the GPU's lanes; the step is the host's."""
    marks = pc.struct_field(pc.extract_regex(trace.names, r"^ProfilerStep#(?P<step>[0-9]{1,15})$"), 0)
    step_of = numbers(marks.cast(pa.int64()))
    rows = np.flatnonzero((step_of >= 0)[slices.name])
    is_host = trace.per_signature(
        lambda one: lanes.processes[one.pid].device_id is None and one.category != "gpu_user_annotation"
    )
    rows = rows[is_host[slices.signature[rows]]]
    rows = rows[np.argsort(step_of[slices.name[rows]], kind="stable")]
    steps, firsts = np.unique(step_of[slices.name[rows]], return_index=True)
    starts, ends = slices.start[rows], slices.start[rows] + slices.duration[rows]
    ranges = {"start_ns": np.minimum.reduceat(starts, firsts), "end_ns": np.maximum.reduceat(ends, firsts)}
    return tables.build(tables.STEPS, {"step": steps, **ranges})
