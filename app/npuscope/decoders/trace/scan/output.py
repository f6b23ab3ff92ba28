"""The buffers that the scanner fills."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from npuscope.decoders.trace.scan.keys import EVENT_KEYS
from npuscope.decoders.trace.scan.syntax import MOST_DEPTH, NODE, Nodes
from npuscope.decoders.trace.scan.texts import Texts, new_texts, reserved
from npuscope.decoders.trace.scan.words import PADDING, Bytes

BEGINS, ENDS, ASYNC = set("BbS"), set("EeF"), set("bnSTpFe")
SPAN_PHASES, FLOW_PHASES = {*"XiIR", *BEGINS, *ENDS, *ASYNC}, set("stf")
LATEST_NS = 3 << 60
"""The year 2079. Twice this fits 64 bits."""


def _row(**fields: type) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


SPAN = _row(start=np.int64, duration=np.int64, signature=np.int32, name=np.int32, args=np.int32)
"""`args` is -1 for none."""
FLOW = _row(at=np.int64, signature=np.int32)
SAMPLE = _row(at=np.int64, signature=np.int32, title=np.int32, key=np.int32)
MEMBER = _row(value=np.int64, args=np.int32, key=np.int32)
"""A wanted member of `args`. The value of a text is its code."""
OTHER = _row(signature=np.int32, name=np.int32, args=np.int32)
"""Metadata, or an event of an unknown phase, whose `args` is -1."""
SPANS, FLOWS, SAMPLES, MEMBERS, OTHERS, ODD_ARGS, EVENTS, DAMAGED = range(8)

Rows = NDArray[Any]


class Output(NamedTuple):
    counts: NDArray[np.int64]
    """How many rows each table has, how many events were met, and how many of them were damaged."""
    spans: Rows
    flows: Rows
    samples: Rows
    members: Rows
    others: Rows
    odd_args: NDArray[np.int32]
    """The `args` that may need mending."""
    signatures: Texts
    """Each is several raw values, joined as `split_labels` reads them."""
    titles: Texts
    """The name, id and selector of counters, joined in the same way."""
    names: Texts
    async_ids: Texts
    """One for each span of an async phase."""
    flow_ids: Texts
    values: Texts
    """The wanted texts of `args`."""
    labels: Texts
    """The keys of counters, and the names and `args` of metadata."""
    args: Texts
    numbers: Texts
    """The value of each sample."""
    nodes: Nodes
    fields: NDArray[np.int64]
    """The node of each of EVENT_KEYS in the event at hand."""
    joined: Bytes


def new_output(size: int) -> Output:
    """Room for whatever `size` bytes can hold, so that the scanner never checks."""
    events, timed, members = (size // len(least) + 1 for least in ('{"ph":1}', '{"ph":"i","ts":1}', '"":1,'))
    return Output(
        counts=np.zeros(DAMAGED + 1, np.int64),
        spans=reserved(timed, SPAN),
        flows=reserved(timed, FLOW),
        samples=reserved(members, SAMPLE),
        members=reserved(members, MEMBER),
        others=reserved(events, OTHER),
        odd_args=reserved(timed, np.int32),
        signatures=new_texts(size, events),
        titles=new_texts(size, timed),
        names=new_texts(size, timed),
        async_ids=new_texts(size, timed),
        flow_ids=new_texts(size, timed),
        values=new_texts(size, members),
        labels=new_texts(size, members),
        args=new_texts(size, timed),
        numbers=new_texts(size, members),
        nodes=reserved(members + 2 * MOST_DEPTH, NODE),
        fields=reserved(len(EVENT_KEYS), np.int64),
        joined=reserved(size + PADDING, np.uint8),
    )
