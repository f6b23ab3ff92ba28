"""Decodes a raw msprof capture, or any part of one."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from npuscope.decoders.msprof import enums, layouts, memory
from npuscope.decoders.msprof.builder import PartBuilder
from npuscope.decoders.msprof.clocks import Clocks
from npuscope.decoders.msprof.device import DeviceTasks
from npuscope.decoders.msprof.folders import Folder, Folders, member, whole_number
from npuscope.decoders.msprof.framework import Framework
from npuscope.decoders.msprof.host import Host
from npuscope.decoders.msprof.ranges import add_user_ranges
from npuscope.decoders.msprof.strings import Strings
from npuscope.errors import BadInput
from npuscope.schema.part import Device, Part
from npuscope.schema.report import Report
from npuscope.schema.upload import DecodeContext, UploadedFile


def decode_capture(files: Sequence[UploadedFile], context: DecodeContext) -> Part:
    """`files` are from one PROF folder, with or without torch_npu's FRAMEWORK files and profiler_info.json."""
    report = context.report
    folders = Folders(files, report)
    part = Part(_name(files), rank=_rank(folders), level=_level(folders))
    builder, strings, clocks = PartBuilder(part), Strings(folders.host), Clocks(folders, folders.host)
    host = Host(folders.host, strings, clocks, builder)
    pa.default_memory_pool().release_unused()  # numpy, which does the rest, cannot reuse what Arrow holds on to
    context.progress(0.4)
    if folders.framework:
        framework = Framework(folders, strings, clocks, builder)
        host.call_operators = framework.operators_behind(host.calls.thread, host.call_starts)
    add_user_ranges(folders.host, strings, clocks, builder)
    part.pools += memory.static_plans(folders.host, strings) + memory.engine_allocators(folders.host, strings, clocks)

    for done, (number, folder) in enumerate(sorted(folders.devices.items())):
        context.progress(0.5 + 0.5 * done / len(folders.devices))
        chip, device_clocks = _chip(folders, folder), Clocks(folders, folder)
        part.devices.append(Device(number, chip.name or None))
        if chip.task_log:
            DeviceTasks(folders, folder, chip, host, builder).add_to_part(device_clocks)
        else:
            message = (
                f"npuscope does not decode the device tasks of the {chip.name}. "
                "Export the capture with msprof and upload the export to see them."
            )
            report.note("unsupported-chip", "warning", message)
        memory.add_memory_samples(folder, device_clocks, builder)

    for folder in (folders.host, *folders.devices.values()):
        folder.report_unread()
    _note_missing_parts(folders, host, part, report)
    if part.is_empty:
        causes = [note.message for note in report.notes.values() if note.severity != "info"]
        remedy = "Upload the whole PROF folder, with the data folders of its host and devices."
        raise BadInput(" ".join([f"{part.name} holds no records that npuscope can show.", *causes[:3], remedy]))
    return part


def _name(files: Sequence[UploadedFile]) -> str:
    names = (name for file in files for name in PurePosixPath(file.path).parts if name.startswith("PROF_"))
    return next(names, PurePosixPath(files[0].path).parts[0] if files else "The capture")


def _rank(folders: Folders) -> int | None:
    stated = (member(folders.profiler_info, "rank_id"), folders.anywhere("info.json", "rank_id"))
    return next((rank for rank in map(whole_number, stated) if rank is not None and rank < 1 << 31), None)


def _level(folders: Folders) -> int | None:
    stated = (
        folders.anywhere("sample.json", "profLevel"),
        folders.anywhere("sample.json", "prof_level"),
        member(folders.profiler_info, "config", "experimental_config", "_profiler_level"),
    )
    levels = (re.fullmatch(r"l(?:evel)?([0-9])", str(level), re.IGNORECASE) for level in stated)
    return next((int(level[1]) for level in levels if level), None)


def _chip(folders: Folders, folder: Folder) -> enums.Chip:
    """Without info.json, the kind of task log says how to read it."""
    number = whole_number(folders.anywhere("info.json", "platform_version"))
    if number is not None:
        return enums.CHIPS.get(number, enums.Chip(f"Ascend chip {number}", None))
    return enums.CHIPS[1 if layouts.HWTS.stream in folder.slices else 5]._replace(name="")


def _note_missing_parts(folders: Folders, host: Host, part: Part, report: Report) -> None:
    absent = set(np.unique(host.launches.device).tolist()) - folders.devices.keys()
    for device in sorted(absent):
        message = f"The folder device_{device} is missing, so the tasks sent to that device cannot be shown."
        report.note("no-device-data", "warning", message)
    if len(part.tasks) and not len(host.launches.task):
        message = "The host's task records are missing, so tasks have no operator names. Upload the whole PROF folder."
        report.note("no-host-data", "warning", message)
    if folders.anywhere("start_info") and not folders.anywhere("end_info"):
        message = "The capture has no end_info: the profiled run was cut short, and its last records may be missing."
        report.note("aborted-run", "warning", message)
