"""The one list of formats: how each is recognised and read, what it provides, and its priority."""

from collections.abc import Callable
from typing import NamedTuple

from npuscope.decoders import environment, profiler_info
from npuscope.decoders.csv import header as csv
from npuscope.decoders.csv.iterations import decode_iterations
from npuscope.decoders.csv.memory import decode_allocators, decode_modules, decode_static_plans, decode_usage
from npuscope.decoders.csv.tasks import decode_kernels, decode_task_times
from npuscope.decoders.database import read as database
from npuscope.decoders.file_names import exported
from npuscope.decoders.ge import identify as graph
from npuscope.decoders.ge.read import read_models
from npuscope.decoders.msprof import capture
from npuscope.decoders.msprof import identify as raw
from npuscope.decoders.snapshot import identify as snapshot
from npuscope.decoders.snapshot.read import decode_snapshot
from npuscope.decoders.summaries import identify as summary
from npuscope.decoders.summaries import read as summaries
from npuscope.decoders.trace import identify as trace
from npuscope.decoders.trace.read import decode_trace
from npuscope.schema.part import Part
from npuscope.schema.upload import DecodeContext, Files, UploadedFile
from npuscope.schema.vocabulary import Content, Role


class Format(NamedTuple):
    identify: Callable[[UploadedFile, bytes], str | None]
    """The kind of a file, from its first bytes. None if it is not of this format."""
    versions: Callable[[Files], list[Files]]
    """Picks its own from a run's files: one set for each time that they were exported, newest first."""
    decode: Callable[[Files, DecodeContext], Part]
    provides: set[Content | Role]
    """It is read only while the run lacks one of these. Whatever else it holds is then used too, if that is missing."""
    has_exact_times: bool = True


def _decode_graph(files: Files, context: DecodeContext) -> Part:
    return Part(files[0].name, models=read_models(files[0], context.limits))


TASKS, DETAILS, KERNEL_STEPS = Content.TASKS, Content.KERNEL_DETAILS, Content.KERNEL_STEPS
_ALLOCATORS = (csv.OPERATOR_MEMORY, csv.MEMORY_RECORD)

FORMATS = [
    Format(profiler_info.identify, exported(profiler_info.KIND), profiler_info.decode, {Content.SETTINGS}),
    Format(environment.identify, exported(environment.KIND), environment.decode, {Content.ENVIRONMENT}),
    Format(summary.identify, summaries.of_a_run, summaries.decode, {Content.TRANSFERS}),
    Format(database.identify, exported(database.OF_FRAMEWORK), database.decode, {TASKS, DETAILS, KERNEL_STEPS}),
    Format(trace.identify, exported(trace.KIND, by_msprof=False), decode_trace, {TASKS, Role.FRAMEWORK}),
    Format(csv.identify, exported(csv.KERNEL_DETAILS), decode_kernels, {DETAILS, KERNEL_STEPS}),
    Format(csv.identify, exported(csv.OP_SUMMARY), decode_kernels, {DETAILS}),
    Format(csv.identify, exported(*_ALLOCATORS, by_msprof=False), decode_allocators, {Content.FRAMEWORK_POOL}),
    Format(raw.identify, capture.with_records, capture.decode_capture, {TASKS, DETAILS}),
    Format(raw.identify, capture.with_framework_records, capture.decode_capture, {Role.FRAMEWORK}),
    Format(database.identify, exported(database.OF_MSPROF), database.decode, {TASKS, DETAILS}),
    Format(trace.identify, exported(trace.KIND, by_msprof=True), decode_trace, {TASKS}),
    # task_time can list the wrapper of a mixed kernel in the kernel's place.
    Format(csv.identify, exported(csv.TASK_TIME), decode_task_times, {TASKS}, has_exact_times=False),
    Format(csv.identify, exported(csv.ITERATIONS), decode_iterations, {Content.STEPS}),
    Format(csv.identify, exported(*_ALLOCATORS, by_msprof=True), decode_allocators, {Content.ENGINE_POOL}),
    Format(csv.identify, exported(csv.MODULE_MEMORY), decode_modules, {Role.MODULE_MEMORY}),
    Format(csv.identify, exported(csv.DEVICE_MEMORY), decode_usage, {Role.DEVICE_MEMORY}),
    Format(csv.identify, exported(csv.STATIC_PLAN), decode_static_plans, {Content.STATIC_PLANS}),
    Format(raw.identify, capture.with_static_plans, capture.decode_static_plans, {Content.STATIC_PLANS}),
    Format(raw.identify, capture.metadata_alone, capture.decode_metadata, {Content.SETTINGS, Content.CAPTURE_STATE}),
    Format(snapshot.identify, exported(snapshot.KIND), decode_snapshot, {Content.SNAPSHOT}),
    # Last, because a graph in protobuf form has no signature and is recognised by parsing it.
    Format(graph.identify, lambda files: [files] * files[0].kind.startswith("graph_"), _decode_graph, {Content.GRAPHS}),
]
"""The highest priority comes first."""
