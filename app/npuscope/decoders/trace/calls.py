"""Finds the host calls of device tasks by the ids in their arguments, where arrows are missing or ambiguous."""

from typing import NamedTuple

import numpy as np

from npuscope.columns.arrays import Ints, numbers
from npuscope.columns.joins import key, lookup
from npuscope.columns.sorting import sort_order
from npuscope.decoders.trace.args import MemberColumns
from npuscope.decoders.trace.events import Spans, Trace
from npuscope.decoders.trace.flows import Links, lane_of
from npuscope.decoders.trace.lanes import Lanes
from npuscope.decoders.trace.merged import callers
from npuscope.decoders.trace.pairing import bind_to_slices
from npuscope.decoders.trace.tasks import Tasks
from npuscope.schema.vocabulary import FRAMEWORK_OPERATOR, GPU_CALLS, Role

OPERATOR_CATEGORIES = (FRAMEWORK_OPERATOR, "Operator")


class Calls(NamedTuple):
    launch: Ints
    """For each task, the row of the slice that has its connection or correlation id, or -1."""
    operator: Ints
    """For a GPU's task, the operator around that slice."""


def calls_by_id(trace: Trace, slices: Spans, lanes: Lanes, tasks: Tasks) -> Calls:
    is_cann = trace.per_signature(lambda one: lanes.processes[one.pid].role == Role.CANN)
    is_gpu_call = trace.per_signature(lambda one: one.category in GPU_CALLS)
    found = np.full(len(tasks.spans), -1)
    for is_on_gpu, is_call, member in ((False, is_cann, "connection_id"), (True, is_gpu_call, "correlation")):
        rows = np.flatnonzero((tasks.call_ids >= 0) & (tasks.is_on_gpu == is_on_gpu))
        if len(rows) and len(calls := np.flatnonzero(is_call.take(slices.signature))):
            ids = np.append(numbers(MemberColumns(trace.args, slices.args[calls])[member]), tasks.call_ids[rows])
            process = lanes.process_codes[np.append(slices.signature[calls], trace.spans.signature[tasks.spans[rows]])]
            keys = key(ids, callers(ids, process, (np.arange(len(ids)) < len(calls)) & (ids >= 0), lanes.rank_tags))
            found[rows] = lookup(calls, _sole_match(keys[len(calls) :], keys[: len(calls)]))
    return Calls(found, _operators_around(trace, slices, np.where(tasks.is_on_gpu, found, -1)))


def complete_links(trace: Trace, slices: Spans, tasks: Tasks, by_id: Calls, links: Links) -> None:
    """msprof draws arrows to kernels alone. Kineto's are ambiguous in whole microseconds, and none is an operator's."""
    has_id = by_id.launch >= 0
    np.copyto(links.launch, by_id.launch, where=has_id & (tasks.is_on_gpu | (links.launch < 0)))
    by_arrow = _operators_around(trace, slices, np.where(tasks.is_on_gpu & ~has_id, links.launch, -1))
    np.copyto(links.operator, np.where(has_id, by_id.operator, by_arrow), where=tasks.is_on_gpu & (links.launch >= 0))


def _sole_match(ids: Ints, known: Ints) -> Ints:
    """An id that several calls have names none of them. No id is negative."""
    order = sort_order(known)
    ordered = np.append(known[order], [-1, -1])
    first = ordered[:-2].searchsorted(ids)
    return lookup(order, np.where((ordered[first] == ids) & (ordered[first + 1] != ids), first, -1))


def _operators_around(trace: Trace, slices: Spans, calls: Ints) -> Ints:
    found, rows = np.full(len(calls), -1), np.flatnonzero(calls >= 0)
    if not len(rows):
        return found
    is_operator = trace.per_signature(lambda one: one.category in OPERATOR_CATEGORIES)
    operators, lane, calls = np.flatnonzero(is_operator.take(slices.signature)), trace.codes(lane_of), calls[rows]
    around = bind_to_slices(
        lane[slices.signature[operators]],
        slices.start[operators],
        slices.duration[operators],
        lane[slices.signature[calls]],
        slices.start[calls] + slices.duration[calls] // 2,
        np.zeros(len(calls), np.bool_),
    )
    found[rows] = lookup(operators, around)
    return found
