"""The summaries that are JSON or CSV."""

import codecs
import csv
import io
import math
import re
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import Struct, field

from npuscope.decoders.csv.header import find_header
from npuscope.decoders.job import stated_group
from npuscope.decoders.summaries.identify import CLUSTER, first_key
from npuscope.decoders.summaries.rows import NOT_A_TOTAL, TOTAL, FileRows, rank_number
from npuscope.errors import BadInput
from npuscope.schema.collectives import StatedGroup
from npuscope.schema.text import to_text
from npuscope.schema.upload import UploadedFile

Value = TypeVar("Value")

_LINK = re.compile(r"([0-9]{1,6})-([0-9]{1,6})")
_AS_WRITTEN = "Upload the file as the profiler wrote it."


class _Times(Struct, gc=False):
    start: float | None = field(name="Start Timestamp(us)", default=None)
    elapse: float | None = field(name="Elapse Time(ms)", default=None)
    transit: float | None = field(name="Transit Time(ms)", default=None)


class _Traffic(Struct, gc=False, frozen=True):
    size: float = field(name="Transit Size(MB)", default=0.0)
    time: float = field(name="Transit Time(ms)", default=0.0)
    transport: str | None = field(name="Transport Type", default=None)
    packets: dict[str, tuple[float, float]] | None = field(name="Size Distribution", default=None)


class _Call(Struct, gc=False):
    times: _Times = field(name="Communication Time Info")
    traffic: dict[str, _Traffic] = field(name="Communication Bandwidth Info", default_factory=dict)


_NO_TRAFFIC = _Traffic()
_STEP_COLUMNS = (
    ("deviceid", ""), ("computing", ""), ("communication", ""), ("overlapped", ""), ("free", ""), ("preparing", ""),
)  # fmt: skip
_PARTS_OF_A_STEP = _STEP_COLUMNS[1:5]


def read_times(file: UploadedFile) -> FileRows:
    found: list[tuple[int | None, str | None, str, _Call]]
    if file.kind.startswith(CLUSTER):
        found = [
            (rank, step, key, call)
            for step, key, by_rank in _entries(file, dict[str, _Call])
            for written, call in by_rank.items()
            if (rank := rank_number(written)) is not None
        ]
    else:
        found = [(None, *entry) for entry in _entries(file, _Call)]
    return FileRows(calls=[_call_row(*entry) for entry in found if not entry[2].startswith(TOTAL)])


def _call_row(rank: int | None, step: str | None, key: str, call: _Call) -> tuple[Any, ...]:
    times, sdma, rdma = call.times, call.traffic.get("SDMA", _NO_TRAFFIC), call.traffic.get("RDMA", _NO_TRAFFIC)
    count = sum(count for one in call.traffic.values() if one.packets for count, _ in one.packets.values())
    moved = sdma.size + rdma.size, sdma.time + rdma.time, rdma.size, rdma.time, count
    return rank, step, key, times.start, times.elapse, times.transit, *moved


def read_matrix(file: UploadedFile) -> FileRows:
    is_global = file.kind.startswith(CLUSTER)
    return FileRows(
        links=[
            (int(ends[1]) if is_global else None, key, int(ends[1]), int(ends[2]), one.transport, one.size, one.time)
            for _, key, links in _entries(file, dict[str, _Traffic])
            if not NOT_A_TOTAL.search(key)
            for pair, one in links.items()
            if (ends := _LINK.fullmatch(pair))
        ]
    )


def _entries(file: UploadedFile, kind: type[Value]) -> Iterator[tuple[str | None, str, Value]]:
    """Each collective's step, key and value. A rank has steps and then types, and a cluster groups and then steps."""
    content, is_cluster = _content(file), file.kind.startswith(CLUSTER)
    level: Any = dict
    if is_cluster or (first_key(content) or b"").startswith(b"step"):
        for outer, middle in _decoded(content, level[str, level[str, level[str, kind]]]).items():
            for inner, entries in middle.items():
                yield from ((inner if is_cluster else outer, key, value) for key, value in entries.items())
    else:
        yield from ((None, key, value) for key, value in _decoded(content, level[str, kind]).items())


def read_groups(file: UploadedFile) -> list[StatedGroup]:
    listed = _decoded(_content(file), dict[str, Any]).get("comm_group_parallel_info")
    rows = [row for row in listed if isinstance(row, dict)] if isinstance(listed, list) else []
    return cluster_groups([[row.get(key) for key in ("group_name", "group_id", "pg_name", "rank_set")] for row in rows])


def cluster_groups(rows: list[Any]) -> list[StatedGroup]:
    """Without a name, a group's list holds only the ranks that msprof-analyze was given, which may not be all."""
    return list(filter(None, (stated_group(str(key), name, role, ranks) for key, name, role, ranks in rows if name)))


def _content(file: UploadedFile) -> bytes:
    return file.location.read_bytes().removeprefix(codecs.BOM_UTF8)


def _decoded(content: bytes, kind: Any) -> Any:
    try:
        return msgspec.json.decode(content, type=kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"It is not laid out like the profiler's summaries. {_AS_WRITTEN}") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadInput("It is cut short or is not valid JSON. Copy or export it again.") from error


def read_step_times(file: UploadedFile) -> FileRows:
    content = file.location.read_bytes()
    if (header := find_header(content[: 64 * 1024])) is None:
        raise BadInput(f"Its header is not that of a profiler's CSV file. {_AS_WRITTEN}")
    keys = [(column.key, "" if column.unit == "us" else column.unit) for column in header.columns]
    try:
        lines = list(csv.reader(io.StringIO(to_text(content[header.body_offset :]), None), delimiter=header.delimiter))
        rows = [dict(zip(keys, map(str.strip, line), strict=True)) for line in lines if "".join(line).strip()]
        steps = [
            (rank, row["step", ""], *(_cell(row, key, header.delimiter) for key in _STEP_COLUMNS))
            for row in rows
            if (rank := rank_number(row.get(("index", "")))) is not None or not file.kind.startswith(CLUSTER)
            if row.get(("type", ""), "rank").lower() == "rank"
        ]
    except (ValueError, KeyError, csv.Error) as error:
        raise BadInput(f"Some of its rows are cut short or lack a time. {_AS_WRITTEN}") from error
    return FileRows(steps=steps)


def _cell(row: dict[tuple[str, str], str], key: tuple[str, str], delimiter: str) -> float | None:
    """A step's length is the sum of its parts, so one that is blank would count as 0."""
    number = _number(row.get(key, ""), delimiter)
    if key in row and key in _PARTS_OF_A_STEP and (number is None or not math.isfinite(number)):
        raise ValueError(key)
    return number


def _number(written: str, delimiter: str) -> float | None:
    """The last of a point and a comma is the decimal mark. A comma alone is one unless it also separates cells."""
    digits = re.sub("[ \u00a0\u202f']", "", written)
    if digits.rfind(",") > digits.rfind(".") and (delimiter != "," or not re.fullmatch(r"\d+(,\d{3})+", digits)):
        digits = digits.replace(".", "").replace(",", ".")
    return None if digits.upper() in ("", "N/A", "NA") else float(digits.replace(",", ""))
