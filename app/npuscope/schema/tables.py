"""Every table, declared once with its column docs.

Decoders fill the tables up to `FAILURES`, with Unix nanoseconds and in any row order. The importer adds the columns
that `STORED` lists, and counts times from the profile's origin. Unknown is null, never 0 or "N/A".
A row's id is its number.
"""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import pyarrow as pa

from npuscope.columns.arrays import TEXT, as_column

INT, ROW, REAL, FLAG, BYTES = pa.int64(), pa.int32(), pa.float64(), pa.bool_(), pa.large_binary()

PMU_PREFIX = "pmu:"
"""Tasks take any number of float64 columns named this, then the vendor's CSV header: `pmu:aic_mac_time(us)`."""
TRANSFER_PREFIX = "transfer:"
"""Decoded tasks also take the columns of `TRANSFERS` and `GROUP_KEYS` under this prefix, for the importer."""
TENSOR_COLUMNS = [f"{side}_{fact}" for side in ("input", "output") for fact in ("formats", "data_types", "shapes")]


def optional(name: str, kind: pa.DataType, doc: str = "") -> pa.Field:
    return pa.field(name, kind, metadata={"doc": doc} if doc else None)


def required(name: str, kind: pa.DataType, doc: str = "") -> pa.Field:
    return optional(name, kind, doc).with_nullable(False)


def _table(*columns: pa.Field, without: Sequence[str] = ()) -> pa.Schema:
    """A later column replaces an earlier one of its name."""
    return pa.schema({column.name: column for column in columns if column.name not in without}.values())


_NAMED_SPAN = required("name", TEXT), required("start_ns", INT), required("duration_ns", INT)
_ARGS = optional("args", ROW, "Its object in `args`.")

TASKS = _table(
    optional("kind", TEXT),
    *_NAMED_SPAN,
    optional("listed_as", TEXT, "A `Listing`, from which the importer decides `kind`."),
    optional("device_id", ROW),
    *(optional(name, INT) for name in ("stream_id", "task_id", "context_id", "model_id", "step")),
    optional("global_task_id", INT, "The vendor's id, which the runs of a static graph share."),
    optional("task_type", TEXT, "The core that ran it, such as `AI_CORE`."),
    optional("runtime_type", TEXT, "How it was launched, such as `KERNEL_AIVEC`."),
    optional("op_type", TEXT),
    optional("op_state", TEXT),
    optional("hf32_eligible", FLAG),
    optional("block_num", INT),
    optional("mix_block_dim", INT, "Blocks on the second kind of core."),
    optional("grid_dim", TEXT),  # "x,y,z"
    optional("block_dim", TEXT, "Threads in a block of a SIMT kernel."),  # "x,y,z"
    # One item for each tensor, as in "ND;FRACTAL_NZ", "FLOAT16;DT_BF16" and "8,128;;64". An empty shape is a scalar.
    *(optional(name, TEXT) for name in TENSOR_COLUMNS),
    optional("attr_info", TEXT),
    optional("group", TEXT, "The group of a collective, or the group whose communication a kernel does."),
    optional("launch", ROW, "The slice of the host call that launched it."),
    optional("launch_lead_ns", INT, "From its launch to its start, where the file has that instant but no call."),
    optional("operator", ROW, "The slice of the framework operator behind that call."),
    _ARGS,
)
TRANSFERS = _table(
    required("operation", TEXT, "Such as `Memcpy`, `Reduce_Inline` or `Notify_Wait`."),
    optional("plane", INT, "The parallel lane of the collective that it ran on."),
    optional("source", INT, "The position in the group of the rank that ran it."),
    optional("peer", INT, "The position in the group of the other rank."),
    optional("bytes", INT),
    optional("transport", TEXT, "The engine, such as `SDMA`."),
    optional("link", TEXT, "The wire, such as `HCCS`."),
    optional("is_payload", FLAG, "Whether an `RDMASend` posts data, and not a signal. A trace does not say."),
)
GROUP_KEYS = _table(
    optional("lane", INT, "Any number that a device's collectives of one group share with their pieces."),
    optional("group_hash", TEXT),
)
_OWNER = required("owner", INT)
_SUMMARY_SIZES = (
    optional("summary_bytes", INT, "What it moved between ranks, by its summary."),
    optional("summary_link_ns", INT, "The time of those transfers, summed over all planes."),
    optional("summary_transit_ns", INT, "Their time on the main plane alone."),
    optional("summary_rdma_bytes", INT, "The part of `summary_bytes` that went by RDMA."),
    optional("summary_rdma_ns", INT, "The part of `summary_link_ns` that RDMA took."),
    optional("summary_transfer_count", INT, "How many transfers it made."),
)
SUMMARY_CALLS = _table(_OWNER, optional("step", INT), *_NAMED_SPAN, optional("group_hash", TEXT), *_SUMMARY_SIZES)
SUMMARY_LINKS = _table(
    _OWNER,
    required("name", TEXT),
    optional("group_hash", TEXT),
    *(required(end, INT, "A position in the group, or a rank if `is_global`.") for end in ("source", "target")),
    required("is_global", FLAG, "Whether `source` and `target` are ranks of the job."),
    optional("transport", TEXT, "The wire, such as `HCCS`. `LOCAL` is a copy within the device."),
    required("bytes", INT),
    required("transfer_ns", INT, "The summed time of its transfers."),
)
SUMMARY_STEPS = _table(
    _OWNER,
    optional("step", INT),
    optional("device_id", ROW),
    *(optional(f"{part}_ns", INT) for part in ("computing", "communication", "overlap", "free", "preparing")),
)
SLICES = _table(
    required("track", ROW),
    *_NAMED_SPAN,
    optional("category", TEXT),
    optional("call_stack", TEXT, "A framework operator's frames as the file joins them, innermost first."),
    _ARGS,
)
# Blocks of JSON objects, written by `pack_args` and read by `Args`.
ARGS = _table(
    *(optional(name, INT) for name in ("rows", "text_bytes")), optional("lengths", BYTES), optional("text", BYTES)
)
FLOWS = _table(required("kind", TEXT), required("source", ROW, "A slice."), required("target", ROW, "A slice."))
# float64 is exact for byte counts, which stay far below 2^53.
COUNTERS = _table(required("track", ROW), required("at_ns", INT), required("value", REAL))
_STEP_RANGE = required("start_ns", INT), required("end_ns", INT)
STEPS = _table(
    required("step", INT),
    *_STEP_RANGE,
    optional("device_id", ROW, "The device that counted this iteration. Null for a range that the host marked."),
)
LIFETIMES = _table(
    optional("name", TEXT),
    required("size_bytes", INT),
    optional("start", INT, "Null if it was allocated before the capture."),
    optional("end", INT, "The last node at which it is live, or the time of release. Null if open-ended."),
    optional("offset", INT, "In a snapshot, its address less all lower addresses that no segment ever covers."),
    optional("address", pa.uint64(), "The run-time device address, in hex."),
    optional("active_end", INT, "When the allocator could use it again."),
    optional("node", TEXT, "The graph node that owns it."),
    optional("padding_bytes", INT),
    optional("pinned", FLAG, "Nothing else ever uses its bytes, so it counts as live throughout."),
    optional("first_use", INT),
    optional("last_use", INT),
    optional("branch", TEXT, "Its batch branch. Only one branch runs at a time."),
    optional(
        "call_stack", TEXT, "The code that allocated it, innermost frame first. Tables hold a frame on each line."
    ),
    optional("phase", TEXT, "Inferred from the stack: `forward`, `backward`, `optimizer` or `model`."),
    optional("kind", TEXT, "What it holds, such as `activations` or `optimizer_state`. Inferred from the stack."),
    optional("time_us", INT, "The Unix time of its allocation, if a snapshot records times."),
)
# A pool's bytes from `at` until the next row.
TOTALS = _table(required("at", INT), *(optional(f"{kind}_bytes", INT) for kind in ("allocated", "reserved", "active")))
# What an allocator took from the driver. An expandable segment has a row for each extent that it had.
SEGMENTS = _table(
    required("address", pa.uint64(), "The device address, in hex."),
    required("size_bytes", INT),
    optional("start", INT, "The entry from which it has this extent. Null if that is older than the history."),
    optional("end", INT, "The entry that releases or resizes it. Null if it lasts to the dump."),
    optional("stream", INT, "Only requests of this stream can use it."),
    required("small", FLAG, "It serves only requests of up to 1 MiB. Any other segment serves only larger ones."),
    required("expandable", FLAG),
    required("private", FLAG, "It belongs to a private pool, such as a captured graph's."),
)
FAILURES = _table(
    required("at", INT, "The entry or time at which the allocator ran out of memory."),
    required("size_bytes", INT, "What was asked for."),
    optional("device_free_bytes", INT, "What the driver had left."),
    optional("stream", INT),
    optional("call_stack", TEXT, "The code that asked, innermost frame first. Tables hold a frame on each line."),
)

# What is only ever read a row at a time is one MessagePack value, which holds any int64 or float.
GRAPHS = _table(
    *(required(name, TEXT) for name in ("name", "model", "file", "form")),
    required("path", TEXT, "Its file's path in the upload."),
    required("label", TEXT, "Its name, with its file or id if another graph has that name too."),
    optional("node_count", INT, "Null for an .om2 package that lacks its graph."),
    optional("memory_size", INT, "The arena size that the model declares. Null for subgraphs and dumps."),
    optional("dynamic", FLAG, "Whether memory is allocated at run time, so that offsets mean nothing."),
    required("sizes_are_estimates", FLAG, "True for atc JSON, which records no sizes or workspaces."),
    optional("parent_graph", ROW),
    optional("parent_node", ROW, "The node of the parent graph that calls this one."),
    required("arena_graph", ROW, "The graph whose memory plan includes this one."),
    required("details", BYTES),
)
# In the order of the graphs, then of the file. A node's id is its position in its graph.
NODES = _table(
    required("graph", ROW),
    *(required(name, TEXT) for name in ("name", "type")),
    *(optional(name, INT) for name in ("topological_id", "stream_id")),
    required("step", INT, "Its place on the node axis of the graph's pool."),
    *(required(name, BYTES) for name in ("ports", "edges", "details")),
)
# By graph, arena and lifetime. A graph's weights and variables follow the members of its blocks.
TENSORS = _table(
    required("name", TEXT, "`node:port`, or `node:workspace index`."),
    required("role", TEXT, "What its block is for: a model `input` or `output`, a `weight`, and so on."),
    optional("arena", ROW, "The position of its pool among those of `pool_graph`."),
    optional("lifetime", ROW, "Its block, among the lifetimes of its pool. Null for a weight or variable."),
    optional("space", TEXT, "The address space that `offset` counts in."),
    optional("offset", INT),
    optional("size_bytes", INT),
    required("pool_graph", ROW, "The graph whose memory plan includes it."),
    required("graph", ROW),
    required("node", ROW, "The id of the node that holds or writes it, in its graph."),
    required("node_type", TEXT),
    optional("reader", TEXT, "The first node that reads it."),
    *(optional(name, TEXT) for name in ("data_type", "format")),
    optional("shape", TEXT, "Its storage shape, as in `1,3,224,224`."),
    optional("format_padding_bytes", INT, "The zeros that fill the blocks of its format."),
)
# One row for each tensor that a change touches, in the order of its edits.
SAVINGS = _table(
    required("graph", ROW, "The graph whose arena would shrink."),
    required("code", TEXT, "The advice that describes the change."),
    required("saving_bytes", INT, "For the whole change. Every row of one graph and code repeats it."),
    required("arena_bytes", INT, "The size of the arena now."),
    required("is_replanned", FLAG, "False if the saving is only the fall of the peak."),
    optional("kind", TEXT, "Which of the advice's remedies applies."),
    optional("lifetime", ROW),
    *(optional(name, TEXT) for name in ("name", "node")),
    optional("size_bytes", INT),
    optional("new_size_bytes", INT, "What it would take at the peak."),
    optional("target", TEXT, "The data type, format or node that the remedy names."),
)
CHECKS = _table(
    required("graph", ROW),
    *(required(name, TEXT) for name in ("code", "outcome")),
    required("examined", INT),
    optional("reason", TEXT),
    *(required(name, INT) for name in ("finding_count", "omitted")),
    required("obstructed", FLAG),
)
FINDINGS = _table(
    required("graph", ROW),
    *(required(name, TEXT) for name in ("code", "severity")),
    optional("node", TEXT),
    optional("node_index", ROW),
    optional("node_type", TEXT),
    *(optional(name, INT) for name in ("expected", "actual")),
    required("json", pa.large_string(), "The whole finding. Its `pool` counts among those of its graph's plan."),
)

_ID, _RUN, _POOL = required("id", ROW), required("run", ROW), required("pool", ROW)
_IN_GROUP = (
    required("operation", TEXT, "The type of collective, such as `allReduce`."),
    required("process_group", ROW, "Its row in `process_groups`."),
)
STORED = {
    # By start.
    "tasks": _table(
        *TASKS,
        required("kind", TEXT, "`compute` for a kernel, `communication` for a collective, or `other`."),
        _RUN,
        optional("rank", ROW),
        optional("wait_ns", INT, "Since the device's previous kernel or collective ended, on any stream."),
        optional("limiting_pipe", TEXT, "Its busiest pipe, such as `aic_mte2`."),
        optional("pipe_ratio", REAL, "How busy that pipe was, from 0 to 1."),
        required("is_computing", FLAG, "True for a kernel, unless it only drives a collective."),
        required("slice", ROW, "Its slice on the timeline."),
        optional("link", ROW, "The innermost slice of the program's thread behind it. Its chain starts there."),
        optional("forward", ROW, "For a backward task, the slice of its forward operator."),
        optional("is_backward", FLAG, "Whether autograd's backward pass launched it. Null if nothing links to it."),
        optional("framework_operator", TEXT, "The outermost operator around its launch, such as `aten::linear`."),
        optional("inner_operator", TEXT, "The innermost one, such as `aten::addmm`."),
        optional("module", TEXT, "The path of `nn.Module`s around its launch, or around its forward operator."),
        optional("source", TEXT, "The innermost line outside PyTorch that led to it, or to its forward operator."),
        optional("user_range", TEXT, "The innermost `record_function` or MSTX range around its launch."),
        optional("flops", INT, "Counted from its shapes. A multiply-add is 2. Null where the count is unknown."),
        optional("tensor_bytes", INT, "The size of its inputs and outputs, if it has `flops`."),
        optional("peak_flops_per_second", INT, "The most that its chip can do with its data type."),
        optional("utilisation", REAL, "Its FLOPs over those that the peak allows in its time, from 0 to 1."),
        without=["listed_as"],
    ),
    # The small tasks that collectives run as.
    "transfers": _table(
        _ID,
        required("task", ROW),
        optional("call", ROW, "Its collective on this device, in `/collective-calls`."),
        *TRANSFERS,
    ),
    # One row for each collective on each device, by run, device and start.
    "communication_calls": _table(
        _RUN,
        optional("device_id", ROW),
        optional("step", INT),
        *_NAMED_SPAN,
        optional("task", ROW, "Null if only a summary has it."),
        required("slice", ROW),
        *_IN_GROUP,
        *_SUMMARY_SIZES,
    ),
    "summary_links": _table(_RUN, *_IN_GROUP, *SUMMARY_LINKS, without=["owner", "name", "group_hash"]),
    "summary_steps": _table(_RUN, *SUMMARY_STEPS, without=["owner"]),
    # By track, depth and start. Each task has one too.
    "slices": _table(
        *SLICES,
        required("depth", ROW, "The row of its track that it is drawn in."),
        optional("parent", ROW, "The innermost slice of its track that encloses it."),
        required("uncrossed_ns", INT, "Its duration, up to the start of the first slice that crosses its end."),
        optional("stack", ROW),
        optional("task", ROW, "Its id in `/tasks`, if it is a device task."),
        without=["call_stack"],
    ),
    "stacks": _table(_ID, required("frames", pa.list_(ROW), "Innermost first.")),
    "frames": _table(_ID, required("name", pa.string(), "A file, a line and a function.")),
    "args": ARGS,
    "flows": FLOWS,
    "counters": COUNTERS,
    "steps": _table(
        *STEPS,
        _RUN,
        optional("found_by", TEXT, "`marker` or `repetition`. Null for a step that the capture marks itself."),
        optional("marker", TEXT, "How the names of the slices that open the steps begin."),
        optional("phase", TEXT, "`prefill`, `decode` or `mixed`, where the marker says so."),
        optional("is_regular", FLAG, "Whether a step found by repetition runs the usual kernels."),
    ),
    "periods": _table(
        _RUN,
        optional("device_id", ROW),
        optional("step", INT, "Null for the whole work of a device that has no steps."),
        *_STEP_RANGE,
        required("has_lead_in", FLAG, "False if the time before its first task is unknown."),
    ),
    "settings": _table(_RUN, required("name", pa.string(), "An environment variable."), required("value", pa.string())),
    "lifetimes": _table(*LIFETIMES, _POOL),
    "totals": _table(*TOTALS, _POOL),
    "memory_segments": _table(*SEGMENTS, _POOL),
    "failed_requests": _table(*FAILURES, _POOL),
    "graphs": GRAPHS,
    "nodes": NODES,
    "tensors": TENSORS,
    "savings": SAVINGS,
    "checks": CHECKS,
    "findings": FINDINGS,
}
"""The tables of a stored profile. Those with few rows are declared as structs, in `rows.py`."""

_PREFIXED = {(name := TRANSFER_PREFIX + one.name): optional(name, one.type) for one in (*TRANSFERS, *GROUP_KEYS)}
EMPTY = {name: schema.empty_table() for name, schema in STORED.items()}


def build(schema: pa.Schema, columns: Mapping[str, Any] | pa.Table) -> pa.Table:
    """A table from numpy arrays (masked means null), Arrow arrays or lists. Columns left out are all null."""
    given = dict(zip(columns.column_names, columns.columns, strict=True)) if isinstance(columns, pa.Table) else columns
    fields = [*schema, *(optional(name, REAL) for name in given if name.startswith(PMU_PREFIX))]
    fields += [field for name, field in _PREFIXED.items() if name in given]
    if unknown := given.keys() - {field.name for field in fields}:
        raise KeyError(f"not in the schema: {sorted(unknown)}")
    length = len(next(iter(given.values()), ()))
    nulls = cache(partial(pa.nulls, length))  # The empty columns of one type share their memory.
    arrays = {
        field: as_column(given[field.name], field.type) if field.name in given else nulls(field.type)
        for field in fields
    }
    if holes := [field.name for field, array in arrays.items() if array.null_count and not field.nullable]:
        raise ValueError(f"nulls in required columns: {holes}")
    return pa.Table.from_arrays(list(arrays.values()), schema=pa.schema(fields))
