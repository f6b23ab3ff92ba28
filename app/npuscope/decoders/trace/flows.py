"""Arrows. One that ends on a task names its launch or its operator; the others join two slices."""

from itertools import compress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from npuscope.columns.arrays import Ints, Mask, null_where, text
from npuscope.columns.joins import distinct_rows
from npuscope.columns.sorting import inverse, sort_order
from npuscope.decoders.trace.events import Signature, Trace
from npuscope.decoders.trace.lanes import Lanes
from npuscope.decoders.trace.merged import callers
from npuscope.decoders.trace.pairing import bind_to_slices, flow_sources
from npuscope.decoders.trace.scan.output import ASYNC, FLOW_PHASES
from npuscope.schema import tables
from npuscope.schema.report import Report

_FROM_OPERATOR, _FROM_RUNTIME = "async_npu", "HostToDevice"
_NO_LEAD = -(1 << 63)
_INSIDE_A_PROCESS = {"fwdbwd", "forward_backward", "async_task_queue"}


class Links(NamedTuple):
    launch: Ints
    """For each task, a row of the slices or -1."""
    operator: Ints
    flows: pa.Table
    launch_leads: pa.Array
    """For each task whose arrow starts on no slice, the time from there to the task's start."""


def spans_of_points(trace: Trace) -> Ints:
    """The span that each end of an arrow binds to, or -1."""
    spans, (signature, at), lane = trace.spans, trace.flows, trace.codes(lane_of)
    to_next = trace.per_signature(lambda one: one.phase == "f" and one.binding != "e").take(signature)
    return bind_to_slices(lane.take(spans.signature), spans.start, spans.duration, lane.take(signature), at, to_next)


def arrow_codes(trace: Trace) -> Ints:
    """A code for each point, equal where the ids and their scopes are."""
    scope = trace.codes(lambda one: (one.category, one.scope, one.pid if one.reach == "local" else None))
    return _split(trace.flow_ids.encode()[0], scope.take(trace.flows.signature))


def link(trace: Trace, lanes: Lanes, arrow: Ints, span: Ints, slices: Ints, tasks: Ints, report: Report) -> Links:
    """From each point's arrow and span, and the spans that are slices and tasks."""
    # The extra last item answers for a point that has no span.
    slice_of, task_of = (inverse(rows, len(trace.spans.start) + 1) for rows in (slices, tasks))
    signature, at = trace.flows
    is_start = trace.per_signature(lambda one: one.phase == "s").take(signature)
    is_step = trace.per_signature(lambda one: one.phase == "t").take(signature)
    on_slice, on_task = slice_of[span], task_of[span]

    flow = _by_rank(trace, lanes, arrow, is_start, on_task >= 0)
    source = flow_sources(flow, at, is_start, is_step & (on_slice >= 0))

    heads = np.flatnonzero(source >= 0)
    tails = source[heads]
    drawn = (on_slice[tails] >= 0) & ((on_slice[heads] >= 0) | (on_task[heads] >= 0))
    is_answered = np.zeros(len(at), np.bool_)
    is_answered[tails] = True
    report.note("flow-without-start", (~is_start).sum() - len(heads))
    report.note("flow-without-finish", (is_start & ~is_answered).sum())
    report.note("flow-without-slice", len(heads) - drawn.sum())
    is_launch = trace.per_signature(lambda one: one.category == _FROM_RUNTIME)
    bare = np.flatnonzero(~drawn)
    bare = bare[(on_task[heads[bare]] >= 0) & is_launch[signature[heads[bare]]]]
    bare = bare[sort_order(at[tails[bare]])]
    leads = np.full(len(tasks), _NO_LEAD)
    leads[on_task[heads[bare]]] = trace.spans.start[span[heads[bare]]] - at[tails[bare]]
    heads, tails = heads[drawn], tails[drawn]

    launch, operator = np.full((2, len(tasks)), -1)
    to_task = on_task[heads] >= 0
    from_operator = trace.per_signature(lambda one: one.category == _FROM_OPERATOR)[signature[heads]]
    for column, wanted in ((launch, to_task & ~from_operator), (operator, to_task & from_operator)):
        # A kernel can also catch the arrow of an instant task just before it. Its own call is the later one.
        arrows = np.flatnonzero(wanted)
        arrows = arrows[sort_order(at[tails[arrows]])]
        column[on_task[heads[arrows]]] = on_slice[tails[arrows]]
    heads, tails = heads[~to_task], tails[~to_task]
    kinds = text(signature[heads], [one.category or "flow" for one in trace.signatures])
    flows = tables.build(tables.FLOWS, {"kind": kinds, "source": on_slice[tails], "target": on_slice[heads]})
    return Links(launch, operator, flows, null_where(leads, leads == _NO_LEAD))


def _by_rank(trace: Trace, lanes: Lanes, flow: Ints, is_start: Mask, is_on_task: Mask) -> Ints:
    """Splits the codes of arrows to tasks, and of PyTorch's own arrows, which never leave their rank."""
    signature = trace.flows.signature
    to_tasks = {trace.signatures[code].category for code in np.flatnonzero(np.bincount(signature[is_on_task]))}
    caller = np.zeros(len(flow), np.int64)
    for category in to_tasks | _INSIDE_A_PROCESS:
        is_wanted = np.array([one.phase in FLOW_PHASES and one.category == category for one in trace.signatures])
        if len({one.pid for one in compress(trace.signatures, is_wanted) if one.phase == "s"}) > 1:
            rows = np.flatnonzero(is_wanted[signature])
            caller[rows] = callers(flow[rows], lanes.process_codes[signature[rows]], is_start[rows], lanes.rank_tags)
    return _split(flow, caller)


def _split(codes: Ints, groups: Ints) -> Ints:
    """Codes that are equal only inside a group. Few codes are in several groups, so only those are hashed."""
    group_of = np.zeros(int(codes.max(initial=0)) + 1, groups.dtype)
    group_of[codes] = groups
    others = np.flatnonzero(group_of.take(codes) != groups)
    codes = codes.copy()
    codes[others] = len(group_of) + distinct_rows(codes[others], groups[others])[0]
    return codes


def lane_of(signature: Signature) -> tuple[str, str] | None:
    """Async events have no thread, and Kineto's annotations lie over a stream's kernels without being arrows' ends."""
    if signature.phase in ASYNC or signature.category == "gpu_user_annotation":
        return None
    return signature.pid, signature.tid
