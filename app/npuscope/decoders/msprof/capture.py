"""Decodes a raw msprof capture, or any part of one."""

import re

import numpy as np

from npuscope.decoders.environment import KIND as ENVIRONMENT
from npuscope.decoders.msprof import enums, layouts, memory
from npuscope.decoders.msprof.builder import PartBuilder
from npuscope.decoders.msprof.calls import add_user_ranges
from npuscope.decoders.msprof.clocks import Clocks
from npuscope.decoders.msprof.device import DeviceTasks
from npuscope.decoders.msprof.folders import Folder, Folders, megahertz, member, whole_number
from npuscope.decoders.msprof.framework import Framework
from npuscope.decoders.msprof.identify import CLOSE_MARKER, FRAMEWORK, METADATA, PREFIX, is_raw
from npuscope.decoders.msprof.launches import Host
from npuscope.decoders.msprof.strings import Strings
from npuscope.decoders.profiler_info import KIND as PROFILER_INFO
from npuscope.errors import BadInput
from npuscope.schema.part import Part
from npuscope.schema.report import Report
from npuscope.schema.rows import Device
from npuscope.schema.upload import DecodeContext, Files

_TITLE = "the raw capture"
_MOST_CORES = 1024
STATIC_PLAN = f"{PREFIX}static_op_mem"


def with_records(files: Files) -> list[Files]:
    """Exports are often passed on without the capture's data folders, which is no fault of theirs."""
    own = [file for file in files if is_raw(file) or file.kind == PROFILER_INFO]
    has_records = any(file.kind not in (METADATA, CLOSE_MARKER, PROFILER_INFO) for file in own)
    return [own] if has_records or len(own) == sum(file.kind != ENVIRONMENT for file in files) else []


def with_framework_records(files: Files) -> list[Files]:
    return with_records(files) if any(file.kind == FRAMEWORK for file in files) else []


def with_static_plans(files: Files) -> list[Files]:
    own = [file for file in files if file.kind in (STATIC_PLAN, f"{PREFIX}hash_dic")]
    return [own] if any(file.kind == STATIC_PLAN for file in own) else []


def metadata_alone(files: Files) -> list[Files]:
    own = [file for file in files if file.kind == METADATA]
    return [own] if own else []


def decode_metadata(files: Files, context: DecodeContext) -> Part:
    folders = Folders(files, context.report)
    context.report.note("aborted-run", bool(folders.anywhere("start_info")) and not folders.anywhere("end_info"))
    part = _described(folders)
    part.devices = [_device(number, folder, _chip(folders, folder)) for number, folder in folders.devices.items()]
    return part


def decode_static_plans(files: Files, context: DecodeContext) -> Part:
    host = Folders(files, context.report).host
    return Part(_TITLE, pools=memory.static_plans(host, Strings(host)))


def decode_capture(files: Files, context: DecodeContext) -> Part:
    """`files` are from one PROF folder, with or without torch_npu's FRAMEWORK files and profiler_info.json."""
    report = context.report
    folders = Folders(files, report)
    part = _described(folders)
    builder, strings, clocks = PartBuilder(part), Strings(folders.host), Clocks(folders, folders.host)
    host = Host(folders.host, strings, clocks, builder)
    context.progress(0.4)
    if folders.framework:
        framework = Framework(folders, strings, clocks, builder)
        host.call_operators = framework.operators_behind(host.calls.thread, host.call_starts)
    add_user_ranges(folders.host, strings, clocks, builder)
    part.pools += memory.static_plans(folders.host, strings) + memory.engine_allocators(folders.host, strings, clocks)

    for done, (number, folder) in enumerate(sorted(folders.devices.items())):
        context.progress(0.5 + 0.5 * done / len(folders.devices))
        chip, device_clocks = _chip(folders, folder), Clocks(folders, folder)
        part.devices.append(_device(number, folder, chip))
        if chip.task_log:
            DeviceTasks(folders, folder, chip, host, builder).add_to_part(device_clocks)
        else:
            report.note("unsupported-chip", chip=chip.name)
        memory.add_memory_samples(folder, device_clocks, builder)

    for folder in (folders.host, *folders.devices.values()):
        folder.report_unread()
    _note_missing_parts(folders, host, part, report)
    if part.is_empty:
        causes = [note.message for note in report.notes.values() if note.severity != "info"]
        remedy = "Upload the whole PROF folder, with the data folders of its host and devices."
        raise BadInput(" ".join(["The capture holds no records that npuscope can show.", *causes[:3], remedy]))
    return part


def _described(folders: Folders) -> Part:
    """A part with the rank and the level that the capture states."""
    stated = (
        folders.anywhere("sample.json", "profLevel"),
        folders.anywhere("sample.json", "prof_level"),
        member(folders.profiler_info, "config", "experimental_config", "_profiler_level"),
    )
    levels = (re.fullmatch(r"l(?:evel)?([0-9])", str(level), re.IGNORECASE) for level in stated)
    rank = whole_number(folders.anywhere("info.json", "rank_id"))
    return Part(_TITLE, rank, next((int(level[1]) for level in levels if level), None))


def _device(number: int, folder: Folder, chip: enums.Chip) -> Device:
    stated = folder.value("info.json", "DeviceInfo", 0)
    cores, mhz = whole_number(member(stated, "ai_core_num")), megahertz(member(stated, "aic_frequency"))
    cores = cores if cores and 0 < cores <= _MOST_CORES else None
    return Device(number, chip.name or None, cube_cores=cores, core_mhz=round(mhz) if mhz else None)


def _chip(folders: Folders, folder: Folder) -> enums.Chip:
    """Without info.json, the kind of task log says how to read it."""
    number = whole_number(folders.anywhere("info.json", "platform_version"))
    if number is not None:
        return enums.CHIPS.get(number, enums.Chip(f"Ascend chip {number}", None))
    return enums.CHIPS[1 if layouts.HWTS.stream in folder.slices else 5]._replace(name="")


def _note_missing_parts(folders: Folders, host: Host, part: Part, report: Report) -> None:
    for device in sorted(set(np.unique(host.launches.device).tolist()) - folders.devices.keys()):
        cause = f"The folder device_{device} is missing, so the tasks sent to that device cannot be shown."
        report.note("no-device-data", cause=cause)
    report.note("no-host-data", len(part.tasks) > 0 and not len(host.launches.task))
