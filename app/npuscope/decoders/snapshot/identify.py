"""Recognises the pickle that `torch_npu.npu.memory._dump_snapshot` and its CUDA twin write."""

import re

from npuscope.schema.upload import UploadedFile

KIND = "snapshot"

_START = re.compile(rb"\x80[\x02-\x05].{0,254}?(segments|total_size|device_traces)", re.DOTALL)


def identify(file: UploadedFile, head: bytes) -> str | None:
    return KIND if _START.match(head) else None
