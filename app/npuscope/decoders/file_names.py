"""What the names of exported files say about the run, the export and the slice they belong to."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from npuscope.schema.upload import Files, UploadedFile

FRAMEWORK_OUTPUT, MSPROF_OUTPUT = "ASCEND_PROFILER_OUTPUT", "mindstudio_profiler_output"

_MSPROF_FOLDERS = (MSPROF_OUTPUT, "summary", "timeline")

_STEMS = (
    "ascend_pytorch_profiler|ascend_mindspore_profiler|profiler_info|trace_view|kernel_details|op_summary|task_time"
    "|operator_memory|memory_record|npu_module_mem|npu_mem|static_op_mem|msprof|step_trace|profiler_metadata"
)
_VENDOR_NAME = re.compile(
    rf"(?P<stem>{_STEMS})(?P<numbers>(?:_\d{{1,10}})*?)(?:_slice_(?P<slice>\d{{1,9}}))?(?:_(?P<time>\d{{14,17}}))?"
)
_STEM, _COPY_NUMBER, _PUNCTUATION = re.compile(_STEMS), re.compile(r"\((\d+)\)$"), re.compile(r"[\W_]+")
_DEVICE_FOLDER = re.compile(r"(?:^|/)device_\d+/")
_RANK = re.compile(r"(?<![a-z])rank[_-]?(\d{1,7})(?!\d)", re.IGNORECASE)
_DEVICE = re.compile(r"(?:\bdevice_|\b(?:msprof|step_trace)_(?=\d+_\d+(?:_\d+)?\.(?:json|csv)))(\d{1,4})(?!\d)")
_RANKED_STEMS = ("ascend_pytorch_profiler", "ascend_mindspore_profiler", "profiler_info")


class ExportName(NamedTuple):
    stem: str | None
    """The vendor's name for the file, or None if someone renamed it."""
    label: str
    """What tells the file from others of its kind: a rank, an iteration, or the words that someone added."""
    slice: int | None = None
    time: str = ""
    """When msprof exported it. The files of one export differ by a few seconds."""


def parse_name(file: UploadedFile) -> ExportName:
    name = PurePosixPath(file.name.lower()).stem
    if vendor := _VENDOR_NAME.fullmatch(name):
        number = None if vendor["slice"] is None else int(vendor["slice"])
        return ExportName(vendor["stem"], vendor["numbers"].lstrip("_"), number, vendor["time"] or "")
    name = _COPY_NUMBER.sub(r"copy \1", name)  # a browser's number for a copy is no rank
    label = _PUNCTUATION.sub("_", _STEM.sub("", name)).strip("_")
    rank = _RANK.fullmatch(label)
    return ExportName(None, rank[1] if rank else label or name)


def named_rank(file: UploadedFile) -> int | None:
    """The rank in the file's name, or else in the nearest folder that names one."""
    name = parse_name(file)
    if name.stem in _RANKED_STEMS and name.label.isdecimal() and len(name.label) < 8:
        return int(name.label)
    ranks = _RANK.findall(file.path)
    return int(ranks[-1]) if ranks else None


def written_by_msprof(file: UploadedFile) -> bool:
    """Whether a trace or CSV file is msprof's own, which lacks what the framework adds."""
    name = parse_name(file)
    return (
        name.stem in ("msprof", "step_trace")
        or bool(name.time)
        or PurePosixPath(file.path).parent.name in _MSPROF_FOLDERS
    )


def exported(*kinds: str, by_msprof: bool | None = None) -> Callable[[Files], list[Files]]:
    """Picks the files of some kinds, as `Format.versions` does."""
    return lambda files: _versions(
        file for file in files if file.kind in kinds and by_msprof in (None, written_by_msprof(file))
    )


def _versions(files: Iterable[UploadedFile]) -> list[Files]:
    """Complete copies of the data, newest first, each with its slices and iterations in order.

    msprof leaves the earlier files in place when a capture is exported again.
    """
    copies: dict[tuple[bool, str, int], list[tuple[str, UploadedFile]]] = defaultdict(list)
    for file in files:
        name = parse_name(file)
        device_folder = next(iter(_DEVICE_FOLDER.findall(file.path)), "")
        copies[
            name.slice is not None, file.kind + device_folder + name.label + (name.stem or ""), name.slice or 0
        ].append((name.time, file))
    found: dict[tuple[bool, int], list[tuple[str, UploadedFile]]] = defaultdict(list)
    for (sliced, *_), versions in sorted(copies.items()):
        for age, version in enumerate(sorted(versions, key=lambda version: version[0], reverse=True)):
            found[sliced, age].append(version)
    newest_first = sorted(found.values(), key=lambda version: max(time for time, _ in version), reverse=True)
    return [[file for _, file in version] for version in newest_first]


def named_device(path: str) -> int | None:
    """Exports of 2023 tell their device only by their path."""
    found = _DEVICE.findall(path)
    return int(found[-1]) if found else None
