"""Turns the JSON of events into rows, in one compiled pass."""

import numpy as np

from npuscope.decoders.trace.scan import output
from npuscope.decoders.trace.scan.decimals import NO_NUMBER, scaled
from npuscope.decoders.trace.scan.keys import FIRST_INTEGER, FIRST_TEXT, KEYS, SELECTOR, SIGNATURE_KEYS, key_code
from npuscope.decoders.trace.scan.output import LATEST_NS, Output, new_output
from npuscope.decoders.trace.scan.syntax import COMMA, OPEN_OBJECT, QUOTE, Nodes, parse, skip_space
from npuscope.decoders.trace.scan.texts import append, extend_last, intern
from npuscope.decoders.trace.scan.words import Bytes, Word, byte_at, copy, put_word, signed
from npuscope.runtime.compiled import compiled, inlined
from npuscope.schema.vocabulary import CALL_STACK

_PH, _NAME, _ID, _ID2, _TS, _DUR, _ARGS = map(KEYS.index, ("ph", "name", "id", "id2", "ts", "dur", "args"))
_CALL_STACK, _SELECTOR, _SIGNATURE_FIELDS = KEYS.index(CALL_STACK), KEYS.index(SELECTOR), len(SIGNATURE_KEYS)
_IS_SPAN, _IS_FLOW, _IS_ASYNC = (
    np.isin(np.arange(256), list(map(ord, phases))) for phases in (output.SPAN_PHASES, output.FLOW_PHASES, output.ASYNC)
)
_COMPLETE, _COUNTER, _METADATA = b"XCM"
_LARGEST_SAMPLE = 1 << 53
_ABSENT = 0
"""Node 0 is the event itself, so it stands for a member that the event lacks."""


@inlined
def _next_row(out: Output, table: int) -> Word:
    out.counts[table] += 1
    return Word(out.counts[table] - 1)


@inlined
def _join(data: Bytes, bounds: tuple[int, int], field: int, joined: Bytes, length: int) -> int:
    """Adds a raw value, after four bytes that hold its length and, in their lowest three bits, its field."""
    put_word(joined, length, Word((bounds[1] - bounds[0]) << 3 | field))
    return copy(data, bounds[0], bounds[1], joined, length + 4)


@inlined
def _next(nodes: Nodes, node: int) -> int:
    return signed(nodes[Word(node)]["next"])


@inlined
def _key(nodes: Nodes, node: int) -> tuple[int, int]:
    return signed(nodes[Word(node)]["key"]), signed(nodes[Word(node)]["key_end"])


@inlined
def _raw(nodes: Nodes, node: int) -> tuple[int, int]:
    """An absent value is empty."""
    return (signed(nodes[Word(node)]["start"]), signed(nodes[Word(node)]["end"])) if node else (0, 0)


@inlined
def _unquoted(data: Bytes, nodes: Nodes, node: int) -> tuple[int, int]:
    """Numbers and strings alike, so that 7 and "7" are equal."""
    start, end = _raw(nodes, node)
    return (start + 1, end - 1) if node and byte_at(data, start) == QUOTE else (start, end)


@inlined
def _is_object(data: Bytes, nodes: Nodes, node: int) -> bool:
    return node != _ABSENT and byte_at(data, _raw(nodes, node)[0]) == OPEN_OBJECT


@inlined
def _number(data: Bytes, nodes: Nodes, node: int, decimals: int) -> int:
    start, end = _unquoted(data, nodes, node)
    return scaled(data, start, end, decimals) if node else NO_NUMBER


@inlined
def _add_args(data: Bytes, out: Output, args: int) -> int:
    """Copies the object without its call stack, and takes its wanted members."""
    nodes = out.nodes
    start, end = _raw(nodes, args)
    row = append(out.args, data, start, start)
    gap_start = gap_end = previous_end = start + 1
    node, stop = args + 1, _next(nodes, args)
    while node < stop:
        key, following = key_code(data, *_key(nodes, node)), _next(nodes, node)
        value_start, value_end = _raw(nodes, node)
        if key >= FIRST_TEXT and (key != _CALL_STACK or byte_at(data, value_start) == QUOTE):
            member = out.members[_next_row(out, output.MEMBERS)]
            member["args"], member["key"] = row, key
            if key < FIRST_INTEGER:
                member["value"] = intern(out.values, data, value_start, value_end)
            else:
                member["value"] = _number(data, nodes, node, 0)
            if key == _CALL_STACK and following < stop:
                gap_start, gap_end = _key(nodes, node)[0], _key(nodes, following)[0]
            elif key == _CALL_STACK:
                gap_start, gap_end = previous_end, value_end
        node, previous_end = following, value_end
    extend_last(out.args, data, start, gap_start)
    extend_last(out.args, data, gap_end, end)
    return row


@inlined
def _add_samples(data: Bytes, out: Output, args: int, signature: int, at: int) -> bool:
    """Each number in a counter's `args` is a sample. False if there is none."""
    nodes, first = out.nodes, out.counts[output.SAMPLES]
    selector, node = _ABSENT, args + 1
    while node < _next(nodes, args):
        if key_code(data, *_key(nodes, node)) == _SELECTOR:
            selector = node
        elif -_LARGEST_SAMPLE <= _number(data, nodes, node, 0) <= _LARGEST_SAMPLE:
            append(out.numbers, data, *_unquoted(data, nodes, node))
            out.samples[_next_row(out, output.SAMPLES)]["key"] = intern(out.labels, data, *_key(nodes, node))
        node = _next(nodes, node)
    length = 0
    for field, node in enumerate((out.fields[_NAME], out.fields[_ID], selector)):
        if node:
            length = _join(data, _raw(nodes, node), field, out.joined, length)
    title = intern(out.titles, out.joined, 0, length)
    for row in range(first, out.counts[output.SAMPLES]):
        sample = out.samples[Word(row)]
        sample["at"], sample["signature"], sample["title"] = at, signature, title
    return bool(out.counts[output.SAMPLES] > first)


@inlined
def _add_event(data: Bytes, out: Output, signature: int, is_odd: bool) -> bool:
    """False if the event lacks a valid time, duration or value."""
    nodes, fields = out.nodes, out.fields
    start, end = _unquoted(data, nodes, fields[_PH])
    phase = byte_at(data, start) if end == start + 1 else 0
    args = fields[_ARGS] if _is_object(data, nodes, fields[_ARGS]) else _ABSENT
    if not (_IS_SPAN[phase] or _IS_FLOW[phase] or phase == _COUNTER):
        other = out.others[_next_row(out, output.OTHERS)]
        other["signature"], other["name"], other["args"] = signature, -1, -1
        if phase == _METADATA:
            other["name"] = intern(out.labels, data, *_raw(nodes, fields[_NAME]))
            other["args"] = intern(out.labels, data, *_raw(nodes, args))
        return True
    at = _number(data, nodes, fields[_TS], 3)
    duration = _number(data, nodes, fields[_DUR], 3) if phase == _COMPLETE else 0
    if not (-LATEST_NS < at < LATEST_NS and 0 <= duration < LATEST_NS):
        return False
    if phase == _COUNTER:
        return args != _ABSENT and _add_samples(data, out, args, signature, at)
    if _IS_FLOW[phase]:
        flow = out.flows[_next_row(out, output.FLOWS)]
        flow["at"], flow["signature"] = at, signature
        append(out.flow_ids, data, *_unquoted(data, nodes, fields[_ID]))
        return True
    if _IS_ASYNC[phase]:
        append(out.async_ids, data, *_unquoted(data, nodes, fields[_ID]))
    span = out.spans[_next_row(out, output.SPANS)]
    span["start"], span["duration"], span["signature"] = at, duration, signature
    span["name"] = intern(out.names, data, *_raw(nodes, fields[_NAME]))
    span["args"] = _add_args(data, out, args) if args else -1
    if args and is_odd:
        out.odd_args[_next_row(out, output.ODD_ARGS)] = span["args"]
    return True


@compiled(np.empty(0, np.uint8), 0, new_output(0))
def scan(data: Bytes, at: int, out: Output) -> tuple[int, int]:
    """Adds the events from `at` on to `out`, up to the first thing that is no event, and returns its start and end.

    The end is negative if that is not JSON, as in `parse`. The data must end in PADDING zeros.
    """
    nodes, fields = out.nodes, out.fields
    while True:
        start = skip_space(data, at)
        if byte_at(data, start) == COMMA:
            at = start + 1
            continue
        at, is_odd = parse(data, start, nodes)
        if at < 0 or byte_at(data, start) != OPEN_OBJECT:
            return start, at
        for field in range(FIRST_TEXT):
            fields[field] = _ABSENT
        node, length = 1, 0
        while node < _next(nodes, 0):
            field = key_code(data, *_key(nodes, node))
            if 0 <= field < FIRST_TEXT:
                fields[Word(field)] = node
            if 0 <= field < _SIGNATURE_FIELDS:
                length = _join(data, _raw(nodes, node), field, out.joined, length)
            node = _next(nodes, node)
        if fields[_PH]:
            # The member of `id2` is the id, and its key says whether that is local to the process.
            if _is_object(data, nodes, fields[_ID2]) and _next(nodes, fields[_ID2]) > fields[_ID2] + 1:
                fields[_ID] = fields[_ID2] + 1
                length = _join(data, _key(nodes, fields[_ID]), _ID2, out.joined, length)
            out.counts[output.EVENTS] += 1
            out.counts[output.DAMAGED] += not _add_event(
                data, out, intern(out.signatures, out.joined, 0, length), is_odd
            )
        elif node > 1:
            return start, at
