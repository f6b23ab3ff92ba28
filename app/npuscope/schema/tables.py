"""The tables that every format lands in.

Decoders give Unix nanoseconds, in any row order. Unknown is null, never 0, "N/A" or a sentinel.
Row numbers (`track`, `args`, `launch`, `operator`, `source`, `target`) count within the decoder's own part.
"""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from npuscope.columns.arrays import TEXT, as_column

COMPUTE, COMMUNICATION, OTHER = TASK_KINDS = ("compute", "communication", "other")

PMU_PREFIX = "pmu:"
"""Tasks take any number of float64 columns named this, then the vendor's CSV header: `pmu:aic_mac_time(us)`."""

CALL_STACK, INPUT_SHAPES, INPUT_TYPES = "Call stack", "Input Dims", "Input type"
"""Keys of a framework operator's `args`, as Chrome traces spell them."""

FRAMEWORK_OPERATOR = "cpu_op"
"""The `category` of a framework operator's slice."""


def _required(name: str, kind: pa.DataType) -> pa.Field:
    return pa.field(name, kind, nullable=False)


# One row per device run, without wrapper runs. Device lanes and `wait_ns` are derived from these.
TASKS = pa.schema(
    [
        _required("kind", TEXT),
        _required("name", TEXT),
        _required("start_ns", pa.int64()),
        _required("duration_ns", pa.int64()),
        ("device_id", pa.int32()),
        ("stream_id", pa.int64()),
        ("task_id", pa.int64()),
        ("context_id", pa.int64()),
        ("model_id", pa.int64()),
        ("global_task_id", pa.int64()),
        ("step", pa.int64()),  # only where the source states it; otherwise it is derived from STEPS
        ("task_type", TEXT),  # the core: AI_CORE, MIX_AIV, COMMUNICATION
        ("runtime_type", TEXT),  # the launch kind: KERNEL_AIVEC, EVENT_WAIT
        ("op_type", TEXT),
        ("op_state", TEXT),
        ("hf32_eligible", pa.bool_()),
        ("block_num", pa.int64()),
        ("mix_block_dim", pa.int64()),
        ("grid_dim", TEXT),  # "x,y,z"
        ("block_dim", TEXT),  # "x,y,z"
        ("input_formats", TEXT),  # "ND;FRACTAL_NZ", without the prefix FORMAT_
        ("input_data_types", TEXT),  # "FLOAT16;DT_BF16", as the vendor spells them
        ("input_shapes", TEXT),  # "8,128;;64", without quotes; an empty item is a scalar
        ("output_formats", TEXT),
        ("output_data_types", TEXT),
        ("output_shapes", TEXT),
        ("attr_info", TEXT),
        ("group", TEXT),  # a collective's group, which names its lane when it has no stream
        ("launch", pa.int32()),  # the SLICES row of the host call that launched it
        ("operator", pa.int32()),  # the SLICES row of the framework operator behind that call
        ("args", pa.int32()),
    ]
)

# Everything with a start and a length that is not a device task. Slices of one track may nest or cross.
SLICES = pa.schema(
    [
        _required("track", pa.int32()),
        _required("name", TEXT),
        _required("start_ns", pa.int64()),
        _required("duration_ns", pa.int64()),
        ("category", TEXT),
        ("args", pa.int32()),
    ]
)

# Blocks of JSON objects, written by `pack_args` and read by `Args`. An `args` column numbers the objects.
ARGS = pa.schema(
    [("rows", pa.int64()), ("text_bytes", pa.int64()), ("lengths", pa.large_binary()), ("text", pa.large_binary())]
)

# Arrows between two SLICES rows, such as an enqueue and its dequeue. Arrows to tasks are `launch` and `operator`.
FLOWS = pa.schema([_required("kind", TEXT), _required("source", pa.int32()), _required("target", pa.int32())])

# float64 is exact for byte counts, which stay far below 2^53.
COUNTERS = pa.schema([_required("track", pa.int32()), _required("at_ns", pa.int64()), _required("value", pa.float64())])

# The host's range of each marked step.
STEPS = pa.schema([_required("step", pa.int64()), _required("start_ns", pa.int64()), _required("end_ns", pa.int64())])

# On the node axis `end` is inclusive; on the time axis it is the instant of release.
LIFETIMES = pa.schema(
    [
        ("name", TEXT),
        _required("size_bytes", pa.int64()),
        ("start", pa.int64()),  # null: allocated before the capture
        ("end", pa.int64()),  # null: open-ended
        ("offset", pa.int64()),
        ("address", pa.uint64()),
        ("active_end", pa.int64()),  # when the allocator could reuse it
        ("node", TEXT),  # the graph node that owns the block
        ("padding_bytes", pa.int64()),
        ("pinned", pa.bool_()),  # live throughout, whatever `first_use` and `last_use` say
        ("first_use", pa.int64()),
        ("last_use", pa.int64()),
        ("branch", TEXT),  # blocks of different batch branches are never live together
    ]
)

# A pool's bytes from `at` until the next row.
TOTALS = pa.schema(
    [
        _required("at", pa.int64()),
        ("allocated_bytes", pa.int64()),
        ("reserved_bytes", pa.int64()),
        ("active_bytes", pa.int64()),
    ]
)


def build(schema: pa.Schema, columns: Mapping[str, Any]) -> pa.Table:
    """A table from numpy arrays (masked means null), Arrow arrays or lists. Columns left out are all null."""
    fields = [*schema, *(pa.field(name, pa.float64()) for name in columns if name.startswith(PMU_PREFIX))]
    if unknown := columns.keys() - {field.name for field in fields}:
        raise KeyError(f"not in the schema: {sorted(unknown)}")
    length = len(next(iter(columns.values()), ()))
    arrays = [
        as_column(columns[field.name], field.type) if field.name in columns else pa.nulls(length, field.type)
        for field in fields
    ]
    if holes := [
        field.name for field, array in zip(fields, arrays, strict=True) if array.null_count > 0 and not field.nullable
    ]:
        raise ValueError(f"nulls in required columns: {holes}")
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


# What is only ever read a row at a time is one MessagePack value, which holds any int64 or float.
GRAPHS = pa.schema(
    [
        ("name", TEXT),
        ("model", TEXT),
        ("file", TEXT),
        ("form", TEXT),
        ("node_count", pa.int64()),
        ("memory_size", pa.int64()),
        ("dynamic", pa.bool_()),
        ("sizes_are_estimates", pa.bool_()),
        ("parent_graph", pa.int32()),
        ("parent_node", pa.int32()),
        ("arena_graph", pa.int32()),  # the graph whose memory plan includes this one
        ("details", pa.large_binary()),
    ]
)
# In the order of the graphs, then of the file. A node's id is its position in its graph.
NODES = pa.schema(
    [
        ("graph", pa.int32()),
        ("name", TEXT),
        ("type", TEXT),
        ("topological_id", pa.int64()),
        ("stream_id", pa.int64()),
        ("step", pa.int64()),
        ("ports", pa.large_binary()),
        ("edges", pa.large_binary()),
        ("details", pa.large_binary()),
    ]
)


CHECKS = pa.schema(
    [
        ("graph", pa.int32()),
        ("code", TEXT),
        ("outcome", TEXT),
        ("examined", pa.int64()),
        ("reason", TEXT),
        ("finding_count", pa.int64()),
        ("omitted", pa.int64()),
        ("obstructed", pa.bool_()),
    ]
)
FINDINGS = pa.schema(
    [
        ("graph", pa.int32()),
        ("code", TEXT),
        ("severity", TEXT),
        ("node", TEXT),
        ("node_index", pa.int32()),
        ("node_type", TEXT),
        ("expected", pa.int64()),
        ("actual", pa.int64()),
        ("pool_graph", pa.int32()),  # the graph that its scope's pools carry; the JSON's `pool` counts among those
        ("json", pa.large_string()),  # the whole finding
    ]
)
