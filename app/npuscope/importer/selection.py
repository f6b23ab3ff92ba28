"""Decodes one profiled process. Its folder holds the same events up to four times, and each kind is used once."""

import pyarrow as pa

from npuscope.decoders import kinds
from npuscope.decoders.csv import memory
from npuscope.decoders.csv.tasks import read_kernels, read_task_times
from npuscope.decoders.database.read import decode_databases
from npuscope.decoders.file_names import named_rank, written_by_msprof
from npuscope.decoders.memory_rows import has_framework_pool
from npuscope.decoders.msprof import identify as raw
from npuscope.decoders.msprof.capture import decode_capture
from npuscope.decoders.profiler_info import ProfilerInfo, read_profiler_info
from npuscope.decoders.trace.identify import KIND as TRACE
from npuscope.decoders.trace.read import decode_trace
from npuscope.errors import BadInput
from npuscope.importer import combine
from npuscope.importer.grouping import is_raw
from npuscope.importer.readings import Reader, Reading
from npuscope.importer.task_details import join_tasks, kernels_of
from npuscope.schema.part import MODULE, WHOLE_DEVICE, Part, merge_parts
from npuscope.schema.upload import DecodeContext, Source, UploadedFile

_MOST_CAUSES = 5


def decode_run(source: Source, context: DecodeContext) -> Part:
    """Raises BadInput only if nothing in the run can be read."""
    return _Run(source, context).decode()


class _Run:
    """Tries the routes from the richest down, and each only while something that it could give is missing."""

    def __init__(self, source: Source, context: DecodeContext) -> None:
        self._source, self._report = source, context.report
        self._reader = Reader(context)
        self._readings: list[Reading[Part]] = []

    def decode(self) -> Part:
        info = self._reader.newest(self._files(kinds.PROFILER_INFO), lambda files, _: read_profiler_info(files[0]))
        facts = info.value if info else ProfilerInfo()
        self._read_framework_exports(facts)
        self._read_memory_csv(by_msprof=False)
        self._read_capture_or_its_exports()
        self._read_memory_csv(by_msprof=True)
        self._read_static_plans()
        part = self._combined()
        self._refuse_if_unreadable(part)
        if info:
            self._reader.use(info)
        self._reader.explain_unused(self._source.files)
        part.name = self._source.name
        ranks = (facts.rank, part.rank, *map(named_rank, self._source.files))
        part.rank = next((rank for rank in ranks if rank is not None), None)
        part.level = part.level if facts.level is None else facts.level
        part.files = [file.path for file in self._source.files]
        return combine.with_devices(part)

    def _files(self, kind: str, by_msprof: bool | None = None) -> list[UploadedFile]:
        files = [file for file in self._source.files if file.kind == kind]
        return files if by_msprof is None else [file for file in files if written_by_msprof(file) == by_msprof]

    def _has(self, kind: str) -> bool:
        return any(kind in combine.kinds_in(reading.value) for reading in self._readings)

    def _has_kernels(self) -> bool:
        return any(combine.has_kernels(reading.value) for reading in self._readings)

    def _add(self, reading: Reading[Part] | None) -> None:
        if reading:
            self._readings.append(reading)

    def _read_framework_exports(self, facts: ProfilerInfo) -> None:
        self._add(self._reader.newest(self._files(kinds.FRAMEWORK_DATABASE), decode_databases))
        if not self._has_kernels() or (facts.records_framework and not self._has(combine.FRAMEWORK_CALLS)):
            self._add(self._reader.newest(self._files(TRACE, by_msprof=False), decode_trace))

    def _read_capture_or_its_exports(self) -> None:
        lacks_framework = self._files(raw.FRAMEWORK) and not self._has(combine.FRAMEWORK_CALLS)
        capture = self._capture() if lacks_framework or not self._has_kernels() else None
        leads = capture and len(capture.value.tasks) and not capture.noted("unsupported-chip")
        self._add(capture if leads else None)
        if not self._has_kernels():
            self._add(self._msprof_database())
        if not self._has_kernels():
            self._add(self._reader.newest(self._files(TRACE, by_msprof=True), decode_trace))
        self._add(None if leads else capture)

    def _capture(self) -> Reading[Part] | None:
        info = self._files(kinds.PROFILER_INFO)
        files = [file for file in self._source.files if is_raw(file)]
        # Exports are often passed on without the capture's data folders, which is no fault of theirs.
        has_export = len(files) + len(info) < len(self._source.files)
        if has_export and all(file.kind in (raw.METADATA, raw.CLOSE_MARKER) for file in files):
            return None
        return self._reader.attempt(files, lambda files, context: decode_capture([*files, *info], context))

    def _msprof_database(self) -> Reading[Part] | None:
        return self._reader.newest(self._files(kinds.DATABASE), decode_databases)

    def _read_memory_csv(self, by_msprof: bool) -> None:
        def read(kind: str) -> pa.Table | None:
            return self._reader.csv(self._files(kind, by_msprof), memory.READERS[kind])

        # A framework's CSV files have its own allocator beside GE's, so they outrank a database that has GE's alone.
        has_allocators = self._has(combine.ALLOCATORS)
        if not (has_allocators and (by_msprof or any(has_framework_pool(one.value) for one in self._readings))):
            records = read(kinds.MEMORY_RECORD)
            self._readings.insert(0, Reading(memory.allocators(read(kinds.OPERATOR_MEMORY), records)))
            self._add(records and Reading(memory.process_usage(records)))
        if not self._has(MODULE) and (modules := read(kinds.MODULE_MEMORY)):
            self._add(Reading(memory.modules(modules)))
        if not self._has(WHOLE_DEVICE) and (samples := read(kinds.DEVICE_MEMORY)):
            self._add(Reading(memory.usage(samples)))

    def _read_static_plans(self) -> None:
        """No database or trace has them."""
        if self._has(combine.STATIC_PLANS):
            return
        if rows := self._reader.csv(self._files(kinds.STATIC_PLAN), memory.READERS[kinds.STATIC_PLAN]):
            self._add(Reading(memory.static_plans(rows)))
        elif self._files(raw.PREFIX + kinds.STATIC_PLAN):
            wanted = (raw.PREFIX + kinds.STATIC_PLAN, raw.PREFIX + "hash_dic", raw.METADATA)
            if plans := self._reader.attempt([file for kind in wanted for file in self._files(kind)], decode_capture):
                plans.report.notes.clear()  # they would describe the files that were left out here
                self._add(Reading(combine.only(plans.value, {combine.STATIC_PLANS}), plans.files, plans.report))

    def _combined(self) -> Part:
        shares = combine.allot([reading.value for reading in self._readings])
        used = [(reading, share) for reading, share in zip(self._readings, shares, strict=True) if share]
        part = merge_parts([Part(""), *(combine.only(self._reader.use(reading), share) for reading, share in used)])
        giver = next((reading for reading, share in used if combine.TASKS in share), None)
        part.tasks = self._detailed(part, giver.files[0].kind if giver else None)
        return part

    def _detailed(self, part: Part, giver: str | None) -> pa.Table:
        """The part's tasks, with what the kernel CSV adds to those of the kind of file that gave them."""
        tasks = part.tasks
        has_details = giver != TRACE and combine.has_kernels(part)
        if has_details and giver == kinds.FRAMEWORK_DATABASE:
            return tasks
        kernels = self._reader.csv(self._files(kinds.KERNEL_DETAILS), read_kernels)
        if not kernels and not has_details:
            kernels = self._reader.csv(self._files(kinds.OP_SUMMARY), read_kernels)
        if not kernels and giver == TRACE and combine.has_kernels(part):
            for route in (self._capture, self._msprof_database):
                if (nested := route()) and combine.has_kernels(nested.value):
                    kernels = kernels_of(self._reader.use(nested))
                    break
        if giver is None:
            tasks = self._reader.csv(self._files(kinds.TASK_TIME), read_task_times) or tasks
        return join_tasks(tasks, kernels, self._report, keep_times=giver is not None) if kernels else tasks

    def _refuse_if_unreadable(self, part: Part) -> None:
        causes = self._reader.causes
        if not part.is_empty:
            for cause in causes:
                self._report.note("unreadable-file", "warning", f"Left out: {cause}")
            return
        self._reader.explain_unused(self._source.files)
        notes = [
            note.message for one in self._readings for note in one.report.notes.values() if note.severity != "info"
        ]
        causes = causes + notes or [f"{self._source.name} holds no events. Check that the profiled code ran."]
        more = f" And {len(causes) - _MOST_CAUSES} more such problems." if len(causes) > _MOST_CAUSES else ""
        raise BadInput(" ".join(causes[:_MOST_CAUSES]) + more)
