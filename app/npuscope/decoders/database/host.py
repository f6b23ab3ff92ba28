"""The host side of an exported database: framework calls, CANN calls, user ranges, steps and the links between them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.columns.arrays import (
    TEXT,
    Ints,
    json_objects,
    matches,
    null_where,
    numbers,
    repeated_text,
    take,
    text,
    with_columns,
    within,
)
from npuscope.columns.joins import distinct_rows, row_of, spread
from npuscope.columns.sorting import first_of_group
from npuscope.decoders import fields
from npuscope.decoders.autograd import function_sequences
from npuscope.decoders.database.labels import Labels
from npuscope.decoders.database.sqlite import Columns, Database, Rows
from npuscope.decoders.fields import UNNAMED
from npuscope.schema import tables
from npuscope.schema.args import pack_args
from npuscope.schema.part import Part, merge_parts
from npuscope.schema.report import Report
from npuscope.schema.rows import track_with_role
from npuscope.schema.vocabulary import (
    DEQUEUE,
    ENQUEUE,
    FORWARD_TO_BACKWARD,
    FRAMEWORK_OPERATOR,
    INPUT_SHAPES,
    INPUT_TYPES,
    PYTHON_FRAME,
    SEQUENCE_NUMBER,
    TASK_QUEUE,
    Role,
)

_CALL: Columns = {"startNs": "time", "endNs": "time", "globalTid": "integer", "connectionId": "integer"}
_NAMED_CALL: Columns = {**_CALL, "name": "integer", "type": "integer"}
TABLES: dict[str, Columns] = {
    "PYTORCH_API": {
        **_NAMED_CALL,
        "inputShapes": "integer",
        "inputDtypes": "integer",
        "callchainId": "integer",
        "sequenceNumber": "integer",
    },
    "PYTORCH_CALLCHAINS": {"id": "integer", "stack": "integer", "stackDepth": "integer"},
    "CONNECTION_IDS": {"id": "integer", "connectionId": "integer"},
    "CANN_API": _NAMED_CALL,
    "MSTX_EVENTS": {**_CALL, "message": "integer"},
    "GC_RECORD": _CALL,
    "STEP_TIME": {"id": "integer", "startNs": "time", "endNs": "time"},
}

_OPERATOR, _QUEUE, _FRAME, _MARK = 50001, 50002, 50003, 50004
_CATEGORIES = (FRAMEWORK_OPERATOR, ENQUEUE, DEQUEUE, PYTHON_FRAME, "mstx")


@dataclass
class Links:
    """Connection ids, each with a row of the slices."""

    ids: pa.Array
    slices: Ints

    def of(self, connections: pa.Array) -> pa.Array:
        # Host calls far outnumber tasks, so the tasks' ids are hashed, not the calls'.
        asked = np.flatnonzero(numbers(pc.is_in(self.ids, connections)))
        return take(pa.array(self.slices[asked]), row_of(self.ids.take(asked), fields.valid_id(connections)))


@dataclass
class Host:
    part: Part
    launches: Links
    operators: Links
    user_ranges: Links


def read_host(database: Database, labels: Labels, report: Report) -> Host:
    calls = timed(database.read("PYTORCH_API"), report)
    names = labels(calls["name"])
    framework = _lanes(Role.FRAMEWORK, calls, names, _framework_categories(calls, names))
    args, framework.args = _operator_args(calls, names, labels)
    stacks = _call_stacks(calls, database.read("PYTORCH_CALLCHAINS"), labels)
    framework.slices = tables.build(tables.SLICES, with_columns(framework.slices, args=args, call_stack=stacks))
    connections = database.read("CONNECTION_IDS")
    cann = timed(database.read("CANN_API"), report)
    marks = database.read("MSTX_EVENTS")
    marks = timed(marks | {"endNs": pc.coalesce(marks["endNs"], marks["startNs"])}, report)
    pauses = timed(database.read("GC_RECORD"), report)
    collecting = repeated_text("GC", len(pauses["startNs"]))
    part = merge_parts(
        [
            framework,
            _lanes(Role.CANN, cann, labels(cann["name"]), labels(cann["type"], "ENUM_API_TYPE")),
            _lanes(Role.USER_RANGES, marks, labels(marks["message"]), repeated_text("mstx", len(marks["message"]))),
            _lanes(Role.GARBAGE_COLLECTION, pauses, collecting, collecting),
        ]
    )
    first_call, first_mark = len(names), len(names) + len(cann["name"])
    launching = pa.concat_arrays([cann["connectionId"], marks["connectionId"]])
    owners = row_of(calls["connectionId"], connections["id"])
    owned = pa.array(owners >= 0)
    links = Links(connections["connectionId"].filter(owned), owners[owners >= 0])
    part.flows, operators = _flows_and_operators(calls, links, launching)
    steps = timed(database.read("STEP_TIME"), report)
    marked = pa.table({"step": steps["id"], "start_ns": steps["startNs"], "end_ns": steps["endNs"]})
    part.steps = tables.build(tables.STEPS, marked.drop_null())
    return Host(
        part,
        launches=Links(launching, first_call + np.arange(len(launching))),
        operators=operators,
        user_ranges=Links(marks["connectionId"], first_mark + np.arange(len(marks["message"]))),
    )


def timed(rows: Rows, report: Report) -> Rows:
    """The rows that have a start, and an end no earlier."""
    starts = numbers(rows["startNs"])
    sound = (starts >= 0) & (numbers(rows["endNs"]) >= starts)
    report.note("untimed-row", (~sound).sum())
    return rows if sound.all() else {name: column.filter(pa.array(sound)) for name, column in rows.items()}


def _lanes(role: Role, calls: Rows, names: pa.Array, categories: pa.Array) -> Part:
    threads = pc.dictionary_encode(calls["globalTid"].fill_null(0))
    owners = [divmod(thread % (1 << 64), 1 << 32) for thread in threads.dictionary.to_pylist()]
    several = len({pid for pid, _ in owners}) > 1
    tracks = [
        track_with_role(role, f"Thread {tid} of process {pid}" if several else f"Thread {tid}") for pid, tid in owners
    ]
    columns = {
        "track": threads.indices,
        "name": fields.named(names),
        "start_ns": calls["startNs"],
        "duration_ns": pc.subtract(calls["endNs"], calls["startNs"]),
        "category": categories,
    }
    return Part("", tracks=tracks, slices=tables.build(tables.SLICES, columns))


def _framework_categories(calls: Rows, names: pa.Array) -> pa.Array:
    types = numbers(calls["type"], _OPERATOR)
    codes = np.select([types == _QUEUE, types == _FRAME, types == _MARK], [1, 3, 4], 0).astype(np.int32)
    return text(codes + ((codes == 1) & matches(names, "^Dequeue")), _CATEGORIES)


def _flows_and_operators(calls: Rows, links: Links, launching: pa.Array) -> tuple[pa.Table, Links]:
    """A connection id leads from an operator to a CANN call, or is shared by two framework calls."""
    is_queue = numbers(calls["type"])[links.slices] == _QUEUE
    ids, starts = numbers(links.ids), numbers(calls["startNs"])[links.slices]
    to_cann = ~is_queue & (row_of(launching, links.ids) >= 0)
    shared = np.flatnonzero(~to_cann & (ids >= 0))
    order = shared[np.lexsort((starts[shared], ids[shared], is_queue[shared]))]
    sources, targets = order[:-1], order[1:]
    paired = (ids[sources] == ids[targets]) & (is_queue[sources] == is_queue[targets])
    sources, targets = sources[paired], targets[paired]
    flows = {
        "kind": text(is_queue[sources].astype(np.int32), [FORWARD_TO_BACKWARD, TASK_QUEUE]),
        "source": links.slices[sources],
        "target": links.slices[targets],
    }
    return tables.build(tables.FLOWS, flows), Links(links.ids.filter(pa.array(to_cann)), links.slices[to_cann])


_FRAME_SEPARATOR = ";\r\n"


def _operator_args(calls: Rows, names: pa.Array, labels: Labels) -> tuple[pa.Array, pa.Table]:
    """Each call's row in ARGS, and that table."""
    shapes, types = labels(calls["inputShapes"]), labels(calls["inputDtypes"])
    # Some releases of torch_npu fill each of the two columns with the other's values.
    if matches(types, r"^[\d,;\s]*$").sum() > matches(shapes, r"^[\d,;\s]*$").sum():
        shapes, types = types, shapes
    sequences = function_sequences(names, numbers(calls["sequenceNumber"]))
    columns = {INPUT_SHAPES: shapes, INPUT_TYPES: types, SEQUENCE_NUMBER: within(sequences)}
    described = np.flatnonzero(numbers(shapes.is_valid()) | numbers(types.is_valid()) | (sequences >= 0))
    combination, firsts = distinct_rows(numbers(shapes)[described], numbers(types)[described], sequences[described])
    rows = np.full(len(shapes), -1, np.int32)
    rows[described] = combination
    objects = json_objects({key: column.take(described[firsts]) for key, column in columns.items()})
    return null_where(rows, rows < 0), pack_args(objects)


def _call_stacks(calls: Rows, frames: Rows, labels: Labels) -> pa.Array:
    """Each call's stack as text. Every call has a chain of frames of its own, so equal chains are found by a hash."""
    ids, depths, lines = (numbers(frames[name]) for name in ("id", "stackDepth", "stack"))
    if not len(ids):
        return pa.nulls(len(calls["callchainId"]), TEXT)
    steps = np.diff(ids)
    if not ((steps > 0) | ((steps == 0) & (np.diff(depths) >= 0))).all():
        order = np.lexsort((depths, ids))
        ids, depths, lines = ids[order], depths[order], lines[order]
    begins = np.flatnonzero(first_of_group(ids))
    codes, examples = distinct_rows(np.add.reduceat(_scrambled(lines, depths), begins))

    lengths = np.diff(begins, append=len(ids))[examples]
    offsets = np.append(0, np.cumsum(lengths))
    chain, depth = spread(lengths)
    texts = labels(pa.array(lines[begins[examples][chain] + depth])).cast(pa.large_string()).fill_null(UNNAMED)
    joined = pc.binary_join(
        pa.LargeListArray.from_arrays(offsets, texts), pa.scalar(_FRAME_SEPARATOR, pa.large_string())
    )
    return take(text(codes, joined), row_of(pa.array(ids[begins]), calls["callchainId"]))


def _scrambled(lines: Ints, depths: Ints) -> Ints:
    """64 well-mixed bits per frame, so that two different chains do not add up alike."""
    mixed = ((depths << 40) + lines + 1).view(np.uint64)
    for factor in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed *= np.uint64(factor)
        mixed ^= mixed >> np.uint64(31)
    return mixed.view(np.int64)
