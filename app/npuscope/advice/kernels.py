"""Selects kernels by type, shape and length, for the kernel rules."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from npuscope.advice.cases import Costs
from npuscope.advice.devices import devices_of
from npuscope.columns.arrays import Ints, Mask, matches, numbers
from npuscope.columns.joins import distinct_rows, find, lookup
from npuscope.schema.json_values import Row
from npuscope.schema.tables import TENSOR_COLUMNS
from npuscope.services.operators import labels
from npuscope.services.tasks import with_lists
from npuscope.storage.profile import Profile

LONG_NS = 20_000
"""A shorter kernel is mostly its own start-up, so its use of the hardware says little."""

MATMULS = r"(Batch)?MatMul(V\d)?|(Weight)?QuantBatchMatmul(V\d)?|GroupedMatmul"
CUBE_TYPES = rf"{MATMULS}|Conv[23]D(V\d)?(Backprop(Input|Filter)(V\d)?|Transpose(V\d)?)?"
LAYOUT_TYPES, CAST_TYPES = "TransData|TransposeD?", "Cast"
COPY_TYPES = "TensorMove|SliceD?|StridedSliceD?|AsStrided|ViewCopy|ConcatD"


def of_type(profile: Profile, types: str) -> Mask:
    """`types` is a regular expression. Where a type was read from a name, a scope and a number can surround it."""
    return matches(labels(profile, "type"), rf"^(.*/)?({types})(\d*|-op\d+)$")


def kernels_where(profile: Profile, wanted: Mask, least_ns: int = 0) -> Ints:
    kernels = devices_of(profile).kernels
    rows = kernels[wanted[kernels]]
    return rows[profile.numbers("tasks", "duration_ns")[rows] >= least_ns]


def kernel_costs(
    profile: Profile,
    rows: Ints,
    parts: NDArray[np.float64] | None = None,
    detail: Callable[[int], str | None] | None = None,
    names: pa.Array | None = None,
) -> Costs:
    """The kernels' durations, or a part of each. `detail` describes one task, and by default gives its shapes."""
    durations = profile.numbers("tasks", "duration_ns")[rows]
    return Costs(
        device=devices_of(profile).of_task[rows],
        ns=durations if parts is None else np.rint(durations * parts).astype(np.int64),
        task=rows,
        slice=profile.numbers("tasks", "slice")[rows],
        name=labels(profile, "type").take(rows) if names is None else names,
        detail=detail or (lambda task: shapes_of(profile, task)),
        by_shape=names is None,
    )


def tensors_of(profile: Profile, task: int) -> Row:
    return _tensors(profile, np.array([task]))[0]


def shapes_of(profile: Profile, task: int) -> str | None:
    """Of its first two inputs."""
    tensors = tensors_of(profile, task)
    inputs = zip(tensors["input_data_types"] or [], (tensors["input_shapes"] or [])[:2], strict=False)
    return ", ".join(f"{kind.removeprefix('DT_').lower()} {shape}" for kind, shape in inputs if shape) or None


def with_tensors(profile: Profile, rows: Ints, test: Callable[[Row], object]) -> Ints:
    """The rows whose tensors pass the test, which sees each distinct set of formats, types and shapes once."""
    codes, examples = distinct_rows(*(profile.numbers("tasks", column)[rows] for column in TENSOR_COLUMNS))
    return rows[np.array([bool(test(tensors)) for tensors in _tensors(profile, rows[examples])], np.bool_)[codes]]


def _tensors(profile: Profile, rows: Ints) -> list[Row]:
    return [with_lists(row) for row in profile.tables["tasks"].select(TENSOR_COLUMNS).take(rows).to_pylist()]


def stated(profile: Profile, column: str) -> Ints:
    """What the capture states about each device, or 0."""
    known, devices = profile.tables["devices"], devices_of(profile)
    rows = find((numbers(known["run"]), numbers(known["id"])), (devices.run, devices.device_id))
    return lookup(numbers(known[column], 0), rows, 0)
