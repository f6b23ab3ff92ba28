"""Joins begin and end events into slices."""

from collections.abc import Hashable

import numpy as np

from npuscope.columns.arrays import Ints, Mask
from npuscope.columns.joins import distinct_rows, pair_begins_with_ends
from npuscope.decoders.trace.events import Signature, Spans, Trace
from npuscope.decoders.trace.scan.output import ASYNC, BEGINS, ENDS
from npuscope.schema.report import Report


def whole_spans(trace: Trace, report: Report) -> Spans:
    """The trace's spans with each end folded into its begin."""
    spans = trace.spans
    begins = trace.per_signature(lambda signature: signature.phase in BEGINS)
    ends = trace.per_signature(lambda signature: signature.phase in ENDS)
    if not (begins | ends).any():
        return spans
    is_begin, is_end = begins[spans.signature], ends[spans.signature]
    begin, end = _pairs(trace, np.flatnonzero(is_begin | is_end), is_begin)

    duration, args = spans.duration.copy(), spans.args.copy()
    lane = trace.codes(_lane)[spans.signature]
    last_seen = np.full(len(trace.signatures), np.iinfo(np.int64).min)
    np.maximum.at(last_seen, lane, spans.start + spans.duration)
    duration[is_begin] = last_seen[lane[is_begin]] - spans.start[is_begin]
    duration[begin] = spans.start[end] - spans.start[begin]
    has_both = (args[begin] >= 0) & (args[end] >= 0)
    merged = trace.args.merge(args[begin[has_both]], args[end[has_both]])
    args[begin] = np.maximum(args[begin], args[end])
    args[begin[has_both]] = merged

    report.note("unfinished-slice", is_begin.sum() - len(begin))
    report.note("end-without-begin", is_end.sum() - len(end))
    return Spans(*(column[~is_end] for column in spans._replace(duration=duration, args=args)))


def _pairs(trace: Trace, rows: Ints, is_begin: Mask) -> tuple[Ints, Ints]:
    """A plain `id` holds across processes. But merged traces repeat ids, so a process's own end comes first."""
    spans = trace.spans
    is_async = trace.per_signature(lambda signature: signature.phase in ASYNC)[spans.signature]
    ids = np.full(len(is_async), -1)
    ids[is_async] = trace.async_ids.encode()[0]

    def pair(rows: Ints, shared_reach: str) -> list[Ints]:
        scope = trace.codes(lambda signature: _scope(signature, shared_reach))[spans.signature[rows]]
        # Async events of one id may overlap, so their names tell them apart. A thread's end events need no name.
        group, _ = distinct_rows(scope, ids[rows], np.where(is_async[rows], spans.name[rows], -1))
        return [rows[half] for half in pair_begins_with_ends(group, spans.start[rows], is_begin[rows])]

    first = pair(rows, "global")
    is_left = is_async.copy()
    is_left[first[0]] = is_left[first[1]] = False
    second = pair(rows[is_left[rows]], "")
    return np.append(first[0], second[0]), np.append(first[1], second[1])


def _scope(signature: Signature, shared_reach: str) -> Hashable:
    """Ids of the shared reach are the same in every process."""
    if signature.phase not in ASYNC:
        return signature.pid, signature.tid
    pid = None if signature.reach == shared_reach else signature.pid
    return pid, signature.category, signature.scope, signature.reach


def _lane(signature: Signature) -> tuple[bool, str, str]:
    is_async = signature.phase in ASYNC
    return is_async, signature.pid, signature.category if is_async else signature.tid
