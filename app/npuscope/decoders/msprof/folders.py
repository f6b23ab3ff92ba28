"""Sorts a capture's files into its host and device folders, and reads their metadata."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any

import orjson

from npuscope.decoders.msprof import identify
from npuscope.errors import BadInput
from npuscope.schema.report import Report
from npuscope.schema.text import to_text
from npuscope.schema.upload import UploadedFile

_LOG_LINE = re.compile(r"^\s*(\w+)\s*:\s*(\d+)\s*$", re.MULTILINE)
_STREAM = re.compile(r"(?:(?:un)?aging\.)?(?P<stream>.+?)(?:\.\d+)?\.slice_(?P<number>\d{1,9})")


class Folder:
    """The host's files or one device's. Each has its own clock anchors."""

    def __init__(self, device: int | None, report: Report) -> None:
        self.device, self.report = device, report
        self.name = "host" if device is None else f"device_{device}"
        self.slices: defaultdict[str, list[UploadedFile]] = defaultdict(list)
        self.metadata: dict[str, dict[str, Any]] = {}
        self.opened: set[str] = set()

    def files_of(self, stream: str) -> list[UploadedFile]:
        """A stream's slices in reading order. Asking for them marks them as used."""
        self.opened.add(stream)
        files = sorted(self.slices.get(stream, []), key=lambda file: (not is_static(file), slice_number(file)))
        for file in files:
            self.report.use(file.path, file.kind)
        return files

    def value(self, role: str, *path: str | int) -> Any:
        return member(self.metadata.get(role), *path)

    def report_unread(self) -> None:
        for stream, files in self.slices.items():
            if stream not in self.opened:
                for file in files:
                    self.report.skip(file.path, file.kind, f"npuscope does not decode this capture's {stream} records.")
                count = sum(file.size > 0 for file in files)
                self.report.note("undecoded-records", count, records=f"Records of the kind {stream}")


def member(document: Any, *path: str | int) -> Any:
    """The value at a path in untrusted JSON, or None."""
    try:
        for step in path:
            document = document[step]
    except (LookupError, TypeError):
        return None
    return document


def whole_number(value: Any) -> int | None:
    digits = re.fullmatch(r"([0-9]{1,19})(?:\.0*)?", str(value))
    return int(digits[1]) if digits and int(digits[1]) < 1 << 62 else None


def megahertz(value: Any) -> float | None:
    return float(value) if re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?", str(value)) and float(value) >= 1 else None


def is_static(file: UploadedFile) -> bool:
    return file.name.startswith("unaging.")


def slice_number(file: UploadedFile) -> int:
    return int(named["number"]) if (named := _STREAM.fullmatch(file.name)) else 0


class Folders:
    """Where each of the given files belongs."""

    def __init__(self, files: Sequence[UploadedFile], report: Report) -> None:
        self._report = report
        self.host = Folder(None, report)
        self.devices: dict[int, Folder] = {}
        self.framework: dict[str, UploadedFile] = {}
        self.profiler_info: dict[str, Any] = {}
        _refuse_old_layout(files)
        sizes = {file.path: file.size for file in files}
        for file in files:
            if file.kind == identify.CLOSE_MARKER:
                self._check_size(file, sizes)
            elif file.kind == identify.FRAMEWORK:
                self.framework[file.name] = file
            elif file.name.startswith("profiler_info"):
                self.profiler_info = self._parse(file)
            elif named := identify.METADATA_NAME.fullmatch(file.name):
                if content := self._parse(file):
                    self._folder(file, named["device"]).metadata[named["role"]] = content
            elif file.kind == identify.OLD_LAYOUT:
                report.skip(file.path, file.kind, "npuscope does not decode the records of this older collector.")
            elif file.kind.startswith(identify.PREFIX):
                self._add_slice(file)
            else:
                report.skip(file.path, file.kind, "It is not part of a raw capture.")

    def anywhere(self, role: str, *path: str | int) -> Any:
        """A fact that every folder repeats, from the first that has it."""
        values = (folder.value(role, *path) for folder in (self.host, *self.devices.values()))
        return next((value for value in values if value is not None), None)

    def _add_slice(self, file: UploadedFile) -> None:
        named, kind = _STREAM.fullmatch(file.name), file.kind.removeprefix(identify.PREFIX)
        if named and identify.HOST_SLICE.fullmatch(file.name):
            self.host.slices[named["stream"]].append(file)
        elif named and (device := identify.DEVICE_SLICE.fullmatch(file.name)) and device["kind"] == kind:
            self._folder(file, device["device"]).slices[named["stream"]].append(file)
        else:
            self.host.slices[f"additional.{kind}"].append(file)

    def _folder(self, file: UploadedFile, suffix: str | None) -> Folder:
        parents = PurePosixPath(file.path).parts[-2:-4:-1]
        named = next(filter(None, map(identify.CAPTURE_FOLDER.fullmatch, parents)), None)
        number = named["device"] if named else suffix
        if number is None:
            return self.host
        return self.devices.setdefault(int(number), Folder(int(number), self._report))

    def _parse(self, file: UploadedFile) -> dict[str, Any]:
        text = to_text(file.location.read_bytes())
        try:
            content = dict(_LOG_LINE.findall(text)) if ".log" in file.name else orjson.loads(text)
        except orjson.JSONDecodeError:
            content = None
        if isinstance(content, dict) and content:
            self._report.use(file.path, file.kind)
            return content
        self._report.skip(file.path, file.kind, "It is empty or damaged.")
        self._report.note("damaged-metadata", file=file.path)
        return {}

    def _check_size(self, marker: UploadedFile, sizes: dict[str, int]) -> None:
        self._report.use(marker.path, marker.kind)
        written = whole_number(dict(_LOG_LINE.findall(to_text(marker.location.read_bytes()))).get("filesize"))
        if ".slice_" in marker.name and sizes.get(marker.path.removesuffix(".done"), 0) < (written or 0):
            self._report.note("truncated-file", file=marker.path.removesuffix(".done"))


def _refuse_old_layout(files: Sequence[UploadedFile]) -> None:
    in_job = any(re.search(r"(^|/)JOB[A-Z0-9]+/", file.path) for file in files)
    is_old = in_job or any(file.kind == identify.OLD_LAYOUT for file in files)
    if is_old and not any(identify.HOST_SLICE.fullmatch(file.name) for file in files):
        raise BadInput(
            "This capture has the old JOB* layout (Framework.* or training_trace.* files), which npuscope does not "
            "read. Export it with the msprof of its own CANN release and upload the export."
        )
