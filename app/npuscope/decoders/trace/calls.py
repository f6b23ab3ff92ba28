"""Finds the host calls of device tasks by the ids in their arguments, where arrows are missing or ambiguous."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import Ints, Mask, numbers
from npuscope.columns.joins import key
from npuscope.decoders.trace.args import MemberColumns
from npuscope.decoders.trace.events import Spans, Trace
from npuscope.decoders.trace.flows import Links, lane_of
from npuscope.decoders.trace.lanes import Lanes
from npuscope.decoders.trace.merged import callers
from npuscope.decoders.trace.pairing import bind_to_slices
from npuscope.decoders.trace.tasks import Tasks
from npuscope.schema.vocabulary import FRAMEWORK_OPERATOR, Role

OPERATOR_CATEGORIES = (FRAMEWORK_OPERATOR, "Operator")

_GPU_CALLS = {"cuda_runtime", "cuda_driver", "Runtime", "xpu_runtime"}


def complete_links(trace: Trace, slices: Spans, lanes: Lanes, tasks: Tasks, links: Links) -> None:
    """msprof draws arrows to kernels alone. Kineto's are ambiguous in whole microseconds, and none is an operator's."""

    def link(rows: Ints, is_call: Mask, member: str) -> None:
        calls = np.flatnonzero(is_call[slices.signature])
        if len(rows) and len(calls):
            ids = np.append(numbers(MemberColumns(trace.args, slices.args[calls])[member]), tasks.call_ids[rows])
            process = lanes.process_codes[np.append(slices.signature[calls], trace.spans.signature[tasks.spans[rows]])]
            keys = key(ids, callers(ids, process, (np.arange(len(ids)) < len(calls)) & (ids >= 0), lanes.rank_tags))
            call = _sole_match(keys[len(calls) :], keys[: len(calls)])
            links.launch[rows[call >= 0]] = calls[call[call >= 0]]

    has_id = tasks.call_ids >= 0
    is_cann = trace.per_signature(lambda one: lanes.processes[one.pid].role == Role.CANN)
    link(np.flatnonzero(has_id & ~tasks.is_on_gpu & (links.launch < 0)), is_cann, "connection_id")
    is_gpu_call = trace.per_signature(lambda one: one.category in _GPU_CALLS)
    link(np.flatnonzero(has_id & tasks.is_on_gpu), is_gpu_call, "correlation")
    if len(rows := np.flatnonzero(tasks.is_on_gpu & (links.launch >= 0))):
        links.operator[rows] = _operators_around(trace, slices, links.launch[rows])


def _sole_match(ids: Ints, known: Ints) -> Ints:
    """An id that several calls have names none of them."""
    coded = pa.array(known).dictionary_encode()
    codes = numbers(coded.indices)
    row_of = np.full(len(coded.dictionary) + 1, -1)
    row_of[codes] = np.where(np.bincount(codes)[codes] == 1, np.arange(len(codes)), -1)
    return row_of.take(numbers(pc.index_in(ids, coded.dictionary)))


def _operators_around(trace: Trace, slices: Spans, calls: Ints) -> Ints:
    operators = np.flatnonzero(trace.per_signature(lambda one: one.category in OPERATOR_CATEGORIES)[slices.signature])
    lane = trace.codes(lane_of)
    around = bind_to_slices(
        lane[slices.signature[operators]],
        slices.start[operators],
        slices.duration[operators],
        lane[slices.signature[calls]],
        slices.start[calls] + slices.duration[calls] // 2,
        np.zeros(len(calls), np.bool_),
    )
    return np.append(operators, -1)[around]
