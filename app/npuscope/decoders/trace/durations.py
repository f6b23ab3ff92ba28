"""Joins begin and end events into slices."""

import numpy as np

from npuscope.columns.joins import distinct_rows, pair_begins_with_ends
from npuscope.decoders.trace.batch import ASYNC, BEGINS, ENDS, Signature, Spans
from npuscope.decoders.trace.events import Trace
from npuscope.schema.report import Report


def whole_spans(trace: Trace, report: Report) -> Spans:
    """The trace's spans with each end folded into its begin."""
    spans = trace.spans
    begins = trace.per_signature(lambda signature: signature.phase in BEGINS)
    ends = trace.per_signature(lambda signature: signature.phase in ENDS)
    if not (begins | ends).any():
        return spans
    ids = np.full(len(spans.start), -1)
    is_async = trace.per_signature(lambda signature: signature.phase in ASYNC)[spans.signature]
    ids[is_async] = trace.async_ids

    rows = np.flatnonzero((begins | ends)[spans.signature])
    is_begin = begins[spans.signature[rows]]
    scope = trace.codes(_scope)[spans.signature]
    # Async events of one id may overlap, so their names tell them apart. A thread's end events need no name.
    group, _ = distinct_rows(scope[rows], ids[rows], np.where(is_async[rows], spans.name[rows], -1))
    begin, end = (rows[half] for half in pair_begins_with_ends(group, spans.start[rows], is_begin))

    duration, args = spans.duration.copy(), spans.args.copy()
    last_seen = np.full(len(trace.signatures), np.iinfo(np.int64).min)
    np.maximum.at(last_seen, scope, spans.start + spans.duration)
    opened = rows[is_begin]
    duration[opened] = last_seen[scope[opened]] - spans.start[opened]
    duration[begin] = spans.start[end] - spans.start[begin]
    args[begin] = np.where(args[begin] < 0, args[end], args[begin])

    report.note("unfinished-slice", len(opened) - len(begin))
    report.note("end-without-begin", len(rows) - len(opened) - len(end))
    kept = ~ends[spans.signature]
    return Spans(*(column[kept] for column in spans._replace(duration=duration, args=args)))


def _scope(signature: Signature) -> tuple[bool, str, str]:
    is_async = signature.phase in ASYNC
    return is_async, signature.pid, signature.category if is_async else signature.tid
