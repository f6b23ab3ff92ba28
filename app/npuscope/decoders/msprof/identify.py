"""Identifies the files of a raw capture."""

import re
import struct
from pathlib import PurePosixPath

from npuscope.schema.upload import UploadedFile

PREFIX = "msprof_"
"""A record file's kind is this, then the collector's name for its records: `msprof_task_track`."""

METADATA, CLOSE_MARKER, OLD_LAYOUT = "msprof_metadata", "msprof_close_marker", "msprof_old_layout"
FRAMEWORK = "torch_framework"

HOST_SLICE = re.compile(r"(?:un)?aging\.(?:api_event\.data|\w+\.(?P<kind>\w+))\.slice_\d{1,9}")
DEVICE_SLICE = re.compile(r"(?P<kind>\w+)(?:\.[\w.]+?)??(?:\.(?P<device>\d{1,4}))?\.slice_\d{1,9}")
METADATA_NAME = re.compile(
    r"(?P<role>info\.json|sample\.json|start_info|end_info|host_start\.log|dev_start\.log|incompatible_features\.json)"
    r"(?:\.(?P<device>\d{1,4}))?"
)
CAPTURE_FOLDER = re.compile(r"host|device_(?P<device>\d{1,4})")

_OLD_SLICE = re.compile(r"(Framework|training_trace|AclModule|runtime|HCCL)\..*slice_\d+")
_METADATA_KEYS = (b'"platform_version"', b'"ai_core_profiling', b'"clockMonotonicRaw"', b"cntvct", b"affectedComponent")
_FRAMEWORK_NAME = re.compile(r"torch\.(op_range|op_mark|memory_usage|python_\w+|gc_record|param_tensor_info)")

# The records that mean something without their capture, by (magic, level, type).
_SELF_CONTAINED = {
    struct.pack("<HHI", 0x5A5A, 10000, 11): "static_op_mem",
    struct.pack("<HHI", 0x5A5A, 10000, 6): "task_memory_info",
}


def identify(file: UploadedFile, head: bytes) -> str | None:
    name = file.name.removesuffix(".done")
    if name != file.name:
        return CLOSE_MARKER if ".slice_" in name or METADATA_NAME.fullmatch(name) else None
    if host := HOST_SLICE.fullmatch(name):
        return PREFIX + (host["kind"] or "api_event")
    if head[:8] in _SELF_CONTAINED and head[256:264] in (head[:8], b""):
        return PREFIX + _SELF_CONTAINED[head[:8]]
    if _OLD_SLICE.fullmatch(name):
        return OLD_LAYOUT
    if device := DEVICE_SLICE.fullmatch(name):
        return PREFIX + device["kind"]
    if METADATA_NAME.fullmatch(name):
        in_capture = CAPTURE_FOLDER.fullmatch(PurePosixPath(file.path).parent.name)
        return METADATA if in_capture or any(key in head for key in _METADATA_KEYS) else None
    return FRAMEWORK if _FRAMEWORK_NAME.fullmatch(name) else None


def is_raw(file: UploadedFile) -> bool:
    return file.kind.startswith(PREFIX) or file.kind == FRAMEWORK
