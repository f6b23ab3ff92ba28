"""Decides what decoded facts mean, the same way for every format: kinds, cores, steps, counters and pools."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from npuscope.columns.arrays import (
    Ints,
    Mask,
    contiguous,
    equals,
    first_known,
    matches,
    matching,
    numbers,
    relabel,
    take,
    text,
    with_columns,
)
from npuscope.columns.groups import group_by
from npuscope.importer.clock import spans
from npuscope.importer.counters import named_counters
from npuscope.schema import tables
from npuscope.schema.part import Part, Pool
from npuscope.schema.report import Report
from npuscope.schema.vocabulary import COLLECTIVE_CORE, GRAPH_ENGINE, PYTORCH, TASK_KINDS, WORKSPACE, Listing

_KERNEL_TYPE = r"^(KERNEL_.*|AI_?(CORE|CPU|VECTOR_CORE|V)(_SQE)?|AIC_SQE|MIX_AI[CV]|DSA(_SQE)?|DVPP|FFTS_PLUS)$"
_UNKNOWN_TYPE = "Other"
"""Exports of early 2024 give this type to nearly every task. Only the name then tells a kernel from a copy."""
_NAMED_LIKE_A_TYPE = r"^[A-Z][A-Z0-9]*(_[A-Z0-9]+)+$"
_NOT_A_KERNEL_TYPE = ("WRITE_BACK", "INVALID", "HCCL_AI_CPU", "HCCL", COLLECTIVE_CORE)
_CORES = ("AI_VECTOR_CORE", "MIX_AIC", "MIX_AIV", "AI_CPU", "DSA_SQE", "DVPP")
"""Launch types that name a core. AI_CORE does not, because task logs give it to vector kernels too."""
_GPU_COLLECTIVE = r"(?i)^((void )?(nccl|rccl|mscc?l)\w*Kernel|nccl)"
_STEP_MARK = r"(?:^|::)ProfilerStep#(?P<step>[0-9]{1,15})$"
_ITERATION = r"^Iteration (?P<step>[0-9]{1,15})$"
_POOL_NAMES = {PYTORCH: "PyTorch", GRAPH_ENGINE: "GE", WORKSPACE: "Workspace"}


def normalise(part: Part, report: Report | None = None) -> Part:
    marks = _marked_steps(part, report or Report())
    # A framework's own steps number the run, in place of the iterations that the device counted.
    tasks = with_columns(part.tasks, step=pa.nulls(len(part.tasks), tables.INT)) if len(marks) else part.tasks
    tracks, counters = named_counters(part)
    steps = part.steps if len(part.steps) else marks if len(marks) else _iterations(part)
    pools = list(map(_named_pool, part.pools))
    return replace(part, tasks=with_kinds(tasks), steps=steps, tracks=tracks, counters=counters, pools=pools)


def with_kinds(tasks: pa.Table) -> pa.Table:
    """The tasks with their `kind`, and with the core in `task_type` wherever the file shows it."""
    names, listing, launch_types = tasks["name"], tasks["listed_as"], contiguous(tasks["runtime_type"])
    cores = relabel(tasks["task_type"], lambda labels: pc.replace_substring_regex(labels, "^HCCL$", COLLECTIVE_CORE))
    # A collective runs as tasks that have its name, or as one kernel on the vector cores. Those are not the collective.
    is_vector_piece = matches(names, "AivKernel$")
    has_collective_name = matches(names, "^hcom_") & ~matches(names, "AicpuKernel$")
    communicates = equals(cores, COLLECTIVE_CORE) | has_collective_name | matches(names, _GPU_COLLECTIVE)
    is_work = equals(listing, Listing.KERNEL_OR_COLLECTIVE)
    is_collective = equals(listing, Listing.COLLECTIVE) | (is_work & communicates & ~is_vector_piece)

    is_kernel = is_work | equals(listing, Listing.KERNEL) | (numbers(listing.is_null()) & _logged_as_kernel(tasks))
    is_kernel &= ~(
        is_vector_piece | has_collective_name | equals(first_known(cores, launch_types), *_NOT_A_KERNEL_TYPE)
    )
    shown_cores = take(launch_types, np.where(is_kernel & equals(launch_types, *_CORES), np.arange(len(tasks)), -1))
    cores = first_known(
        text(np.where(equals(listing, Listing.COLLECTIVE), 0, -1), [COLLECTIVE_CORE]), cores, shown_cores
    )
    kinds = text(np.where(is_collective, 1, np.where(is_kernel, 0, 2)), TASK_KINDS)
    return tables.build(tables.TASKS, with_columns(tasks, kind=kinds, task_type=cores))


def _logged_as_kernel(tasks: pa.Table) -> Mask:
    """In a task log, a task with no operator behind it is named after its type. The vendor does not count those."""
    names, types = tasks["name"], contiguous(tasks["runtime_type"])
    is_named = ~matching(names, lambda labels: pc.is_in(labels, types.dictionary))
    is_unknown = equals(types, _UNKNOWN_TYPE) & ~matches(names, _NAMED_LIKE_A_TYPE)
    return is_named & (matches(types, _KERNEL_TYPE) | is_unknown)


def _numbered(part: Part, pattern: str) -> tuple[pa.Table, Ints, Ints]:
    """The slices whose name gives a step, their steps, and their devices or -1."""
    names = contiguous(part.slices["name"])
    step_of_name = numbers(pc.struct_field(pc.extract_regex(names.dictionary, pattern), 0).cast(tables.INT))
    rows = np.flatnonzero((step_of_name >= 0).take(numbers(names)))
    marks, devices = part.slices.take(rows), numbers(pa.array([track.device_id for track in part.tracks], tables.INT))
    return marks, step_of_name[numbers(names)[rows]], devices[numbers(marks["track"])]


def _iterations(part: Part) -> pa.Table:
    """msprof draws each iteration that a device counted on that device's Step Trace lane."""
    marks, steps, devices = _numbered(part, _ITERATION)
    ranges = dict(zip(("start_ns", "end_ns"), spans(marks), strict=True))
    found = tables.build(tables.STEPS, {"step": steps, "device_id": np.maximum(devices, 0), **ranges})
    return found.filter((devices >= 0) | equals(marks["category"], "Iteration Time"))


def _marked_steps(part: Part, report: Report) -> pa.Table:
    """Kineto repeats each step's slice on the GPU's lanes. The step is the host's."""
    marks, steps, devices = _numbered(part, _STEP_MARK)
    is_host = devices < 0
    is_host &= ~equals(marks["category"], "gpu_user_annotation")
    starts, durations = (numbers(marks[name])[is_host] for name in ("start_ns", "duration_ns"))
    on_a_track = group_by(numbers(marks["track"])[is_host], steps[is_host])
    if (on_a_track.maxima(starts) > on_a_track.minima(starts + durations)).any():
        report.note("repeated-steps")
        return tables.STEPS.empty_table()
    same = group_by(steps[is_host])
    ranges = {"start_ns": same.minima(starts), "end_ns": same.maxima(starts + durations)}
    return tables.build(tables.STEPS, {"step": same.minima(steps[is_host]), **ranges}).sort_by("step")


def _named_pool(pool: Pool) -> Pool:
    if (allocator := pool.info.allocator) is None:
        return pool
    return replace(pool, info=replace(pool.info, name=f"{_POOL_NAMES.get(allocator, allocator)} allocator"))
