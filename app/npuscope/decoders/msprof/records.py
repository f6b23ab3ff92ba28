"""Reads a stream of slice files as records."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from npuscope.columns.arrays import Mask
from npuscope.decoders.msprof.folders import Folder, is_static, slice_number
from npuscope.decoders.msprof.layouts import Layout, Records
from npuscope.schema.upload import UploadedFile

Bytes = NDArray[np.uint8]


def read_bytes(files: Sequence[UploadedFile]) -> Bytes:
    data = np.zeros(sum(file.size for file in files), np.uint8)
    position = 0
    for file in files:
        with file.location.open("rb") as stream:
            stream.readinto(data[position : position + file.size].data)
        position += file.size
    return data


def read_records(folder: Folder, layout: Layout) -> Records:
    return _intact_records(folder, layout, folder.files_of(layout.stream))


def read_with_state(folder: Folder, layout: Layout) -> tuple[Records, Mask]:
    """The records, and which of them were written when a static graph was loaded."""
    files = folder.files_of(layout.stream)
    static = _intact_records(folder, layout, [file for file in files if is_static(file)])
    dynamic = _intact_records(folder, layout, [file for file in files if not is_static(file)])
    return _joined([static, dynamic], layout), np.repeat([True, False], [len(static), len(dynamic)])


def select(records: Records, rows: NDArray[np.generic]) -> Records:
    """`records[rows]`, copied whole rather than field by field, which is many times quicker."""
    return records.view(f"V{records.itemsize}")[rows].view(records.dtype)  # type: ignore[index]


def _joined(pieces: list[Records], layout: Layout) -> Records:
    filled = [piece.view(np.uint8) for piece in pieces if len(piece)] or [np.zeros(0, np.uint8)]
    return (filled[0] if len(filled) == 1 else np.concatenate(filled)).view(layout.dtype)


def _intact_records(folder: Folder, layout: Layout, files: Sequence[UploadedFile]) -> Records:
    """Records may span slices, and any slice may have lost bytes, so each is aligned by its magic numbers."""
    data, size = read_bytes(files), layout.dtype.itemsize
    bounds = np.cumsum([0, *(file.size for file in files)]).tolist()
    # With no magic numbers to go by, spare bytes are at the head if earlier slices were deleted, and else at the tail.
    lost_head = not layout.magic and any(map(slice_number, files[:1]))
    stretches = [(0, len(data) % size * lost_head)]  # where each alignment begins, and where its first record does
    for begin, end in pairwise(bounds if layout.magic else []):
        expected = begin + (stretches[-1][1] - begin) % size
        if (first := _first_record(data[:end], begin, expected, layout)) != expected:
            stretches.append((begin, first))
    ends = [begin for begin, _ in stretches[1:]] + [len(data)]
    pieces = [_whole_records(data[first:end], layout) for (_, first), end in zip(stretches, ends, strict=True)]
    records = _joined(pieces, layout)
    if layout.magic and not (intact := records["magic"] == layout.magic).all():
        records = select(records, intact)
    lost = -(-(len(data) - records.nbytes) // size)
    folder.report.note("damaged-records", lost, file=f"{folder.name}/{layout.stream}")
    return records


def _whole_records(data: Bytes, layout: Layout) -> Records:
    return data[: len(data) - len(data) % layout.dtype.itemsize].view(layout.dtype)


def _first_record(data: Bytes, begin: int, expected: int, layout: Layout) -> int:
    def fitting(first: int) -> int:
        return int((_whole_records(data[first:], layout)["magic"] == layout.magic).sum())

    size = layout.dtype.itemsize
    if 2 * fitting(expected) >= (len(data) - expected) // size:
        return expected
    return max((expected, *range(begin, begin + size)), key=fitting)
