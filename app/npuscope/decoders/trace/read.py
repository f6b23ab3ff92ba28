"""Decodes Chrome trace JSON: torch_npu's trace_view.json, msprof's timeline, and Kineto's and others' traces."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, null_where, text, with_columns
from npuscope.decoders.trace.args import MemberColumns
from npuscope.decoders.trace.calls import OPERATOR_CATEGORIES, calls_by_id, complete_links
from npuscope.decoders.trace.counters import counter_track
from npuscope.decoders.trace.durations import whole_spans
from npuscope.decoders.trace.events import Spans, Trace
from npuscope.decoders.trace.flows import arrow_codes, link, spans_of_points
from npuscope.decoders.trace.gather import gather
from npuscope.decoders.trace.lanes import Lane, Lanes
from npuscope.decoders.trace.memory import memory_pools
from npuscope.decoders.trace.tasks import TaskReader
from npuscope.errors import BadInput
from npuscope.schema import tables
from npuscope.schema.part import Part
from npuscope.schema.rows import Device, Track
from npuscope.schema.upload import DecodeContext, UploadedFile
from npuscope.schema.vocabulary import CALL_STACK, FRAMEWORK_OPERATOR


def decode_trace(files: Sequence[UploadedFile], context: DecodeContext) -> Part:
    """One trace, or the files that it was sliced into."""
    trace = gather(files, context)
    tracks: dict[Track, int] = {}
    with ThreadPoolExecutor(context.cores) as threads:
        arrows = threads.submit(arrow_codes, trace)
        spans = trace.spans = whole_spans(trace, context.report)
        bound = threads.submit(spans_of_points, trace)
        lanes = Lanes(trace, files[0].path)
        roles = trace.per_signature(lanes.lane, np.int8).take(spans.signature)
        tasks = TaskReader(trace, spans, lanes).read(roles)
        slice_spans = np.flatnonzero(roles == Lane.SLICE)
        linking = threads.submit(
            link, trace, lanes, arrows.result(), bound.result(), slice_spans, tasks.spans, context.report
        )
        del arrows, bound
        slices = Spans(*(column[slice_spans] for column in spans))
        slice_table = threads.submit(_slices, trace, slices, lanes, tracks)
        by_id = calls_by_id(trace, slices, lanes, tasks)
        links = linking.result()
        complete_links(trace, slices, tasks, by_id, links)
    context.report.note("derived-intervals", (roles == Lane.DERIVED).sum())
    context.report.note("repeated-pieces", tasks.repeated)

    callers = {"launch": _rows(links.launch), "operator": _rows(links.operator), "launch_lead_ns": links.launch_leads}
    task_table = with_columns(tasks.table, **callers)
    part = Part(
        name=files[0].name,
        rank=trace.rank,
        job=trace.job,
        tasks=task_table,
        slices=slice_table.result(),
        args=trace.args.objects.blocks,
        flows=links.flows,
        counters=_counters(trace, lanes, tracks),
        tracks=list(tracks),
        devices=[Device(device_id) for device_id in sorted(pc.unique(task_table["device_id"]).drop_null().to_pylist())],
    )
    part.pools = memory_pools(trace, slices, [device.id for device in part.devices], context.report)
    if part.is_empty:
        raise BadInput(f"{files[0].name} holds no slice, task or counter. Check that the profiler was active.")
    return part


def _rows(rows: Ints) -> pa.Array:
    return null_where(rows.astype(np.int32, copy=False), rows < 0)


def _slices(trace: Trace, slices: Spans, lanes: Lanes, tracks: dict[Track, int]) -> pa.Table:
    track_of = np.zeros(len(trace.signatures), np.int32)
    for code in np.flatnonzero(np.bincount(slices.signature)).tolist():
        track_of[code] = tracks.setdefault(lanes.track(trace.signatures[code]), len(tracks))
    categories = [
        FRAMEWORK_OPERATOR if one.category in OPERATOR_CATEGORIES else one.category or None for one in trace.signatures
    ]
    columns = {
        "track": track_of.take(slices.signature),
        "name": trace.named(slices.name),
        "start_ns": slices.start,
        "duration_ns": slices.duration,
        "category": text(slices.signature, categories),
        "call_stack": MemberColumns(trace.args, slices.args)[CALL_STACK],
        "args": _rows(slices.args),
    }
    return tables.build(tables.SLICES, columns)


def _counters(trace: Trace, lanes: Lanes, tracks: dict[Track, int]) -> pa.Table:
    series, code, at, value = trace.samples
    track_of, factor = np.zeros(len(series), np.int32), np.ones(len(series))
    for index, (signature, name, key) in enumerate(series):
        process = lanes.processes[trace.signatures[signature].pid]
        track, factor[index] = counter_track(process.name, process.device_id, name, key)
        track_of[index] = tracks.setdefault(track, len(tracks))
    scaled = np.flatnonzero((factor != 1)[code])
    value[scaled] = np.rint(value[scaled] * factor[code[scaled]])
    return tables.build(tables.COUNTERS, {"track": track_of[code], "at_ns": at, "value": value})
