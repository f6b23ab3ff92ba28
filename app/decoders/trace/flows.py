"""Arrows. One that ends on a task names its launch or its operator; the others join two slices."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.decoders.trace.args import Mapper, Wanted
from app.decoders.trace.batch import ASYNC, Signature, Spans
from app.decoders.trace.gather import Trace
from app.decoders.trace.pairing import bind_to_slices, flow_sources
from app.model import tables
from app.model.columns import Ints, numbers, text
from app.model.report import Report

OPERATOR_CATEGORIES = (tables.FRAMEWORK_OPERATOR, "Operator")

_FROM_OPERATOR = "async_npu"
_GPU_CALLS = {"cuda_runtime", "cuda_driver", "Runtime", "xpu_runtime", "mtia_runtime"}
_CORRELATION = Wanted(("correlation",))


class Links(NamedTuple):
    launch: Ints
    """For each task, a row of the slices or -1."""
    operator: Ints
    flows: pa.Table


def link(trace: Trace, spans: Spans, slice_spans: Ints, task_spans: Ints, report: Report) -> Links:
    slice_of, task_of = (_positions(rows, len(spans.start)) for rows in (slice_spans, task_spans))
    signature, at = trace.flows
    is_start = trace.per_signature(lambda one: one.phase == "s")[signature]
    is_step = trace.per_signature(lambda one: one.phase == "t")[signature]
    to_next = trace.per_signature(lambda one: one.phase == "f" and one.binding != "e")[signature]
    lane = trace.codes(_lane)
    span = bind_to_slices(lane[spans.signature], spans.start, spans.duration, lane[signature], at, to_next)
    on_slice, on_task = slice_of[span], task_of[span]

    ids = numbers(trace.flow_ids.dictionary_encode().indices)
    categories = trace.codes(lambda one: one.category)
    keys = ids.astype(np.int64) * len(categories) + categories[signature]
    flow = numbers(pa.array(keys).dictionary_encode().indices)
    source = flow_sources(flow, at, is_start, is_step & (on_slice >= 0))

    heads = np.flatnonzero(source >= 0)
    tails = source[heads]
    drawn = (on_slice[tails] >= 0) & ((on_slice[heads] >= 0) | (on_task[heads] >= 0))
    is_answered = np.zeros(len(at), np.bool_)
    is_answered[tails] = True
    note = report.note
    note("flow-without-start", "info", "Some arrows finish but never start.", int((~is_start).sum()) - len(heads))
    note("flow-without-finish", "info", "Some arrows start but never finish.", int((is_start & ~is_answered).sum()))
    note(
        "flow-without-slice",
        "info",
        "Some arrows do not run from a host slice to a slice or task. Level 0 records no CANN calls for them to start on.",
        len(heads) - int(drawn.sum()),
    )
    heads, tails = heads[drawn], tails[drawn]

    launch, operator = np.full((2, len(task_spans)), -1)
    to_task = on_task[heads] >= 0
    from_operator = trace.per_signature(lambda one: one.category == _FROM_OPERATOR)[signature[heads]]
    for column, wanted in ((launch, to_task & ~from_operator), (operator, to_task & from_operator)):
        # A kernel can also catch the arrow of an instant task just before it. Its own call is the later one.
        arrows = np.flatnonzero(wanted)
        arrows = arrows[np.argsort(at[tails[arrows]], kind="stable")]
        column[on_task[heads[arrows]]] = on_slice[tails[arrows]]
    heads, tails = heads[~to_task], tails[~to_task]
    kinds = text(signature[heads], [one.category or "flow" for one in trace.signatures])
    flows = tables.build(tables.FLOWS, {"kind": kinds, "source": on_slice[tails], "target": on_slice[heads]})
    return Links(launch, operator, flows)


def link_gpu_tasks(trace: Trace, slices: Spans, correlations: pa.Array, links: Links, mapper: Mapper) -> None:
    """Kineto's correlation ids name a launch exactly, where times in whole microseconds leave arrows ambiguous.

    It draws no arrow from an operator, which is the innermost one around the launch.
    """
    calls = np.flatnonzero(trace.per_signature(lambda one: one.category in _GPU_CALLS)[slices.signature])
    known = trace.args.members(slices.args[calls], _CORRELATION, mapper)["correlation"]
    call = numbers(pc.index_in(correlations, known.combine_chunks(), skip_nulls=True))
    links.launch[call >= 0] = calls[call[call >= 0]]

    tasks = np.flatnonzero((links.launch >= 0) & (links.operator < 0))
    operators = np.flatnonzero(trace.per_signature(lambda one: one.category in OPERATOR_CATEGORIES)[slices.signature])
    lane, launch = trace.codes(_lane), links.launch[tasks]
    around = bind_to_slices(
        lane[slices.signature[operators]],
        slices.start[operators],
        slices.duration[operators],
        lane[slices.signature[launch]],
        slices.start[launch] + slices.duration[launch] // 2,
        np.zeros(len(tasks), np.bool_),
    )
    links.operator[tasks] = np.append(operators, -1)[around]


def _lane(signature: Signature) -> tuple[str, str] | None:
    """Async events have no thread, and Kineto's annotations lie over a stream's kernels without being arrows' ends."""
    if signature.phase in ASYNC or signature.category == "gpu_user_annotation":
        return None
    return signature.pid, signature.tid


def _positions(rows: Ints, length: int) -> Ints:
    """Where each span is among `rows`. The extra last item answers for a span of -1."""
    positions = np.full(length + 1, -1, np.int32)
    positions[rows] = np.arange(len(rows))
    return positions
